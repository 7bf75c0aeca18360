"""One thread's view of a block: where its elements lie, in the tile and in memory."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from iree.compiler import ir
from iree.compiler.dialects import gpu

from symfuse.algebra import Axis, DType, Tensor, Term
from symfuse.cuda import hopper, instructions, linear
from symfuse.cuda.boxes import MAP_BYTES
from symfuse.cuda.code import Code, Register, Registers, Scope
from symfuse.cuda.elements import held
from symfuse.cuda.layout import WARPGROUP_BITS, BitSpace, Layout
from symfuse.cuda.linear import Linear
from symfuse.cuda.nodes import Distributed
from symfuse.cuda.settings import Settings
from symfuse.cuda.shared import BANK_GROUPS, SWIZZLE_PERIOD, SharedTile
from symfuse.lower import builder
from symfuse.lower.builder import Value
from symfuse.lower.executable import Entry

# A reduction's element is its whole state, of which the first part is the result.
Element = Register | Linear | tuple[Register, ...]


@dataclass(eq=False)
class Frame:
    """The block itself, or one step of a walk along `axis`. It remembers the elements that were made for it.

    `slot` is the stage of the pipeline that the step reads. `marker` keeps a read inside the step. `assumed`
    are comparisons whose value is known for all of it. `turn` counts the frames like it that the block has
    had before, and `landed` has the token and the slot of each tile that TMA has brought for it. A step that
    copies run ahead to may lie past the loop's end, and loads nothing unless it `exists`.
    """

    parent: Frame | None
    axis: Axis | None
    origins: Mapping[Axis, Linear]
    scope: Scope
    marker: Register
    slot: Linear = field(default_factory=lambda: Linear.of(0))
    assumed: Mapping[Term, bool] = field(default_factory=dict)
    known: dict[Distributed, dict[int, Element]] = field(default_factory=dict)
    tokens: dict[Distributed, Register] = field(default_factory=dict)
    turn: Linear = field(default_factory=lambda: Linear.of(0))
    landed: dict[Distributed, tuple[Register, Linear]] = field(default_factory=dict)
    exists: Register | None = None

    def step(self, code: Code, axis: Axis, origin: Linear, exists: Register | None = None) -> Frame:
        origins = {**self.origins, axis: origin}
        return Frame(self, axis, origins, code.current, code.register(DType.BOOL), exists=exists)

    def owner(self, node: Distributed) -> Frame:
        """The outermost frame throughout which the node keeps its value."""
        frame = self
        while frame.parent and frame.axis not in node.depends:
            frame = frame.parent
        return frame


def _start_of(buffer: object, element_bytes: int) -> Value:
    """A memref's address in bytes. Its aligned pointer leaves out the binding's offset."""
    kind, index = ir.MemRefType(buffer.type), ir.IndexType.get()  # type: ignore[attr-defined]
    base = ir.MemRefType.get([], kind.element_type, memory_space=kind.memory_space)
    parts = builder.create("memref.extract_strided_metadata", [buffer], [base, index, index, index]).results
    pointer = builder.compute("memref.extract_aligned_pointer_as_index", [parts[0]], DType.INDEX)
    return builder.cast(pointer + Value(parts[1], DType.INDEX) * element_bytes, DType.I64)


def thread_number(threads: int) -> Value:
    return builder.cast(Value(gpu.thread_id(gpu.Dimension.x, upper_bound=threads), DType.INDEX), DType.I32)


def allocate(size: int, is_swizzled: bool) -> Value:
    """The start of the block's shared memory. IREE aligns it to 16 bytes, so a swizzle's is rounded up."""
    if not size:
        return builder.constant(0, DType.I32)
    kind = ir.Type.parse(f"memref<{size}xi8, #gpu.address_space<workgroup>>")
    attributes = {
        "alignment": f"{16 if is_swizzled else 128} : i64",
        "operandSegmentSizes": "array<i32: 0, 0>",
    }
    memory = builder.create("memref.alloc", [], [kind], **attributes)
    pointer = builder.compute("memref.extract_aligned_pointer_as_index", [memory.result], DType.INDEX)
    start = builder.cast(pointer, DType.I32)
    return (start + (SWIZZLE_PERIOD - 1)) & -SWIZZLE_PERIOD if is_swizzled else start


class Thread:
    """`maps` is the number of tensor maps that a block has. Blocks that share a tile number their threads
    through, as one block would.

    Where rows are grouped, the group's number is `given`, and `listed` finds the row at a place of the tile.
    """

    def __init__(
        self, code: Code, space: BitSpace, settings: Settings, entry: Entry, shared: Value, maps: int
    ) -> None:
        self.code, self.space, self.settings, self.entry, self.maps = code, space, settings, entry, maps
        self.given: dict[Term, Register] = {}
        self.listed: dict[Axis, Callable[[Linear], Linear]] = {}
        self.number = code.pure("thread", [], DType.I32, lambda: thread_number(settings.threads))
        if settings.sharing > 1:
            self.number = linear.value(
                code, self.rank() * settings.threads + Linear.of(self.number), DType.I32
            )
        shifted = (code.apply("shr", self.number, at) for at in range(space.thread_bits))
        self.bits = [code.apply("and", number, 1) for number in shifted]
        self.shared = Linear.of(code.pure("shared memory", [], DType.I32, lambda: shared), (0, 1 << 24))

    def block_number(self, count: float = DType.I32.limits[1]) -> Linear:
        block_id = self.entry.block_id
        number = self.code.pure("block", [], DType.I32, lambda: builder.cast(block_id(0), DType.I32))
        return Linear.of(number, (0, count))

    def rank(self) -> Linear:
        """The block's, within its cluster."""
        return linear.divide(self.code, self.block_number(), Linear.of(self.settings.cluster))[1]

    def tensor_maps(self) -> Linear:
        """Where the block's own lie in global memory."""
        code = self.code
        start = code.pure("scratch", [], DType.I64, lambda: _start_of(self.entry.scratch, 1))
        aligned = code.apply("and", code.apply("add", start, MAP_BYTES - 1), -MAP_BYTES)
        return Linear.of(aligned) + self.block_number(self.settings.blocks) * (self.maps * MAP_BYTES)

    def barrier(self) -> Register:
        """Wait for all the threads that compute. Reads of what was written before come `after` the token."""
        if self.settings.blocks:
            instructions.statement(self.code, f"bar.sync 1, {1 << self.space.thread_bits};")
        elif self.settings.sharing > 1:
            instructions.statement(self.code, hopper.CLUSTER_BARRIER)
        else:
            instructions.barrier(self.code)
        return self.code.register(DType.BOOL)

    def store_shared(self, address: Linear, size: int, words: Registers, when: Register) -> None:
        """Each block that shares the tile gets a copy."""
        if self.settings.sharing == 1:
            return instructions.store(self.code, "shared", address, size, words, when)
        for rank in map(self.code.constant, range(self.settings.sharing)):
            remote = Linear.of(hopper.in_block(self.code, address.moving, rank)) + address.constant
            instructions.store(self.code, "shared::cluster", remote, size, words, when)

    def by_warpgroup(self, weights: Sequence[int]) -> Linear:
        """As `weighted`, for the bits above a warpgroup's own, in a form that ptxas sees is uniform."""
        code, total = self.code, Linear.of(0)
        for bit, weight in zip(self.bits[WARPGROUP_BITS:], weights, strict=True):
            total += Linear.of(code.pure("uniform", [bit], DType.I32, hopper.uniform), (0, 1)) * weight
        return total

    def argument(self, term: Term) -> Register:
        def build() -> Value:
            given = self.entry.scalars[term]
            keeps_bits = term.dtype.is_float and term.dtype.bits == 16
            return (builder.bitcast if keeps_bits else builder.cast)(given, held(term.dtype))

        return self.given.get(term) or self.code.pure("argument", [], held(term.dtype), build, term)

    def pointer(self, tensor: Tensor) -> Linear:
        buffer, size = self.entry.buffers[tensor], max(1, int(tensor.dtype.bytes))
        return Linear.of(self.code.pure("pointer", [], DType.I64, lambda: _start_of(buffer, size), tensor))

    def weighted(self, weights: Sequence[int]) -> Linear:
        """The sum of the weights of the thread's bits that are set."""
        variables = (linear.Variable(bit, (0, 1)) for bit in self.bits)
        return Linear({variable: weight for variable, weight in zip(variables, weights) if weight})

    def coordinate(self, frame: Frame, layout: Layout, point: int, axis: Axis) -> Linear:
        own = self.weighted([self.space.coordinate(bit, axis) for bit in layout])
        position = own + frame.origins.get(axis, 0) + self.space.coordinate(point, axis)
        return self.listed[axis](position) if axis in self.listed else position

    def lacks(self, bits: int) -> Register:
        """Whether the thread's number has none of these bits. Of threads that differ in them, one does."""
        if not bits:
            return self.code.constant(1, DType.BOOL)
        return self.code.apply("eq", self.code.apply("and", self.number, bits), 0)

    def shared_address(self, tile: SharedTile, layout: Layout, point: int) -> Linear:
        """Only the bank group takes exclusive or; the rest of the point is an immediate offset."""
        code, images, fixed = self.code, tile.swizzle.compose(layout), tile.swizzle(point)
        flipped = 0
        for image in images:
            flipped |= image & BANK_GROUPS
        own = code.constant(0)
        for bit, image in zip(self.bits, images):
            own = code.apply("xor", own, code.apply("mul", bit, image)) if image else own
        own = code.apply("xor", own, fixed & flipped) if fixed & flipped else own
        return self.shared + Linear.of(own, (0, tile.tile_bytes)) + (tile.offset + (fixed & ~flipped))
