"""Moves a thread's elements between global memory, shared memory and registers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from symfuse.algebra import Axis, DType
from symfuse.cuda import elements, instructions, linear, nodes
from symfuse.cuda.code import Register, Registers
from symfuse.cuda.layout import LANE_BITS, Layout, bits_of, points, spanned
from symfuse.cuda.linear import Linear
from symfuse.cuda.nodes import Distributed
from symfuse.cuda.shared import Matrices, PanelTile
from symfuse.cuda.threads import Element, Frame, Thread
from symfuse.tile.program import Reduce

Step = Callable[[Frame, Registers], Registers]
_SMALLEST_ASYNC_COPY = 4


def _bytes(dtype: DType, vector: Sequence[int]) -> int:
    return max(1, int(dtype.bytes * (1 << len(vector))))


def _placed(start: int, offsets: Iterable[int], values: Iterable[Element]) -> dict[int, Element]:
    return {start | offset: value for offset, value in zip(offsets, values)}


class Memory(ABC):
    def __init__(self, thread: Thread) -> None:
        self.thread, self.code, self.space = thread, thread.code, thread.space

    @abstractmethod
    def find(self, frame: Frame, node: Distributed, point: int) -> Element:
        """The thread's element of a node at a point of its register bits."""

    @abstractmethod
    def tiles(self, axis: Axis) -> Linear:
        """How many the axis has."""

    @abstractmethod
    def walk(self, frame: Frame, axes: Sequence[Axis], carried: Registers, step: Step) -> Registers:
        """Run `step` on every tile of some whole axes."""

    def element(self, frame: Frame, node: Distributed, point: int, part: int = 0) -> Register:
        if isinstance(found := self.find(frame, node, point), Linear):
            return linear.value(self.code, found, DType.I64)
        return found[part] if isinstance(found, tuple) else found

    def index(self, frame: Frame, node: Distributed, point: int) -> Linear:
        if isinstance(found := self.find(frame, node, point), Linear):
            return found
        value = self.element(frame, node, point)
        return Linear.of(value, node.term.bounds) if isinstance(node, nodes.Pointwise) else Linear.of(value)

    def combine(self, reduce: Reduce, a: Registers, b: Registers) -> tuple[Register, ...]:
        def apply(name: str, *operands: Register) -> Register:
            # A register does not tell a narrow element's type, at which a sum must wrap.
            dtype = operands[-1].dtype if reduce.reduction.merge else reduce.value.dtype
            return elements.apply(self.code, name, operands, dtype)

        return tuple(reduce.reduction.combine(apply, a, b))

    def _locate(self, frame: Frame, place: nodes.Place, point: int) -> tuple[Linear, Linear, Register]:
        """An element's byte address, its position within that byte, and whether it exists."""
        tensor, position = place.access.tensor, self.index(frame, place.address, point)
        if tensor.dtype.bits == 4:
            offset, within = linear.divide(self.code, position, Linear.of(2))
        else:
            offset, within = position * int(tensor.dtype.bytes), Linear.of(0)
        exists = self.code.all_of([self.element(frame, test, point) for test in place.conditions])
        return self.thread.pointer(tensor) + offset, within, exists

    def load(self, frame: Frame, node: nodes.GlobalLoad) -> dict[int, Element]:
        """All the thread's elements at once, so that their loads are in flight together."""
        code, vector, found = self.code, spanned(node.place.vector), dict[int, Element]()
        for point in self.space.live_points(node.registers & ~vector[-1]):
            address, within, exists = self._locate(frame, node.place, point)
            exists = code.all_of([exists, frame.exists]) if frame.exists else exists
            words = instructions.load_global(code, address, _bytes(node.dtype, node.place.vector), exists)
            if not node.place.vector and node.dtype.bits == 4:
                shift = code.bitcast(linear.value(code, within * 4, DType.I32), instructions.WORD)
                words = [code.apply("shr", words[0], shift)]
            found |= _placed(point, vector, elements.unpack(code, words, node.dtype, len(vector)))
        return found

    def store(self, frame: Frame, store: nodes.GlobalStore) -> None:
        code, vector, dtype = self.code, spanned(store.place.vector), store.value.dtype
        first, size = self.thread.lacks(store.layout.repeats), _bytes(dtype, store.place.vector)
        for point in self.space.live_points(store.layout.registers(store.mask) & ~vector[-1]):
            values = [self.element(frame, store.value, point | offset) for offset in vector]
            words = elements.pack(code, values, dtype)
            address, _, exists = self._locate(frame, store.place, point)
            instructions.store(code, "global", address, size, words, code.all_of([first, exists]))

    def stage(
        self, frame: Frame, write: nodes.SharedStore, slot: Linear, when: Register
    ) -> list[Callable[[], None]]:
        """Start bringing a tile into a slot of its ring. The result is the stores that wait for loads."""
        code, load = self.code, write.source
        assert isinstance(load, nodes.GlobalLoad)
        size = _bytes(load.dtype, load.place.vector)
        pending: list[Callable[[], None]] = []
        for point in points(load.registers & ~sum(load.place.vector)):
            source, _, exists = self._locate(frame, load.place, point)
            target = self.thread.shared_address(write.tile, load.layout, point) + slot * write.tile.tile_bytes
            if size >= _SMALLEST_ASYNC_COPY:
                instructions.copy_async(code, target, source, size, exists, when)
            else:
                words = instructions.load_global(code, source, size, code.all_of([exists, when]))
                pending.append(partial(instructions.store, code, "shared", target, size, words, when))
        return pending

    def readable(self, frame: Frame, write: nodes.SharedStore | nodes.Fetch) -> tuple[Register, Linear]:
        """The token that reads of a tile come after, and its slot."""
        if isinstance(write, nodes.Fetch):
            return frame.owner(write).landed[write]
        is_ring = not write.spread and write.tile.copies > 1
        return self._write(frame, write), frame.owner(write).slot if is_ring else Linear.of(0)

    def _write(self, frame: Frame, write: nodes.SharedStore) -> Register:
        frame = frame.owner(write)
        if write not in frame.tokens:
            code, tile, bits = self.code, write.tile, write.tile.vector(write.layout)
            first, vector = self.thread.lacks(write.layout.repeats & ~write.spread), spanned(bits)
            weights = {bit: tile.tile_bytes << rank for rank, bit in enumerate(bits_of(write.spread))}
            copy = self.thread.weighted([weights.get(1 << at, 0) for at in range(self.space.thread_bits)])
            with code.at(frame.scope):
                for point in points(write.registers & ~vector[-1]):
                    values = [self.element(frame, write.source, point | at, write.part) for at in vector]
                    address = self.thread.shared_address(tile, write.layout, point) + copy
                    words = elements.pack(code, values, tile.dtype)
                    self.thread.store_shared(address, _bytes(tile.dtype, bits), words, first)
                if isinstance(tile, PanelTile):
                    instructions.statement(code, "fence.proxy.async.shared::cta;")
                frame.tokens[write] = self.thread.barrier()
        return frame.tokens[write]

    def read(self, frame: Frame, node: nodes.SharedLoad, point: int) -> dict[int, Element]:
        """The element at a point, with those that the same instruction brings."""
        first, tiles = node.writes[0], [write.tile for write in node.writes]
        tokens, slots = zip(*(self.readable(frame, write) for write in node.writes))
        after, slot = [*tokens, frame.marker], slots[0] * first.tile.tile_bytes
        if not first.spread and (matrices := first.tile.matrices(node.layout, node.first)):
            return self._read_matrices(node, matrices, point, slot, after)
        bits = min((tile.vector(node.layout) for tile in tiles), key=len)
        vector, point, totals = spanned(bits), point & ~sum(bits), list[Any]()
        for copy in range(1 << first.spread.bit_count()):
            parts = []
            for tile in tiles:
                address = self.thread.shared_address(tile, node.layout, point) + slot + copy * tile.tile_bytes
                words = instructions.load_shared(self.code, address, _bytes(tile.dtype, bits), after)
                parts.append(elements.unpack(self.code, words, tile.dtype, len(vector)))
            states = list(zip(*parts))
            combined = node.reduce and [self.combine(node.reduce, a, b) for a, b in zip(totals, states)]
            totals = combined or states
        return _placed(point, vector, totals)

    def _read_matrices(
        self, node: nodes.SharedLoad, matrices: Matrices, point: int, slot: Linear, after: Registers
    ) -> dict[int, Element]:
        starts = spanned(matrices.matrices)
        point &= ~(starts[-1] | matrices.pair)
        giving_rows = Layout((*matrices.rows, *matrices.matrices, 0, 0)[:LANE_BITS] + node.layout[LANE_BITS:])
        address = self.thread.shared_address(node.writes[0].tile, giving_rows, point) + slot
        words = instructions.load_matrices(self.code, address, len(starts), matrices.transposed, after)
        values = elements.unpack(self.code, words, node.dtype, 2 * len(starts))
        return _placed(point, spanned([matrices.pair, *matrices.matrices]), values)
