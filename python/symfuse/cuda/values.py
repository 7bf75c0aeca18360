"""Turns terms into tiles of values in given layouts.

Planning is driven by demand: a store or a state asks for its term in some layout. Element-wise work is done
in the layout that is asked for, and loads deliver any. A reduction has a layout of its own, and goes through
shared memory only if its user wants another.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

from symfuse.algebra import Axis, DType, Term, index, ordered
from symfuse.cuda import access, distribute, elements, nodes, operands
from symfuse.cuda.access import SECTOR_BYTES, VECTOR_BYTES, Access
from symfuse.cuda.arrange import Arranger
from symfuse.cuda.layout import LANE_BITS, BitSpace, Layout, bits_of
from symfuse.cuda.nodes import Distributed, Phase, SharedStore
from symfuse.cuda.settings import Settings
from symfuse.cuda.shared import SharedTile
from symfuse.errors import TooLarge
from symfuse.tile.program import Loop, Reduce, TileProgram, surface, tile_count

# The most registers that an operand may keep for a whole loop; a larger one is read again in each step.
RESIDENT_WORDS = 32
# The most instructions an element that threads may repeat, before one computes it for all.
_REPEATED_INSTRUCTIONS = 16
_MOST_UNROLLED_BITS = 13

_Value = TypeVar("_Value", bound=Distributed)


@dataclass(frozen=True)
class Result:
    """A reduction or a state where it was computed. Warps that differ in `spread` hold partial states."""

    node: Distributed
    reduce: Reduce | None = None
    spread: int = 0


def _take_together(operand: Distributed, bits: Sequence[int]) -> None:
    stack, seen = [operand], {operand}
    while stack:
        node = stack.pop()
        if isinstance(node, nodes.SharedLoad):
            node.first = node.first or bits
        elif isinstance(node, nodes.Pointwise):
            stack += (source for source in node.operands if source not in seen)
            seen.update(node.operands)


class Values:
    """Plans values for the current `phase`. `scope` has the axes that are being walked, outermost first.

    `streams` has, for the innermost walked axis of each reduction that is being planned, it and its stream.
    """

    def __init__(self, program: TileProgram, chosen: Settings) -> None:
        self.program, self.settings = program, chosen
        listed = [program.grouping.rows] if program.grouping else []
        self.space = BitSpace(chosen.sizes, chosen.warps * chosen.sharing, listed)
        self.arranger = Arranger(program, chosen, self.space)
        self.phase = Phase(None)
        self.scope: list[Axis] = []
        self.values: dict[tuple[Term, Layout, bool], Distributed] = {}
        self.results: dict[Term, Result] = {}
        self.staged: dict[Term, SharedStore] = {}
        self.streams: dict[Axis, tuple[Reduce, nodes.Stream]] = {}
        self.writes: dict[tuple[Distributed, int], SharedStore] = {}

    @contextmanager
    def _walking(self, axes: Sequence[Axis]) -> Iterator[None]:
        """What is planned for a tile of these axes is good neither in an outer walk of them nor after it."""
        values, results, outside = self.values, self.results, frozenset(axes).isdisjoint

        def forget() -> None:
            self.values = {key: old for key, old in self.values.items() if outside(old.depends)}
            self.results = {key: old for key, old in self.results.items() if outside(old.node.depends)}

        if axes:
            forget()
        self.scope += axes
        yield
        if axes:
            del self.scope[-len(axes) :]
            forget()
            self.values, self.results = self.values | values, self.results | results

    def _walked(self, chunks: Sequence[Loop]) -> list[Axis]:
        return [loop.axis for loop in chunks if self.arranger.is_walked(loop.axis)]

    def _of(self, term: Term, layout: Layout) -> tuple[DType, int, Layout, frozenset[Axis]]:
        """What every distributed value has."""
        mask, loop = self.space.mask(term.free), self.arranger.loop
        depends = term.free | {loop.axis} if loop and loop.changes(term) else term.free
        return term.dtype, mask, layout.restrict(mask), depends

    def _add(self, node: _Value) -> _Value:
        if node.registers.bit_count() > _MOST_UNROLLED_BITS - 3 and node.layout != self.space.everywhere:
            raise TooLarge("a thread would hold over 1024 elements; use smaller tiles or more warps")
        self.phase.nodes.append(node)
        return node

    def _place(self, found: Access, layout: Layout) -> nodes.Place:
        conditions = [operands.inside(axis) for axis in found.axes if self.space.is_ragged(axis)]
        for subscript, extent in found.checks:
            conditions.append(Term("lt", (subscript, index(extent)), DType.BOOL))
            if subscript.bounds[0] < 0:
                conditions.append(Term("le", (index(0), subscript), DType.BOOL))
        walk = self.arranger.walk_of(found)
        vector = next((at for at in range(walk.vector) if walk.bits[at] in layout), walk.vector)
        address, *tests = (self.value(term, layout, direct=True) for term in (found.address, *conditions))
        return nodes.Place(found, address, tests, walk.bits[:vector])

    def value(
        self, term: Term, layout: Layout, direct: bool = False, inner: Sequence[Axis] = ()
    ) -> Distributed:
        """The term in a layout. `direct` loads skip shared memory; `inner` axes suit the user innermost."""
        layout = layout.restrict(self.space.mask(term.free))
        key = term, layout, direct and term.op != "const"
        if key not in self.values:
            self.values[key] = self._value(term, layout, direct, inner)
        return self.values[key]

    def _value(self, term: Term, layout: Layout, direct: bool, inner: Sequence[Axis]) -> Distributed:
        if term.op == "load":
            return self._load(term, layout) if direct else self._fetch(term, layout)
        if term not in self.results and (node := self.program.reductions.get(term)):
            result = self._reduced(node)
            self.results[term] = result
        if term.op == "state":
            result = self.results[term]
            moves = result.spread or result.node.layout.compare(layout)
            return self._moved(result, layout, inner) if moves else result.node
        if term.args and (natural := self.arranger.natural(term)) and natural.compare(layout):
            return self._moved(Result(self.value(term, natural, direct)), layout, inner)
        args = [self.value(arg, layout, direct) for arg in term.args]
        return self._add(nodes.Pointwise(*self._of(term, layout), term, args))

    def _reduced(self, node: Reduce) -> Result:
        return self._combined(node, self._fold(node))

    def _load(self, term: Term, layout: Layout) -> Distributed:
        return self._add(nodes.GlobalLoad(*self._of(term, layout), self._place(access.of_load(term), layout)))

    def _fetch(self, term: Term, layout: Layout) -> Distributed:
        """A load by the best route: the pipeline, a turn in shared memory, or straight into registers."""
        found = access.of_load(term)
        walk = self.arranger.walk_of(found)
        splits_bytes = term.dtype.bits == 4 and (not walk.vector or walk.bits[0] in layout)
        if self.arranger.is_staged(term) and not splits_bytes:
            if term not in self.staged:
                # A ring needs no more slots than a block has steps.
                slots = int(max(1, min(self.settings.stages, self.phase.most_steps)))
                self.staged[term] = self._copy(term, slots)
                self.phase.staged.append(self.staged[term])
            return self._read([self.staged[term]], layout, None)
        if (stream := self._stream_of(term)) and not splits_bytes:
            if term not in stream.staged:
                stream.staged[term] = self._copy(term, stream.slots)
            return self._read([stream.staged[term]], layout, None)
        small = term.dtype.bytes * 2 ** layout.registers(walk.mask).bit_count() <= VECTOR_BYTES
        # Beside a ring there is no room for a turn. L1 keeps the other half of a sector for the next load.
        sector = SECTOR_BYTES // 2 if self.settings.blocks else SECTOR_BYTES
        if small or term.dtype.bits == 4 or self.arranger.is_coalesced(found, layout, sector):
            return self.value(term, layout, direct=True)
        source = self.value(term, distribute.coalesced(self.space, walk, fill=True), direct=True)
        return self._moved(Result(source), layout, found.axes)

    def _copy(self, load: Term, slots: int) -> SharedStore:
        found = access.of_load(load)
        walk = self.arranger.walk_of(found)
        source = self._load(load, distribute.coalesced(self.space, walk))
        tile = self._allocate(source, load.dtype, walk.bits, slots, found.width)
        return SharedStore(*self._of(load, source.layout), source, tile)

    def _stream_of(self, load: Term) -> nodes.Stream | None:
        """That of the innermost walk with which the load moves."""
        inner = next((axis for axis in self.scope[::-1] if axis in load.free), None)
        node, stream = self.streams.get(inner, (None, None)) if inner else (None, None)
        return stream if node and self.arranger.is_streamed(load, node) else None

    @contextmanager
    def _streaming(self, node: Reduce, chunks: Sequence[Axis]) -> Iterator[nodes.Stream]:
        """A walk that each step of the loop makes once has its ring filled across the steps."""
        loop, outer, stages = self.arranger.loop, self.streams, self.settings.stages
        follows = loop is not None and self.scope == [loop.axis] and loop.changes(node.value)
        most = math.prod(tile_count(axis, self.space.sizes).bounds[1] for axis in chunks)
        most = max(2, most * max(1, self.phase.most_steps) if follows else most)
        axes, steps = ([*self.scope, *chunks], self.phase.steps) if follows else (chunks, ())
        stream = nodes.Stream(axes, steps, int(min(stages, most)), int(min(stages - 1, most)))
        self.streams = {axis: own for axis, own in outer.items() if axis not in chunks}
        self.streams |= dict.fromkeys(chunks[-1:], (node, stream))
        with self._walking(chunks):
            yield stream
        self.streams = outer

    def _uniform(self, position: Term) -> Distributed:
        """An index that every thread computes, and takes at the block's first point."""
        return self.value(position, self.space.everywhere, direct=True)

    def _moved(self, result: Result, layout: Layout, inner: Sequence[Axis]) -> Distributed:
        """A value in another layout, by way of shared memory."""
        source, spread = result.node, result.spread
        dtypes = [part.dtype for part in result.reduce.empty] if result.reduce and spread else [source.dtype]
        for part, dtype in enumerate(dtypes):
            if (source, part) not in self.writes:
                axes = [*inner, *map(self.space.axis_of, filter(None, layout)), *ordered(self.space.sizes)]
                order = [bit for bit in self.space.bits(axes) if bit & source.mask]
                # Two threads cannot each write half a byte.
                stored = elements.held(dtype) if dtype.bits == 4 else dtype
                tile = self._allocate(source, stored, order, 1 << spread.bit_count())
                common = dtype, source.mask, source.layout, source.depends
                self.writes[source, part] = SharedStore(*common, source, tile, spread, part)
        writes = [self.writes[source, part] for part in range(len(dtypes))]
        return self._read(writes, layout, result.reduce)

    def _allocate(
        self, source: Distributed, dtype: DType, order: Sequence[int], copies: int, width: int = 32
    ) -> SharedTile:
        tile = SharedTile(dtype, tuple(order), copies, self.phase.shared_bytes)
        tile.expect(source.layout, width)
        self.phase.shared_bytes += tile.bytes
        return tile

    def _read(
        self, writes: Sequence[SharedStore | nodes.Fetch], layout: Layout, reduce: Reduce | None
    ) -> nodes.SharedLoad:
        for write in writes:
            write.tile.expect(layout, reading=True)
        common = writes[0].dtype, write.mask, layout, write.depends
        return self._add(nodes.SharedLoad(*common, writes, reduce))

    def _fold(self, node: Reduce, initial: Distributed | None = None) -> nodes.Fold:
        found, args = self.arranger.of_reduction(node), list[Distributed]()
        is_product = len(found.operands) > len(node.terms)
        with self._streaming(node, chunks := self._walked(node.chunks)) as stream:
            for operand, layout, fill in zip(found.operands, found.inputs, node.empty * (1 + is_product)):
                for axis in filter(self.space.is_ragged, node.axes):
                    operand = operands.masked(operand, axis, fill.attr)
                value = (
                    self._factor(operand, layout, node, not args)
                    if is_product
                    else self.value(operand, layout)
                )
                args.append(value)
        depth, common = found.inputs[0].registers(found.depth), self._of(node.value, found.layout)
        fold = nodes.Fold(*common, node, args, depth, initial, chunks, found.fragments)
        fold.stream = stream if stream.staged else None
        if fragments := found.fragments:
            _take_together(args[0], [fragments.row, fragments.depth[1]])
            _take_together(args[1], [fragments.depth[1], *bits_of(args[1].registers & ~depth)])
        if (fold.registers | depth).bit_count() > _MOST_UNROLLED_BITS + 3 * bool(fragments):
            raise TooLarge("a reduction would unroll to too much code; use smaller tiles or more warps")
        return self._add(fold)

    def _factor(self, term: Term, layout: Layout, product: Reduce, is_left: bool) -> Distributed:
        """A contraction's operand. Many threads need it, so a costly or large one is shared."""
        mask, depth = self.space.mask(term.free), product.axes
        layout = layout.restrict(mask)
        spread = distribute.coalesced(self.space, self.arranger.walk_through(term, depth), fill=True)
        repeats = 2 ** (layout.count(0) - spread.count(0))
        work = sum(operands.instructions(part) for part in surface(term) if part.free == term.free)
        walked = [axis for axis in self.scope[-1:] if axis in product.value.free - term.free]
        words = term.dtype.bytes / 4 * 2 ** layout.registers(mask).bit_count()
        if walked and words > RESIDENT_WORDS:
            read = self._moved(Result(self.value(term, self.arranger.natural(term) or spread)), layout, depth)
            read.depends |= {*walked}
            return read
        if repeats > 1 and work * repeats > _REPEATED_INSTRUCTIONS and not self.arranger.natural(term):
            return self._moved(Result(self.value(term, spread)), layout, depth)
        return self.value(term, layout, inner=depth)

    def _combined(self, node: Reduce, partial: Distributed) -> Result:
        """Combine the partial states of lanes now; those of warps meet on the way to their user."""
        spread = self.arranger.of_reduction(node).spread
        if lanes := spread % (1 << LANE_BITS):
            common = partial.dtype, partial.mask, partial.layout, partial.depends
            partial = nodes.Shuffle(*common, partial, node, lanes)
        return Result(partial, node, spread - lanes)
