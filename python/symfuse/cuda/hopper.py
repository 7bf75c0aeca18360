"""Hopper's own instructions, as inline assembly: mbarriers, tensor maps and copies, and `wgmma`."""

from collections.abc import Sequence

from symfuse.algebra import DType
from symfuse.cuda import linear
from symfuse.cuda.code import Code, Register, Registers
from symfuse.cuda.instructions import assembly, braced, guarded, place
from symfuse.cuda.linear import Linear
from symfuse.lower.builder import Value

BARRIER_BYTES = 8
CLUSTER_BARRIER = "barrier.cluster.arrive;\n\tbarrier.cluster.wait;"
_ELEMENT_TYPES = {1: 0, 2: 1, 4: 2}
_MAP_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}
_DESCRIPTOR_SWIZZLES = {128: 1, 64: 2, 32: 3}


def _do(code: Code, text: str, operands: Registers, when: Register | None = None) -> None:
    given = [*operands]
    text = text if when is None else guarded(text, given, 0, when)
    code.effect(given, assembly(text, [], pinned=True))


def elected() -> Value:
    """Whether the thread is the one that its warp picks. ptxas then knows that it runs alone."""
    text = "{ .reg .b32 leader; elect.sync leader|$0, 0xffffffff; }"
    return assembly(text, [DType.BOOL], pinned=True)()[0]


def uniform(value: Value) -> Value:
    """A value that all lanes have, in a form that ptxas can keep in a uniform register."""
    text = "shfl.sync.idx.b32 $0, $1, 0, 31, 0xffffffff;"
    return assembly(text, [value.dtype], pinned=True)(value)[0]


def in_block(code: Code, address: Linear, rank: Register) -> Register:
    """The same place in the shared memory of a block of the cluster."""
    text, operands = "mapa.shared::cluster.u32 $0, $1, $2;", [linear.value(code, address, DType.I32), rank]
    return code.pure(text, operands, DType.I32, assembly(text, [DType.I32], pinned=False))


def initialize(code: Code, barrier: Linear, count: int, when: Register) -> None:
    base, at = place(code, barrier, DType.I32, 0)
    _do(code, f"mbarrier.init.shared::cta.b64 {at}, {count};", [base], when)


def wait(code: Code, barrier: Linear, parity: Linear) -> Register:
    """Wait for the end of a phase. Reads of what it guards come `after` the token."""
    base, at = place(code, barrier, DType.I32, 0)
    poll = f"mbarrier.try_wait.parity.shared::cta.b64 ended, {at}, $1;"
    text = f"{{\n\t.reg .pred ended;\n\tagain:\n\t{poll}\n\t@!ended bra again;\n\t}}"
    _do(code, text, [base, linear.value(code, parity, DType.I32)])
    return code.register(DType.BOOL)


def expect(code: Code, barrier: Linear, size: int) -> None:
    base, at = place(code, barrier, DType.I32, 0)
    _do(code, f"mbarrier.arrive.expect_tx.shared::cta.b64 _, {at}, {size};", [base])


def arrive(code: Code, barrier: Linear, when: Register, rank: Register | None = None) -> None:
    """With a `rank`, at the barrier of that block of the cluster."""
    address = linear.value(code, barrier, DType.I32) if rank is None else in_block(code, barrier, rank)
    _do(code, f"mbarrier.arrive.shared::{'cta' if rank is None else 'cluster'}.b64 _, [$0];", [address], when)


def fill_map(
    code: Code,
    staging: Linear,
    start: Linear,
    extents: Sequence[Linear],
    strides: Sequence[int],
    box: Sequence[int],
    swizzle: int,
    when: Register,
) -> None:
    """Set the fields of a zeroed map in shared memory. `strides` are in bytes, from the element's own on."""

    def field(name: str, value: Linear | int, ordinal: int | None = None) -> None:
        dtype = DType.I64 if name in ("global_address", "global_stride") else DType.I32
        operands = [linear.value(code, staging, DType.I64)]
        operands += [linear.value(code, value, dtype)] if isinstance(value, Linear) else []
        arguments = ["[$0]", *([] if ordinal is None else [ordinal]), "$1" if operands[1:] else value]
        text = (
            f"tensormap.replace.tile.{name}.shared::cta.b1024.b{dtype.bits} {', '.join(map(str, arguments))};"
        )
        _do(code, text, operands, when)

    field("global_address", start)
    field("rank", len(extents) - 1)
    for ordinal, (extent, side) in enumerate(zip(extents, box, strict=True)):
        field("box_dim", Linear.of(side), ordinal)
        field("global_dim", extent, ordinal)
        field("element_stride", Linear.of(1), ordinal)
    for ordinal, stride in enumerate(strides[1:]):
        field("global_stride", Linear.of(stride), ordinal)
    field("elemtype", _ELEMENT_TYPES[strides[0]])
    field("swizzle_mode", _MAP_SWIZZLES[swizzle])


def publish_map(code: Code, target: Linear, staging: Linear) -> None:
    """The whole warp copies a map to global memory."""
    name = "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned"
    text = f"{name} [$0], [$1], 128;"
    _do(code, text, [linear.value(code, address, DType.I64) for address in (target, staging)])


def acquire_map(code: Code, tensor_map: Linear) -> None:
    text = "fence.proxy.tensormap::generic.acquire.gpu [$0], 128;"
    # Triton follows the fence with these two, without which some releases of ptxas do not wait for it.
    text += "\n\tcp.async.bulk.commit_group;\n\tcp.async.bulk.wait_group.read 0;"
    _do(code, text, [linear.value(code, tensor_map, DType.I64)])


def copy_box(
    code: Code, target: Linear, tensor_map: Linear, corner: Sequence[Linear], barrier: Linear, to_both: bool
) -> None:
    """Start a copy to shared memory: the block's own, or that of both blocks of its cluster."""
    operands = [linear.value(code, address, DType.I32) for address in (target, barrier)]
    operands += [
        linear.value(code, tensor_map, DType.I64),
        *(linear.value(code, at, DType.I32) for at in corner),
    ]
    name = f"cp.async.bulk.tensor.{len(corner)}d.shared::cluster.global.mbarrier::complete_tx::bytes"
    text = f"{name}{'.multicast::cluster' * to_both} [$0], [$2, {braced(3, len(corner))}], [$1]"
    if to_both:
        text += f", ${len(operands)}"
        operands.append(code.constant(0b11, DType.U16))
    _do(code, f"{text};", operands)


def descriptor(code: Code, start: Linear, row_bytes: int, panel_bytes: int) -> Register:
    """A matrix in swizzled panels that lie `panel_bytes` apart. Addresses count in units of 16 bytes."""
    moving = code.apply("and", code.apply("shr", linear.value(code, start.moving, DType.I32), 4), 0x3FFF)
    low = code.apply("add", moving, start.constant >> 4 | panel_bytes >> 4 << 16)
    high = DType.I32.fit(8 * row_bytes >> 4 | _DESCRIPTOR_SWIZZLES[row_bytes] << 30)
    text = "mov.b64 $0, {$1, $2};"
    return code.pure(text, [low, code.constant(high)], DType.I64, assembly(text, [DType.I64], pinned=False))


def pinning(code: Code, text: str, totals: Registers, others: Registers = ()) -> Registers:
    """An instruction across which the compiler moves no use of the `totals`, and after which it makes none
    of the `others`."""
    dtypes = [total.dtype for total in totals]
    return code.ordered([*totals, *others], dtypes, assembly(text, dtypes, pinned=True, tied=True))


def multiply(
    code: Code,
    name: str,
    dtype: DType,
    totals: Registers | int,
    a: Registers,
    b: Register,
    options: Sequence[int],
) -> Registers:
    """Start a warpgroup's product. `a` is a descriptor or four words. A count of totals starts them at 0."""
    given = [] if isinstance(totals, int) else totals
    count = totals if isinstance(totals, int) else len(totals)
    first = count + len(given)
    left = braced(first, len(a)) if len(a) > 1 else f"${first}"
    flags = ", ".join(str(int(flag)) for flag in (bool(given), *options))
    text, dtypes = f"{name} {braced(0, count)}, {left}, ${first + len(a)}, {flags};", [dtype] * count
    return code.ordered([*given, *a, b], dtypes, assembly(text, dtypes, pinned=True, tied=bool(given)))
