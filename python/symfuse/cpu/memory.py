"""Loads and stores of scalars and vectors, with masks, for every element type."""

from collections.abc import Callable, Sequence
from typing import Any

from iree.compiler import ir
from iree.compiler.dialects import arith, vector

from symfuse.algebra import DType
from symfuse.cpu.scratch import held_type
from symfuse.cpu.vectors import numbers, shuffle
from symfuse.lower import builder, eight_bit_floats, executable
from symfuse.lower.builder import Index, Value, as_value, bitcast, cast, choose, compute, constant, create


def storage_type(dtype: DType) -> DType:
    """What a binding holds. bf16 and 8-bit floats are moved as bits."""
    if dtype.is_f8:
        return DType.U8
    return DType.U16 if dtype is DType.BF16 else executable.storage_type(dtype)


def decode(stored: Value, dtype: DType) -> Value:
    if dtype.is_f8:
        return eight_bit_floats.decode(stored, dtype)
    if dtype is DType.BF16:
        return bitcast(cast(stored, DType.U32) << 16, DType.F32)
    return cast(stored & 1 if dtype is DType.BOOL else stored, held_type(dtype))


def encode(value: Value, dtype: DType) -> Value:
    if dtype.is_f8:
        return eight_bit_floats.encode(value, dtype)
    if dtype is DType.BF16:
        return cast(bitcast(value, DType.U32) >> 16, DType.U16)
    return cast(value, storage_type(dtype))


def read(buffer: Any, position: Index, stored: DType, width: int | None = None) -> Value:
    if width is None:
        return compute("memref.load", [buffer, as_value(position)], stored)
    return compute("vector.load", [buffer, as_value(position)], stored, (width,))


def read_pattern(buffer: Any, position: Value, stored: DType, offsets: Sequence[int]) -> Value:
    """The elements at small offsets from a position. Nothing beyond the outermost of them is touched."""
    low, span = min(offsets), max(offsets) - min(offsets) + 1
    width = 1 << span.bit_length() - 1
    first = read(buffer, position + low, stored, width)
    if tuple(offsets) == tuple(range(width)):
        return first
    last = first if width == span else read(buffer, position + (low + span - width), stored, width)
    picks = [at - low if at - low < width else at - low - span + 2 * width for at in offsets]
    return shuffle(first, last, picks)


def write(buffer: Any, position: Index, value: Value) -> None:
    create("vector.store" if value.shape else "memref.store", [value, buffer, as_value(position)])


def _all(mask: Value) -> Value:
    return compute("vector.reduction", [mask], DType.BOOL, kind="#vector.kind<and>")


def masked_read(buffer: Any, position: Value, stored: DType, mask: Value, predicated: bool) -> Value:
    """Zero in the lanes that the mask leaves out."""

    def partly() -> list[Value]:
        zero = constant(0, stored, mask.shape)
        return [compute("vector.maskedload", [buffer, position, mask, zero], stored, mask.shape)]

    if predicated or stored.bits >= 32:
        return partly()[0]
    # With no such instruction, a masked load is a branch for each lane.
    return choose(_all(mask), lambda: [read(buffer, position, stored, mask.shape[0])], partly)[0]


def masked_write(buffer: Any, position: Value, value: Value, mask: Value, predicated: bool) -> None:
    def partly() -> list[Value]:
        create("vector.maskedstore", [buffer, position, mask, value])
        return []

    def wholly() -> list[Value]:
        write(buffer, position, value)
        return []

    if predicated:
        partly()
    else:
        choose(_all(mask), wholly, partly)


def gather(buffer: Any, positions: Value, stored: DType, mask: Value | None) -> Value:
    shape = positions.shape
    chosen = mask if mask is not None else constant(1, DType.BOOL, shape)
    operands = constant(0).ir, cast(positions, DType.I64).ir, chosen.ir, constant(0, stored, shape).ir
    found = vector.gather(builder.value_type(stored, shape), buffer, [operands[0]], *operands[1:])
    return Value(found, stored, shape)


def scatter(buffer: Any, position: Value, stride: Index, value: Value, count: Index, dtype: DType) -> None:
    """Store the first `count` lanes one by one."""
    with builder.loop(0, count) as lanes:
        at = ir.ShapedType.get_dynamic_size()
        element = Value(vector.extract(value.ir, [lanes.index.ir], [at]), value.dtype)
        write_element(buffer, position + lanes.index * stride, element, dtype)


def write_element(buffer: Any, position: Value, value: Value, dtype: DType) -> None:
    if dtype.bits != 4:
        return write(buffer, position, encode(value, dtype))
    # Another block may be writing the other half of the byte.
    shift = cast(position % 2 * 4, DType.U8)
    changes = (_AND, (constant(15, DType.U8) << shift) ^ 255), (_OR, (cast(value, DType.U8) & 15) << shift)
    for kind, bits in changes:
        compute("memref.atomic_rmw", [bits, buffer, position // 2], DType.U8, kind=kind)


_AND, _OR = (f"{int(kind)} : i64" for kind in (arith.AtomicRMWKind.andi, arith.AtomicRMWKind.ori))


def nibble(stored: Value, position: Value, dtype: DType) -> Value:
    """The 4-bit value at a position, from the byte that holds it."""
    word = cast(stored, held_type(dtype))
    return (word << cast(28 - position % 2 * 4, word.dtype)) >> 28


def read_nibbles(buffer: Any, position: Value, dtype: DType, width: int) -> Value:
    """A vector of 4-bit values from an even position: each lane shifts its own out of a shared word."""
    word = DType.U32 if width >= 8 else DType.U16
    words = bitcast(read(buffer, position // 2, DType.U8, width // 2), word)
    spread = cast(shuffle(words, words, [lane // 8 for lane in range(width)]), held_type(dtype))
    if dtype is DType.U4:
        return spread >> numbers([lane % 8 * 4 for lane in range(width)], spread.dtype) & 15
    return (spread << numbers([28 - lane % 8 * 4 for lane in range(width)], spread.dtype)) >> 28


def guarded(
    condition: Value | None, stored: DType, shape: tuple[int, ...], load: Callable[[], Value]
) -> Value:
    """What `load()` gives, or zero without touching memory if a scalar condition fails."""
    if condition is None:
        return load()
    with builder.when(condition, [constant(0, stored, shape)]) as branch:
        branch.keep(load())
    return branch.results[0]


def both(a: Value | None, b: Value | None) -> Value | None:
    return a if b is None else b if a is None else a & b


def prefetch(buffer: Any, position: Value, level: int) -> None:
    hint = f"{4 - level} : i32"
    create("memref.prefetch", [buffer, position], isWrite="false", localityHint=hint, isDataCache="true")
