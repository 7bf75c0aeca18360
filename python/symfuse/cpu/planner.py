"""Turns a tile program into a plan: the steps of its loops, stores and reductions."""

from collections.abc import Sequence
from functools import lru_cache, partial

from symfuse.algebra import (
    Axis,
    DType,
    Term,
    cast,
    const,
    identity,
    index,
    ordered,
    walk,
)
from symfuse.cpu import dots
from symfuse.cpu.access import cost, is_large, length
from symfuse.cpu.joints import Joint
from symfuse.cpu.operands import Operands
from symfuse.cpu.orientation import SHORT_AXIS
from symfuse.cpu.plan import Best, Buffer, Fold, Running, Strategy, Sweep, VectorPlan
from symfuse.cpu.scopes import WORTH_KEEPING
from symfuse.errors import Unsupported
from symfuse.tile.program import (
    Loop,
    Rank,
    Recurrence,
    Reduce,
    Scan,
    Store,
    TileProgram,
    leaves,
)


@lru_cache(maxsize=256)
def plan(program: TileProgram, strategy: Strategy) -> VectorPlan:
    planner = _Planner(program, strategy)
    for loop in program.loops:
        planner.loop(loop)
    planner.note_sharing([store.term for store in program.stores])
    planner.stores(program.stores)
    rows = program.grouping.rows if program.grouping else None
    listed = None if rows is None else planner.allocate(index(rows), Buffer((rows,)))
    return VectorPlan(tuple(planner.scopes[0].steps), planner.buffers, planner.chunks, listed)


def _stepwise(node: Scan | Recurrence) -> tuple[Term, ...]:
    return (node.running, node.decay) if isinstance(node, Recurrence) else (node.running,)


class _Planner(Operands):
    def loop(self, loop: Loop) -> None:
        for carry in loop.carries:
            lane = self.orientation.lane(carry.state)
            self.buffers[carry.state] = Buffer(self.laid_out(carry.state.free, lane))
            self.fill(carry.state, carry.initial)
        self.note_sharing([*(carry.update for carry in loop.carries), *(store.term for store in loop.stores)])
        with self.repeating([loop]):
            self.stores(loop.stores)
            deferred = []
            for carry in loop.carries:
                if (found := carry.accumulation) and found.in_place and self.suits(carry.state, found.reduce):
                    self.fold(found.reduce, [carry.state], [found.rest])
                else:
                    # The other updates must still see the old value.
                    new = self.keep(carry.update, self.buffers[carry.state].lane, copy=True)
                    deferred.append((carry.state, new))
            for target, new in deferred:
                self.fill(target, new)

    def suits(self, target: Term, node: Reduce) -> bool:
        return self.buffers[target].lane == self.orientation.form(node).column

    def stores(self, stores: Sequence[Store]) -> None:
        groups: dict[tuple[Axis, ...], list[Store]] = {}
        for store in stores:
            groups.setdefault(store.axes, []).append(store)
        for axes, group in groups.items():
            lane = next((axis for axis in reversed(axes) if length(axis) > 1), None)
            if lane is not None and length(lane) < SHORT_AXIS and not self.program.grouping:
                lane = next((axis for axis in reversed(axes) if length(axis) >= 4 * SHORT_AXIS), lane)
            order = tuple(sorted(axes, key=lambda axis: axis == lane))
            with self.repeating(self.walked(group[0].chunks)):
                step = self.sweep(order, [(store, store.term) for store in group])
                self.scopes[-1].steps.append(step)

    def compute(self, node: Reduce, leaf: Term, lane: Axis | None) -> None:
        term, panels = node.value, self.buffers[leaf].panels
        if isinstance(node, Rank):
            self.fill(leaf, self.best(node))
        elif isinstance(node, Recurrence) and self.walker(node) and lane != self.orientation.lane(term):
            self.fill(leaf, self.keep(term, None))
        elif isinstance(node, Scan | Recurrence) and not panels and (depth := self.walker(node)):
            self.scan(node, leaf, depth)
        elif not panels and self.suits(leaf, node):
            self.reduce(node, leaf)
        elif isinstance(node, Scan | Recurrence) and not self.walker(node):
            self.fill(leaf, self.keep(term, self.orientation.form(node).column))
        else:
            self.fill(leaf, term, kept=term)

    def reduce(self, node: Reduce, result: Term) -> None:
        targets = [result, *(self.allocate(part, self.buffers[result]) for part in node.terms[1:])]
        loops = self.walked(node.chunks)
        for target, start in zip(targets, node.empty) if loops else ():
            self.fill(target, start)
        with self.repeating(loops):
            self.fold(node, targets, targets if loops else node.empty)

    def fold(self, node: Reduce, targets: Sequence[Term], initials: Sequence[Term]) -> None:
        form, kept = self.orientation.form(node), node.value.free
        panel, order = None, self.laid_out(kept, form.column)
        packing = dots.packing(node, form, self.strategy.atoms)
        form, atom = (packing.form, packing.atom) if packing else (form, None)
        if form.factors is None:
            terms = tuple(self.in_line(term, kept.union(form.depths), form.lane) for term in node.terms)
            streamed = max(terms, key=lambda term: len(leaves(term)))
        else:
            prepare = partial(self.word_operands, packing.words) if packing else self.operands
            wide, other, panel = prepare(form, *form.factors)
            is_first = atom and atom.operands[0] is not form.factors[1].dtype
            terms = (Term("mul", (wide, other) if is_first else (other, wide), node.value.dtype),)
            # The operand that comes from memory is read once, so its axes are the outer loops.
            streamed = wide if wide.op != "state" or form.lane in form.depths else other
            tiled = (form.row, form.column)
            order = tuple(sorted(order, key=lambda axis: (axis not in streamed.free, axis in tiled)))
            streamed = panel.writes[0][1] if panel else streamed
        if [*initials] != [*targets]:
            initials = [self.in_line(initial, kept, form.column or form.lane) for initial in initials]
        earlier = {load for step in self.scopes[-1].steps if isinstance(step, Fold) for load in step.streams}
        large = (leaf for leaf in leaves(streamed) if leaf.free == streamed.free and is_large(leaf))
        streams = tuple(load for load in large if load not in earlier)
        shape = order, form.depths, form.lane, form.row, form.column
        step = Fold(node, (*targets,), (*initials,), terms, *shape, panel, streams, atom)
        self.scopes[-1].steps.append(step)

    def walker(self, node: Scan | Recurrence) -> int:
        """How many scopes lie around the walk along a scan's axis; 0 if the block does not walk all of it."""
        loop = self.scopes[-1].loop
        if loop and loop.axis == node.along and not (loop.window or loop.part):
            is_steady = not any(carry.state in walk(*_stepwise(node)) for carry in loop.carries)
            return (len(self.scopes) - 1) * is_steady
        return len(self.scopes) * self.is_whole(node.along)

    def scan(self, node: Scan | Recurrence, result: Term, depth: int) -> None:
        """A running sum or product of f32 is kept in f64, since no pairwise order holds its error down."""
        axes, dtype = self.buffers[result].axes, result.dtype
        dtype = (
            DType.F64
            if dtype is DType.F32 and isinstance(node, Scan) and not node.reduction.selects
            else dtype
        )
        everything, self.scopes = self.scopes, self.scopes[:depth]
        start = identity(node.reduction.name, dtype)
        totals = self.allocate(start, Buffer(tuple(axis for axis in axes if axis != node.along)))
        self.fill(totals, start)
        self.scopes = everything
        terms = [self.in_line(term, frozenset(axes), axes[-1]) for term in _stepwise(node)]
        if axes[-1] == node.along and isinstance(node, Scan) and cost(*terms) >= 2 * WORTH_KEEPING:
            # One long chain of steps would leave the core nothing to overlap.
            self.fill(result, terms[0], kept=terms[0])
            terms = [result]
        writes = tuple((result, term) for term in terms)
        self.scopes[-1].steps.append(Running(axes, writes, node=node, totals=totals))

    def best(self, node: Rank) -> Term:
        """The node's value, from the buffers that a top-k's values and positions share."""
        (axis,), (element, slot, descending) = node.axes, node.order
        if slot is not None and not self.is_whole(slot):
            raise Unsupported("a block must keep all the ranks of a top-k")
        if not (kept := self.copies(node.element)):
            is_short = isinstance(axis.extent, int) and axis.extent < 1 << 31
            starts = node.empty[-1], const(-1, DType.I32 if is_short else DType.I64)
            rows = self.laid_out(element.free - {axis}, None)
            buffer = Buffer((*rows, slot or Joint.of(())))
            kept = [self.allocate(start, buffer, ordered(node.value.free)) for start in starts]
            self.scopes[-1].steps.append(Sweep(buffer.axes, tuple(zip(kept, starts))))
            self.scopes[-1].kept[node.element] = kept
            with self.repeating(self.walked(node.chunks)):
                writes = ((kept[0], self.in_line(element, element.free | {axis}, axis)),)
                step = Best((*rows, axis), writes, kept=(kept[0], kept[1]), slot=slot, descending=descending)
                self.scopes[-1].steps.append(step)
        return cast(kept[node.value.dtype is DType.INDEX], node.value.dtype)
