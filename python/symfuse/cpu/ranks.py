"""Emits top-k. Each row keeps its best elements in order, and few vectors hold one that beats the last."""

from collections.abc import Sequence

from iree.compiler import ir
from iree.compiler.dialects import vector

from symfuse.algebra import Axis, DType, Term
from symfuse.cpu import memory, prefetch, vectors
from symfuse.cpu.block import Block, chunks
from symfuse.cpu.plan import Best
from symfuse.cpu.point import Point
from symfuse.cpu.sweeps import At, each_point
from symfuse.lower.builder import Index, Value, apply, as_value, cast, compute, loop, minimum, select, when


def emit_best(block: Block, best: Best) -> None:
    each_point(block, best.axes[:-1], lambda at: _Row(block, best, at).run(best.axes[-1]))


class _Row:
    def __init__(self, block: Block, best: Best, at: At) -> None:
        self.block, self.best, self.at, self.lanes = block, best, at, block.core.lanes
        self.count = 1 if best.slot is None else block.tiles[best.slot]

    def place(self, buffer: Term, slot: int) -> Index:
        return self.block.position(
            buffer, self.at if self.best.slot is None else {**self.at, self.best.slot: slot}
        )

    def read(self, slot: int, width: int | None = None) -> list[Value]:
        """The values and the positions from a slot on."""
        memories = self.block.memory
        return [
            memory.read(memories[leaf], self.place(leaf, slot), leaf.dtype, width) for leaf in self.best.kept
        ]

    def beats(self, new: Value, old: Value, position: Value) -> Value:
        """Whether a later element comes before what a slot holds. An empty slot's position is negative."""
        high, low = (new, old) if self.best.descending else (old, new)
        greater = ((high <= low) ^ True) & apply("eq", low, low) if new.dtype.is_float else high > low
        return greater | (position < 0)

    def run(self, lane: Axis) -> None:
        term = self.best.writes[0][1]

        def step(offset: Index, units: int, valid: Index | None, carry: Sequence[Value]) -> None:
            point = Point(self.block, {**self.at, lane: offset}, lane, valid)
            prefetch.next_lines(self.best, point, [term])
            elements = point.vector(term)
            enters = self.beats(elements, *self.read(self.count - 1))
            with (
                when(compute("vector.reduction", [enters], DType.BOOL, kind="#vector.kind<or>")),
                loop(0, self.lanes if valid is None else minimum(valid, self.lanes)) as one,
            ):
                dynamic = ir.ShapedType.get_dynamic_size()
                element = Value(vector.extract(elements.ir, [one.index.ir], [dynamic]), elements.dtype)
                with when(self.beats(element, *self.read(self.count - 1))):
                    position = one.index + offset + self.block.spans[lane].start
                    self.insert(element, cast(position, self.best.kept[1].dtype))

        chunks(self.block.spans[lane], 1, self.lanes, step)

    def insert(self, *entry: Value) -> None:
        """The first slot that it beats takes it, and each later one takes what the one before it held."""
        lanes = self.lanes
        before = [as_value(part, shape=(lanes,)) for part in entry]
        for first in range(0, self.count, lanes):
            held = self.read(first, lanes)
            moved = [vectors.shuffle(a, b, range(lanes - 1, 2 * lanes - 1)) for a, b in zip(before, held)]
            is_beaten, follows = self.beats(entry[0], *held), self.beats(entry[0], *moved)
            for leaf, new, old, earlier in zip(self.best.kept, entry, held, moved):
                value = select(is_beaten, select(follows, earlier, new), old)
                memory.write(self.block.memory[leaf], self.place(leaf, first), value)
            before = held
