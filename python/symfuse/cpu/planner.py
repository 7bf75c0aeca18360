"""Turns a tile program into a plan: decides what is kept in scratch, and in which layout."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from dataclasses import replace as changed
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
    rebuild,
    replace,
    sliding,
    state,
    walk,
)
from symfuse.cpu import dots, joints
from symfuse.cpu.access import cost, full_size_cost, is_large, length, longest, needs_gather, volume
from symfuse.cpu.joints import Joint
from symfuse.cpu.orientation import SHORT_AXIS, Form, Orientation
from symfuse.cpu.plan import Best, Buffer, Fold, Repeat, Running, Step, Strategy, Sweep, VectorPlan, Words
from symfuse.errors import Unsupported
from symfuse.tile.program import (
    Load,
    Loop,
    Rank,
    Recurrence,
    Reduce,
    Scan,
    Store,
    TileProgram,
    covers,
    home,
    is_leaf,
    leaves,
)

# Arithmetic, in fused multiply-adds, above which a trip through scratch is cheaper than doing it again.
_WORTH_KEEPING = 6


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


@dataclass
class _Scope:
    """The block, or one step of a loop. `kept` has the buffers that hold each term's tile."""

    loop: Loop | None = None
    steps: list[Step] = field(default_factory=list)
    kept: dict[Term, list[Term]] = field(default_factory=dict)


class _Planner:
    def __init__(self, program: TileProgram, strategy: Strategy) -> None:
        self.program, self.strategy, self.grid = program, strategy, program.grid
        self.orientation = Orientation(strategy.lanes, program)
        self.chunks = {
            axis: max(1, min(axis.extent, strategy.chunk)) if isinstance(axis.extent, int) else strategy.chunk
            for axis in program.whole
        } | {axis: max(1, length(axis)) for axis in program.held}
        self.scopes = [_Scope()]
        self.buffers: dict[Term, Buffer] = {}
        # The scope that fills each buffer, out of which nothing that reads it can be hoisted.
        self.depths: dict[Term, int] = {}
        self.shared: set[Term] = set()
        self.numbers = itertools.count()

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

    def note_sharing(self, roots: list[Term]) -> None:
        """Find the costly subterms that several steps need."""
        users: dict[Term, set[Term | None]] = {root: {None} for root in roots}
        self.shared = set()
        for term in reversed(self.program.subterms(*roots)):
            if len(users.setdefault(term, set())) > 1 and full_size_cost(term) >= _WORTH_KEEPING:
                self.shared.add(term)
            own_step = term in self.program.reductions or term in self.shared
            for operand in self.program.operands(term):
                users.setdefault(operand, set()).update({term} if own_step else users[term])

    def walked(self, chunks: Sequence[Loop]) -> list[Loop]:
        return [loop for loop in chunks if loop.axis not in self.chunks or not covers(self.chunks, loop.axis)]

    @contextmanager
    def repeating(self, loops: Sequence[Loop]) -> Iterator[None]:
        self.scopes += map(_Scope, loops)
        yield
        for loop in reversed(loops):
            steps = tuple(self.scopes.pop().steps)
            self.scopes[-1].steps.append(Repeat(loop, steps))

    def home(self, term: Term) -> int:
        """The outermost scope in which a term can be computed."""
        loops = [scope.loop for scope in self.scopes if scope.loop]
        return max(home(loops, term), *(self.depths.get(part, 0) for part in walk(term)))

    def laid_out(self, axes: frozenset[Axis], lane: Axis | None) -> tuple[Axis, ...]:
        inward = [*(axis for axis in self.grid if axis in axes), *ordered(axes - set(self.grid))]
        return tuple(sorted(inward, key=lambda axis: axis == lane))

    def allocate(self, term: Term, buffer: Buffer, axes: Sequence[Axis] | None = None) -> Term:
        """`axes` are those along which it is read, if they are not its own."""
        leaf = state(f"'{next(self.numbers)}", buffer.axes if axes is None else axes, term.dtype)
        self.buffers[leaf], self.depths[leaf] = buffer, len(self.scopes) - 1
        return leaf

    def copies(self, term: Term) -> list[Term]:
        return [leaf for scope in self.scopes for leaf in scope.kept.get(term, ())]

    def keep(self, term: Term, lane: Axis | None, panels: bool = False, copy: bool = False) -> Term:
        """A buffer with the term's tile, contiguous along `lane` if the term has it."""
        wanted = lane if lane in term.free else None
        lane = wanted or self.orientation.lane(term) or longest(term.free)
        for leaf in self.copies(term) + ([term] if term in self.buffers and not copy else []):
            if self.buffers[leaf].step(lane) and (panels or not self.buffers[leaf].panels):
                return leaf
        everything, self.scopes = self.scopes, self.scopes[: self.home(term) + 1]
        node = self.program.reductions.get(term)
        if not copy and (found := joints.halo(term) or joints.run(term, wanted, self.is_whole)):
            leaf = self.keep_joined(term, *found, wanted, panels)
        else:
            leaf = self.allocate(term, Buffer(self.laid_out(term.free, lane), panels))
            if isinstance(node, Rank):
                self.fill(leaf, self.best(node))
            elif isinstance(node, Recurrence) and self.walker(node) and lane != self.orientation.lane(term):
                self.fill(leaf, self.keep(term, None))
            elif isinstance(node, Scan | Recurrence) and not panels and (depth := self.walker(node)):
                self.scan(node, leaf, depth)
            elif node and not panels and self.suits(leaf, node):
                self.reduce(node, leaf)
            elif isinstance(node, Scan | Recurrence) and not self.walker(node):
                self.fill(leaf, self.keep(term, self.orientation.form(node).column))
            else:
                self.fill(leaf, term, kept=term)
        self.scopes[-1].kept.setdefault(term, []).append(leaf)
        self.scopes = everything
        return leaf

    def is_whole(self, axis: Axis) -> bool:
        return axis in self.chunks and covers(self.chunks, axis)

    def keep_joined(
        self, term: Term, joined: Term, own: list[Joint], lane: Axis | None, panels: bool
    ) -> Term:
        """A buffer that is filled along joint axes, and read along the term's own."""
        within = next((joint for joint in own if lane in dict(joint.parts)), None)
        lane = within or lane or self.orientation.lane(joined)
        buffer = Buffer(self.laid_out(joined.free, lane), panels and not within, overread=lane in own)
        leaf = self.allocate(term, buffer, ordered(term.free))
        step = self.sweep(buffer.axes, [(leaf, joined)], kept=joined)
        self.scopes[-1].steps.append(step)
        return leaf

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
        if axes[-1] == node.along and isinstance(node, Scan) and cost(*terms) >= 2 * _WORTH_KEEPING:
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

    def fill(self, target: Term, term: Term, kept: Term | None = None) -> None:
        step = self.sweep(self.buffers[target].axes, [(target, term)], kept)
        self.scopes[-1].steps.append(step)

    def reduce(self, node: Reduce, result: Term) -> None:
        targets = [result, *(self.allocate(part, self.buffers[result]) for part in node.terms[1:])]
        loops = self.walked(node.chunks)
        for target, start in zip(targets, node.empty) if loops else ():
            self.fill(target, start)
        with self.repeating(loops):
            self.fold(node, targets, targets if loops else node.empty)

    def sweep(
        self, axes: tuple[Axis, ...], writes: Sequence[tuple[Term | Store, Term]], kept: Term | None = None
    ) -> Sweep:
        lane = axes[-1] if axes else None
        terms = [self.staged(term, frozenset(axes), lane, kept) for _, term in writes]
        done = tuple((target, term) for (target, _), term in zip(writes, terms))
        crossings = [(part, axis) for term in terms for part, axis in self.crossings(term, lane)]
        if not crossings:
            return Sweep(axes, done)
        across = max(crossings, key=lambda crossing: volume(crossing[0].free))[1]
        crossed = dict.fromkeys(part for part, axis in crossings if axis == across)
        return Sweep(axes, done, across, tuple(crossed))

    def staged(self, root: Term, axes: frozenset[Axis], lane: Axis | None, kept: Term | None = None) -> Term:
        """The term with buffers in place of its reductions, and of what a loop over `axes` would repeat."""
        done: dict[Term, Term] = {}

        def visit(term: Term) -> Term:
            if term not in done:
                plain = [leaf for leaf in self.copies(term) if not self.buffers[leaf].panels]
                if plain:
                    done[term] = max(plain, key=lambda leaf: self.buffers[leaf].step(lane) > 0)
                elif term in self.program.reductions:
                    done[term] = self.keep(term, None)
                elif term.op == "state":
                    done[term] = term
                elif term is not kept and term.dtype is DType.F32 and self.is_repeated(term, axes, lane):
                    done[term] = self.keep(term, lane if term.free != axes else None)
                else:
                    done[term] = rebuild(term, map(visit, term.args))
            return done[term]

        return visit(root)

    def is_repeated(self, term: Term, axes: frozenset[Axis], lane: Axis | None) -> bool:
        if is_leaf(term) or cost(term) < (_WORTH_KEEPING if lane in term.free else 2):
            return False
        # No loop has a joint for its axis, so `home` cannot tell where such a term belongs.
        if any(isinstance(axis, Joint) for axis in term.free):
            return False
        return term in self.shared or volume(axes - term.free) > 1 or self.home(term) < len(self.scopes) - 1

    def direction(self, leaf: Term, lane: Axis) -> Axis | None:
        """The axis along which a leaf can be read as a vector: `lane` if possible."""
        if leaf.op == "state":
            buffer = self.buffers[leaf]
            return (
                lane if buffer.step(lane) else longest(axis for axis in leaf.free if buffer.step(axis) == 1)
            )
        return self.orientation.lane(leaf) if needs_gather(leaf, lane) else lane

    def crossings(self, root: Term, lane: Axis | None) -> list[tuple[Term, Axis]]:
        """The largest subterms that move with `lane` but lie along one other axis, each with that axis."""
        found, seen, stack = [], set(), [root]
        while stack and lane is not None:
            if (term := stack.pop()) in seen or lane not in term.free:
                continue
            seen.add(term)
            directions = {self.direction(leaf, lane) for leaf in leaves(term) if lane in leaf.free}
            axis = directions.pop() if len(directions) == 1 else None
            if axis is not None and axis != lane and length(axis) >= SHORT_AXIS and term.dtype.bits <= 32:
                found.append((term, axis))
            elif not is_leaf(term):
                stack += term.args
        return found

    def in_line(self, term: Term, axes: frozenset[Axis], lane: Axis) -> Term:
        """A term for a fold's inner loop, which has no room to transpose anything."""
        term = self.staged(
            replace(term, {part: self.keep(part, lane) for part in self.halos(term, lane)}), axes, lane
        )
        term = replace(term, {part: self.keep(part, lane) for part, _ in self.crossings(term, lane)})
        strided = (leaf for leaf in leaves(term) if leaf.op == "load" and needs_gather(leaf, lane))
        return replace(
            term, {leaf: self.keep(leaf, lane) for leaf in strided if volume(axes - leaf.free) > 1}
        )

    def halos(self, term: Term, lane: Axis) -> list[Term]:
        """The largest parts of a term that slide, unless a tensor has them ready to be read."""
        if not sliding.windows(term):
            return []
        if term.dtype.bits > 32 or not joints.halo(term):
            return [] if is_leaf(term) else [part for arg in term.args for part in self.halos(arg, lane)]
        return (
            [] if term.op == "load" and not Load.of(term).checks and not needs_gather(term, lane) else [term]
        )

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

    def operands(self, form: Form, wide: Term, other: Term) -> tuple[Term, Term, Sweep | None]:
        """A contraction's operands as its inner loop reads them, and what prepares each panel of rows."""
        horizontal, reused = form.lane in form.depths, form.row is not None
        if reused and not horizontal and self.strategy.pack and wide not in self.program.reductions:
            wide = self.keep(wide, form.lane, panels=wide not in self.shared)
        elif reused and cost(wide) >= 2 * _WORTH_KEEPING:
            wide = self.keep(wide, form.lane)
        else:
            wide = self.in_line(wide, wide.free, form.lane)
        if horizontal:
            return wide, self.keep(other, form.lane), None
        if other.op == "load" and not Load.of(other).checks:
            return wide, other, None
        fresh = self.home(other) == len(self.scopes) - 1 and not (self.copies(other) or other in self.shared)
        lane = self.orientation.lane(other)
        fresh = fresh and not is_leaf(other) and not sliding.windows(other)
        if fresh and reused and wide.op == "state" and lane in form.depths:
            leaf = self.allocate(other, Buffer(self.laid_out(other.free, lane), narrow=form.row))
            panel = self.sweep(self.buffers[leaf].axes, [(leaf, other)], kept=other)
            # A transpose takes a whole square, and a panel has fewer rows than that.
            if panel.across is None:
                return wide, leaf, panel
            del self.buffers[leaf]
        return wide, self.keep(other, None), None

    def word_operands(
        self, words: Words, form: Form, wide: Term, other: Term
    ) -> tuple[Term, Term, Sweep | None]:
        """As `operands`, for an atom."""
        horizontal, reused = form.lane in form.depths, form.row is not None
        if reused and ((self.strategy.pack and not horizontal) or cost(wide) >= 2 * _WORTH_KEEPING):
            vectors = self.keep_words(wide, words, form.lane, panels=not horizontal)
        elif sliding.windows(wide) or self.crossings(self.staged(wide, wide.free, form.lane), form.lane):
            vectors = self.keep_words(wide, words, form.lane)
        else:
            vectors = self.packed(wide, words, form.lane)
        if horizontal:
            return vectors, self.keep_words(other, words, form.lane), None
        if dots.lies_in_words(other, words):
            return vectors, dots.packed(other, words), None
        lane = self.orientation.lane(other) or words.axis
        fresh = self.home(other) == len(self.scopes) - 1 and not self.copies(dots.packed(other, words))
        fresh = fresh and not sliding.windows(other) and not joints.run(other, None, self.is_whole)
        if fresh and reused and vectors.op == "state" and lane == words.axis and self.is_sole_factor(other):
            leaf = self.allocate(
                dots.packed(other, words), Buffer(self.laid_out(other.free, lane), False, form.row, words)
            )
            return vectors, leaf, Sweep(self.buffers[leaf].axes, ((leaf, self.packed(other, words, lane)),))
        return vectors, self.keep_words(other, words, lane), None

    def is_sole_factor(self, factor: Term) -> bool:
        """Whether only one contraction reads what the factor does."""
        read = set(leaves(factor))
        return sum(read <= set(leaves(*node.factors)) for node in self.program.contractions) < 2

    def packed(self, factor: Term, words: Words, lane: Axis) -> Term:
        factor = self.in_line(factor, factor.free, lane)
        for leaf in leaves(factor):
            if leaf in self.buffers:
                self.buffers[leaf] = changed(self.buffers[leaf], overread=True)
        return dots.packed(factor, words)

    def keep_words(self, factor: Term, words: Words, lane: Axis, panels: bool = False) -> Term:
        """As `keep`. The words are made along the factor's own rows, and then transposed if they must be."""
        term = dots.packed(factor, words)
        for leaf in self.copies(term):
            if self.buffers[leaf].step(lane) and (panels or not self.buffers[leaf].panels):
                return leaf
        everything, self.scopes = self.scopes, self.scopes[: self.home(factor) + 1]
        axes = ordered(factor.free)
        if (found := joints.halo(factor)) and words.axis in found[0].free:
            factor, within = found[0], [joint for joint in found[1] if lane in dict(joint.parts)]
            lane, panels = (within[0], False) if within else (lane, panels)
        elif joints.run(factor, lane, self.is_whole):
            factor = self.keep(factor, lane)
        own = lane if factor in self.buffers else self.orientation.lane(factor)
        along = own if own is not None and length(own) >= SHORT_AXIS else lane
        made = self.packed(factor, words, along)
        leaf = self.allocate(
            term,
            Buffer(self.laid_out(factor.free, lane), panels, words=words, overread=isinstance(lane, Joint)),
            axes,
        )
        crossing = () if along == lane else (along, (made,))
        self.scopes[-1].steps.append(Sweep(self.buffers[leaf].axes, ((leaf, made),), *crossing))
        self.scopes[-1].kept.setdefault(term, []).append(leaf)
        self.scopes = everything
        return leaf
