"""The PTX instructions that MLIR has no exact op for, as inline assembly. Memory moves in 32-bit words."""

from collections.abc import Callable, Sequence
from itertools import accumulate, chain

from iree.compiler import ir

from symfuse.algebra import DType
from symfuse.cuda import linear
from symfuse.cuda.code import Code, Register, Registers
from symfuse.cuda.linear import Linear
from symfuse.lower import builder
from symfuse.lower.builder import Value

WORD = DType.U32
_CONSTRAINTS = {1: "b", 16: "h", 32: "r", 64: "l"}
_IMMEDIATE_LIMIT = 1 << 31


def _constraint(dtype: DType) -> str:
    return "f" if dtype is DType.F32 else _CONSTRAINTS[dtype.bits]


def assembly(
    text: str, results: Sequence[DType], pinned: bool, tied: bool = False
) -> Callable[..., list[Value]]:
    """In the text, `$0`... are the results, then the operands. LLVM leaves `pinned` text where it is.

    If they are `tied`, the first operands are in the registers of the results.
    """

    def build(*operands: Value) -> list[Value]:
        letters = [f"={_constraint(dtype)}" for dtype in results]
        letters += map(str, range(len(results) * tied))
        letters += [_constraint(operand.dtype) for operand in operands[len(results) * tied :]]
        attributes = {"asm_string": text, "constraints": ",".join(letters)}
        flags = {"has_side_effects": ir.UnitAttr.get()} if pinned else {}
        types = [builder.element_type(dtype) for dtype in results]
        if len(types) > 1:
            types = [ir.Type.parse(f"!llvm.struct<({', '.join(map(str, types))})>")]
        strings = {key: ir.StringAttr.get(value) for key, value in attributes.items()}
        op = builder.create("llvm.inline_asm", operands, types, **strings, **flags)
        if len(results) < 2:
            return [Value(op.result, dtype) for dtype in results]
        return [
            builder.compute("llvm.extractvalue", [op.result], dtype, position=ir.DenseI64ArrayAttr.get([at]))
            for at, dtype in enumerate(results)
        ]

    return build


def braced(first: int, count: int) -> str:
    return "{" + ", ".join(f"${first + at}" for at in range(count)) + "}"


def scalar(code: Code, opcode: str, operands: Registers, dtype: DType) -> Register:
    """An arithmetic instruction with one result."""
    text = f"{opcode} {', '.join(f'${at}' for at in range(len(operands) + 1))};"
    return code.pure(opcode, operands, dtype, assembly(text, [dtype], pinned=False))


def place(code: Code, address: Linear, dtype: DType, position: int) -> tuple[Register, str]:
    """A base register, and the operand that adds the immediate offset to it."""
    offset = address.constant if 0 <= address.constant < _IMMEDIATE_LIMIT else 0
    operand = f"[${position}+{offset}]" if offset else f"[${position}]"
    return linear.value(code, address - offset, dtype), operand


def _data(size: int, first: int) -> tuple[str, str]:
    """The type suffix and the data operand of a load or store of `size` bytes."""
    if size > 4:
        return f"v{size // 4}.b32", braced(first, size // 4)
    return "b32" if size == 4 else f"u{8 * size}", f"${first}"


def guarded(text: str, operands: list[Register], results: int, when: Register) -> str:
    """The instruction under a predicate, which joins the operands."""
    if when.constant:
        return text
    operands.append(when)
    return f"@${results + len(operands) - 1} {text}"


def load_global(code: Code, address: Linear, size: int, when: Register) -> Registers:
    """Words of a tensor that the kernel does not write; zeros where `when` is false."""
    words = max(1, size // 4)
    if when.constant == 0:
        return [code.constant(0, WORD)] * words
    base, at = place(code, address, DType.I64, words)
    suffix, data = _data(size, 0)
    operands = [base]
    text = guarded(f"ld.global.nc.{suffix} {data}, {at};", operands, words, when)
    if not when.constant:
        text = "".join(f"mov.b32 ${word}, 0;\n\t" for word in range(words)) + text
    return code.several(text, operands, [WORD] * words, assembly(text, [WORD] * words, pinned=True))


def load_shared(code: Code, address: Linear, size: int, after: Registers) -> Registers:
    words = [WORD] * max(1, size // 4)
    base, at = place(code, address, DType.I32, len(words))
    suffix, data = _data(size, 0)
    text = f"ld.shared.{suffix} {data}, {at};"
    return code.several(text, [base], words, assembly(text, words, pinned=True), after=after)


def load_matrices(code: Code, address: Linear, count: int, transposed: bool, after: Registers) -> Registers:
    """`count` 8 x 8 matrices of 16-bit values. Lane 8 i + r gives the address of row r of matrix i."""
    base, at = place(code, address, DType.I32, count)
    shape = f"m8n8.x{count}{'.trans' if transposed else ''}"
    text = f"ldmatrix.sync.aligned.{shape}.shared.b16 {braced(0, count)}, {at};"
    return code.several(text, [base], [WORD] * count, assembly(text, [WORD] * count, True), after=after)


def store(code: Code, space: str, address: Linear, size: int, words: Registers, when: Register) -> None:
    if when.constant == 0:
        return
    base, at = place(code, address, DType.I64 if space == "global" else DType.I32, 0)
    suffix, data = _data(size, 1)
    operands = [base, *words]
    text = guarded(f"st.{space}.{suffix} {at}, {data};", operands, 0, when)
    code.effect(operands, assembly(text, [], pinned=True))


def copy_async(
    code: Code, target: Linear, source: Linear, size: int, valid: Register, when: Register
) -> None:
    """Start a copy from global to shared memory. Where `valid` is false it reads nothing and writes zeros."""
    if when.constant == 0:
        return
    shared, to = place(code, target, DType.I32, 0)
    pointer, origin = place(code, source, DType.I64, 1)
    operands, tail = [shared, pointer], ""
    if not valid.constant:
        operands.append(code.select(valid, code.constant(size), code.constant(0)))
        tail = ", $2"
    # Only 16-byte copies can bypass L1.
    text = f"cp.async.{'cg' if size == 16 else 'ca'}.shared.global {to}, {origin}, {size}{tail};"
    code.effect(operands, assembly(guarded(text, operands, 0, when), [], pinned=True))


def statement(code: Code, text: str) -> None:
    """An instruction with no operands."""
    code.effect([], assembly(text, [], pinned=True))


def barrier(code: Code) -> None:
    """Wait for the whole block."""

    def build() -> None:
        builder.create("gpu.barrier")

    code.effect([], build)


def shuffle(code: Code, word: Register, distance: int) -> Register:
    """The word of the lane whose number differs from this one's in the bits of `distance`."""
    text = f"shfl.sync.bfly.b32 $0, $1, {distance}, 31, 0xffffffff;"
    return code.pure(text, [word], WORD, assembly(text, [WORD], pinned=True))


def multiply_matrices(code: Code, instruction: str, *matrices: Registers) -> tuple[Register, ...]:
    """An atom's a * b + c."""
    dtypes, counts = [total.dtype for total in matrices[-1]], [len(matrices[-1]), *map(len, matrices)]
    text = f"{instruction} {', '.join(map(braced, accumulate(counts, initial=0), counts))};"
    return code.several(text, [*chain(*matrices)], dtypes, assembly(text, dtypes, pinned=True))
