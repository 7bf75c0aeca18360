"""Unrolls a plan into one thread's instructions, each element when it is first needed."""

from collections.abc import Sequence
from contextlib import nullcontext
from itertools import chain

from symfuse.algebra import Axis, DType, Term
from symfuse.cuda import elements, instructions, linear, nodes, orders, ranks, rings, scans, warpgroups
from symfuse.cuda.code import Register, Registers
from symfuse.cuda.distribute import Fragments
from symfuse.cuda.layout import bits_of, log2, points, spanned
from symfuse.cuda.linear import Linear
from symfuse.cuda.memory import Memory, Step
from symfuse.cuda.nodes import Distributed
from symfuse.cuda.streams import Streamer
from symfuse.cuda.threads import Element, Frame, Thread
from symfuse.tile.program import TileProgram, tile_count

States = dict[int, tuple[Register, ...]]
_DISCONTINUOUS = ("floor", "ceil", "roundeven", "eq", "ne")


def _must_round_exactly(program: TileProgram) -> frozenset[Term]:
    """The terms that are `rounded`, and those under a jump within the kernel."""

    def jumps(term: Term) -> bool:
        return term.op in _DISCONTINUOUS or (term.op == "cast" and not term.dtype.is_float)

    running = {node.value: orders.inputs(node) for node in orders.scans(program)}

    def under(*roots: Term) -> set[Term]:
        found = {*program.subterms(*roots)}
        return found.union(*(under(*running[term]) for term in found if term in running))

    terms = under(*program.terms)
    return frozenset(
        [*(term.args[0] for term in terms if term.op == "rounded"), *under(*filter(jumps, terms))]
    )


class Unroller(Memory):
    def __init__(self, program: TileProgram, thread: Thread) -> None:
        super().__init__(thread)
        self.exact = _must_round_exactly(program)

    def find(self, frame: Frame, node: Distributed, point: int) -> Element:
        frame, point = frame.owner(node), point & node.mask
        known = frame.known.get(node)
        if known is None:
            assert not isinstance(node, nodes.State), "a state is used outside its loop"
            known = frame.known[node] = {}
            with self.code.at(frame.scope):
                if isinstance(node, nodes.GlobalLoad):
                    known.update(self.load(frame, node))
                elif isinstance(node, nodes.Fold):
                    known.update(self._fold(frame, node))
                elif isinstance(node, nodes.Prefix):
                    known.update(scans.emit(self, frame, node))
                elif isinstance(node, nodes.Selection):
                    known.update(ranks.best(self, frame, node))
        if point not in known:
            if isinstance(node, nodes.Pointwise):
                known[point] = self._map(frame, node, point)
            elif isinstance(node, nodes.SharedLoad):
                known.update(self.read(frame, node, point))
            elif isinstance(node, nodes.Shuffle):
                known[point] = self._shuffle(frame, node, point)
            elif isinstance(node, nodes.Exchange):
                known.update(self._exchange(frame, node, point))
            elif isinstance(node, nodes.Part):
                known[point] = self.code.cast(
                    self.element(frame, node.source, point, node.part), elements.held(node.dtype)
                )
            elif isinstance(node, nodes.Selection):
                return elements.constant(self.code, 0, node.source.dtype), self.code.constant(0, DType.I64)
            else:
                # Padding, which no live element uses.
                parts = node.reduce.empty if isinstance(node, nodes.Fold) else [node]
                return tuple(elements.constant(self.code, 0, part.dtype) for part in parts)
        return known[point]

    def size(self, term: Term) -> Linear:
        """An index that depends on run-time scalars alone."""

        def node(part: Term) -> Distributed:
            operands = [node(arg) for arg in part.args]
            return nodes.Pointwise(part.dtype, 0, self.space.everywhere, frozenset(), part, operands)

        return self.index(Frame(None, None, {}, self.code.root, self.thread.number), node(term), 0)

    def tiles(self, axis: Axis) -> Linear:
        return linear.count(self.code, self.size(tile_count(axis, self.space.sizes)))

    def steps(self, frame: Frame, phase: nodes.Phase) -> tuple[Linear, Linear]:
        """The number of the first tile that a phase walks, and of the one past its last."""
        ends = [linear.count(self.code, self.index(frame, number, 0)) for number in phase.steps]
        start, stop = ends or (Linear.of(0), Linear.of(1))
        return start, stop

    def turns_after(self, turns: Register, start: Linear, stop: Linear) -> Register:
        taken = linear.extreme("maximum", self.code, stop - start, Linear.of(0))
        return linear.value(self.code, taken + Linear.of(turns), DType.I32)

    def walk(self, frame: Frame, axes: Sequence[Axis], carried: Registers, step: Step) -> Registers:
        if not axes:
            return step(frame, carried)
        code, axis, count = self.code, axes[0], self.tiles(axes[0])
        with code.loop(code.constant(0), linear.value(code, count, DType.I32), carried) as loop:
            number = Linear.of(loop.index, (0, count.bounds[1] - 1))
            inner = frame.step(code, axis, number * self.space.sizes[axis])
            inner.turn = frame.turn * count.constant + number
            loop.kept = self.walk(inner, axes[1:], loop.carried, step)
            if inner.tokens:
                self.thread.barrier()  # The next step writes where this one has read.
        return loop.results

    def _map(self, frame: Frame, node: nodes.Pointwise, point: int) -> Register | Linear:
        term, code = node.term, self.code
        match term:
            case Term(op="const", dtype=DType.INDEX):
                return Linear.of(term.attr)
            case Term(op="const"):
                return elements.constant(code, term.attr, term.dtype)
            case _ if term in frame.assumed:
                return code.constant(frame.assumed[term], DType.BOOL)
            case Term(op="axis", attr=axis):
                return self.thread.coordinate(frame, node.layout, point, axis)
            case Term(op="scalar"):
                return self.thread.argument(term)
            case Term(op="size"):
                return Linear.of(self.thread.argument(term), term.bounds)
        source = term.args[-1].dtype
        if source is DType.INDEX and (found := self._on_indices(frame, node, point)) is not None:
            return found
        values = [self.element(frame, operand, point) for operand in node.operands]
        if term.op == "cast" and term.dtype is DType.INDEX and source.is_integer:
            return Linear.of(code.cast(values[0], linear.narrowest(source.limits)), term.bounds)
        if term.op == "cast":
            return elements.convert(code, values[0], source, term.dtype)
        if term.op in ("div", "rsqrt") and term.dtype is DType.F32 and term in self.exact:
            return elements.correctly_rounded(code, term.op, values)
        return elements.apply(code, term.op, values, source)

    def _on_indices(self, frame: Frame, node: nodes.Pointwise, point: int) -> Register | Linear | None:
        if node.term.op not in linear.OPERATORS and node.term.op != "cast":
            return None
        a, b = (self.index(frame, node.operands[at], point) for at in (0, -1))
        if node.term.op in linear.OPERATORS:
            return linear.OPERATORS[node.term.op](self.code, a, b)
        value = linear.value(self.code, a)
        return elements.convert(self.code, value, value.dtype, node.dtype)

    def _shuffle(self, frame: Frame, node: nodes.Shuffle, point: int) -> tuple[Register, ...]:
        code, dtypes = self.code, [part.dtype for part in node.reduce.empty]
        state = tuple(self.element(frame, node.source, point, part) for part in range(len(dtypes)))
        for distance in bits_of(node.lanes):
            other = []
            for value, dtype in zip(state, dtypes):
                words = elements.pack(code, [value], dtype)
                swapped = [instructions.shuffle(code, word, distance) for word in words]
                other += elements.unpack(code, swapped, dtype, 1)
            state = self.combine(node.reduce, state, other)
        return state

    def _exchange(self, frame: Frame, node: nodes.Exchange, point: int) -> dict[int, Element]:
        """Two lanes each have two words. Each keeps one, and swaps the other."""
        code, source = self.code, node.source
        taken, freed = node.layout(node.lane), source.layout(node.lane)
        along = self.space.bits([self.space.axis_of(freed), *self.space.sizes])
        word = [0, next(bit for bit in along if bit & source.registers & ~taken)]
        point &= ~(word[-1] | freed)
        low, high = (
            elements.pack(code, [self.element(frame, source, point | side | at) for at in word], node.dtype)[
                0
            ]
            for side in (0, taken)
        )
        is_first = self.thread.lacks(node.lane)
        given = instructions.shuffle(code, code.select(is_first, high, low), node.lane)
        words = [code.select(is_first, low, given), code.select(is_first, given, high)]
        values = elements.unpack(code, words, node.dtype, 2 * len(word))
        return dict(zip((point | side | at for side in (0, freed) for at in word), values, strict=True))

    def held_points(self, node: Distributed) -> Sequence[int]:
        """Totals of `wgmma` that are padding are kept too: ptxas serializes it if any must be set anew."""
        is_wide = isinstance(node, nodes.Fold) and node.is_wide
        return points(node.registers) if is_wide else self.space.live_points(node.registers)

    def _fold(self, frame: Frame, node: nodes.Fold) -> States:
        results = self.held_points(node)
        empty = tuple(elements.constant(self.code, part.attr, part.dtype) for part in node.reduce.empty)
        start = [(self.element(frame, node.initial, point),) if node.initial else empty for point in results]

        def by_point(row: Registers) -> States:
            return dict(zip(results, zip(*(row[part :: len(empty)] for part in range(len(empty))))))

        def step(inner: Frame, carried: Registers) -> Registers:
            totals = by_point(carried)
            if node.ring:
                rings.take(self.thread, node.ring, inner)
            if node.is_wide:
                given = (
                    None if {*totals.values()} == {empty} else {at: total for at, (total,) in totals.items()}
                )
                totals |= {
                    point: (total,) for point, total in warpgroups.add(self, inner, node, given).items()
                }
            elif node.fragments:
                self._multiply(inner, node, node.fragments, totals)
            else:
                self._accumulate(inner, node, totals, empty)
            if node.ring:
                rings.release(self.thread, node.ring, inner)
            return [*chain(*totals.values())]

        streamer = node.stream and self._streamer(frame, node.stream)

        def piped_step(inner: Frame, carried: Registers) -> Registers:
            with streamer.reading(inner) if streamer else nullcontext():
                return step(inner, carried)

        return by_point(self.walk(frame, node.chunks, [*chain(*start)], piped_step))

    def _streamer(self, frame: Frame, stream: nodes.Stream) -> Streamer:
        """One that follows the loop was primed before it."""
        if stream.steps and frame.parent:
            return Streamer(self, frame.parent, stream)
        if self.code.current.depth:
            self.thread.barrier()  # Others may still read what the last walk brought.
        streamer = Streamer(self, frame, stream)
        streamer.prime()
        return streamer

    def _accumulate(
        self, frame: Frame, node: nodes.Fold, totals: States, empty: tuple[Register, ...]
    ) -> None:
        for depth in self.space.live_points(node.reduced):
            for point, total in totals.items():
                values = tuple(self.element(frame, operand, point | depth) for operand in node.operands)
                if len(values) > len(total):
                    totals[point] = (elements.multiply_add(self.code, values[0], values[1], total[0]),)
                # A sum takes in its zero, which turns -0 into 0 as the source's does.
                elif total == empty and not node.reduce.reduction.linear:
                    totals[point] = values
                else:
                    totals[point] = self.combine(node.reduce, total, values)

    def _multiply(self, frame: Frame, node: nodes.Fold, fragments: Fragments, totals: States) -> None:
        code, atom, (a, b), row = self.code, fragments.atom, node.operands, fragments.row
        zero, instruction = code.constant(0, instructions.WORD), atom.spelled(a.dtype, b.dtype)
        # The first bits of the depth count the elements of a word, and the next a lane's words of one row.
        packed, covered = log2(32 // atom.operand.bits), log2(atom.depth // 4)
        within, across = spanned(fragments.depth[:packed]), spanned(fragments.depth[packed:covered])

        def word(operand: Distributed, point: int) -> Register:
            values = [self.element(frame, operand, point | offset) for offset in within]
            if atom.rounding:
                return instructions.scalar(code, atom.rounding, values, instructions.WORD)
            return elements.pack(code, values, operand.dtype)[0]

        corners, padding = spanned([fragments.column, row]), elements.constant(code, 0, atom.accumulator)

        def accumulator(point: int, at: int) -> Register:
            is_live = corners.index(corners[at]) == at and point | corners[at] in totals
            return totals[point | corners[at]][0] if is_live else padding

        origins = (point for point in totals if not point & corners[-1])
        tiles: States = {point: tuple(accumulator(point, at) for at in range(4)) for point in origins}
        for depth in self.space.live_points(node.reduced & ~(within[-1] | across[-1])):
            for point, sums in tiles.items():
                starts = [point | depth | offset for offset in across]
                left = [half for at in starts for half in (word(a, at), word(a, at | row) if row else zero)]
                right = [word(b, at) for at in starts]
                tiles[point] = instructions.multiply_matrices(code, instruction, left, right, sums)
        for point, sums in tiles.items():
            for corner, total in reversed(list(zip(corners, sums))):
                if point | corner in totals:
                    totals[point | corner] = (total,)
