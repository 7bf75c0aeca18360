"""From a kernel to its tile program.

Only here is it decided what is a contraction, a scan, a top-k or an accumulation, and what a loop changes.
"""

from dataclasses import replace
from functools import lru_cache

from symfuse import algebra
from symfuse.algebra import REDUCTIONS, Axis, Definition, DType, Term, index, indices, ordered, rebuild, walk
from symfuse.algebra.ranks import MOST_RANKS, ranking
from symfuse.algebra.scans import prefix
from symfuse.algebra.transform import fresh, substitute
from symfuse.errors import Unsupported
from symfuse.sgraph import ir
from symfuse.tile import nibbles
from symfuse.tile.grouping import grouped
from symfuse.tile.maxima import unscaled
from symfuse.tile.program import (
    Accumulation,
    Carry,
    Contract,
    Load,
    Loop,
    Rank,
    Recurrence,
    Reduce,
    Scan,
    Store,
    TileProgram,
)


def build(
    kernel: ir.Kernel, chunk: int | None = None, unscale: bool = False, group: bool = False
) -> TileProgram:
    """One program serves every choice of tile sizes.

    With `chunk`, each reduction over a longer whole axis is a loop of its own. With `unscale`, running maxima
    are kept as `symfuse.tile.maxima` says. With `group`, rows are grouped as `symfuse.tile.grouping` says.
    """
    return (_build_grouped if group else _build)(replace(kernel, schedule=None), chunk, unscale)


@lru_cache(maxsize=64)
def _build_grouped(kernel: ir.Kernel, chunk: int | None, unscale: bool) -> TileProgram:
    if not (found := grouped(kernel)):
        raise Unsupported("the kernel has no rows that can be grouped by the matrix that they look up")
    program = _build(found[0], chunk, unscale)
    views = nibbles.unpacked(found[0])[1]
    inputs = tuple(views.get(tensor, tensor) for tensor in kernel.inputs)
    return replace(program, scalars=kernel.scalars, inputs=inputs, grouping=found[1])


@lru_cache(maxsize=256)
def _build(kernel: ir.Kernel, chunk: int | None, unscale: bool) -> TileProgram:
    inputs, (kernel, views) = kernel.inputs, nibbles.unpacked(kernel)
    builder, source = _Builder(kernel, chunk), unscaled(kernel) if unscale else kernel
    loops = tuple(map(builder.loop, source.loops))
    stores = tuple(map(builder.store, source.stores))
    axes = kernel.split, ordered(builder.axes - builder.tiled), builder.held
    signature = kernel.scalars, tuple(views.get(tensor, tensor) for tensor in inputs), kernel.outputs
    return TileProgram(kernel.grid, loops, stores, builder.reductions, *axes, *signature)


def _unpadded(term: Term) -> Term:
    """Padding with zeros is what a load gives outside its tensor anyway."""
    match term:
        case Term("select", (outside, Term("const") as zero, padded)) if padded.op != "const":
            if (plain := _unpadded(algebra.select(~outside, padded, zero))) is padded:
                return plain
        case Term("select", (inside, padded, zero)) if zero is algebra.const(0, term.dtype):
            load = padded.args[0] if padded.op == "cast" else padded
            checks = Load.of(load).checks if load.op == "load" else ()
            # Wherever a test of the padding fails, so must one of the load's own.
            own = {test for subscript, extent in checks for test in (subscript >= 0, subscript < extent)}
            if all(_margin(test) in map(_margin, own) for test in _conjuncts(inside)):
                return padded
    return term


def _conjuncts(test: Term) -> list[Term]:
    return [part for side in test.args for part in _conjuncts(side)] if test.op == "and" else [test]


def _margin(test: Term) -> Term:
    """For a comparison of indices, what it requires not to be negative."""
    if test.op in ("lt", "le") and test.args[0].dtype is DType.INDEX:
        return test.args[1] - test.args[0] - (test.op == "lt")
    return test


class _Builder:
    def __init__(self, kernel: ir.Kernel, chunk: int | None) -> None:
        self.kernel, self.chunk = kernel, chunk
        states = [carry.state for loop in kernel.loops for carry in loop.carries]
        self.held = frozenset(axis for carried in states for axis in carried.free) - {*kernel.grid}
        for axis in self.held:
            if not isinstance(axis.extent, int) or (kernel.split and axis == kernel.split.axis):
                raise Unsupported(f"a loop carries all of the axis {axis}, which no block can hold")
        self.tiled = {*kernel.grid, *(loop.axis for loop in kernel.loops)}
        mentioned = (term.attr for term in walk(*kernel.terms) if isinstance(term.attr, Axis))
        stored = (axis for store in kernel.all_stores for axis in store.axes)
        self.taken = frozenset((*self.tiled, *mentioned, *stored))
        self.axes: set[Axis] = set()
        self.maps: dict[Term, Term] = {}
        self.reductions: dict[Term, Reduce] = {}

    def is_long(self, axis: Axis) -> bool:
        if self.chunk is None or axis in self.held:
            return False
        return not isinstance(axis.extent, int) or axis.extent > self.chunk

    def can_walk(self, bound: Axis, along: Axis) -> bool:
        """Whether a scan's element can be had at each index of `along`. Past its own axis, there is none."""
        return bound not in self.tiled | self.held and indices.below(index(along), bound.extent)

    def separated(self, root: Term, walked: Axis | None = None) -> Term:
        """A reduction over all of an axis that is also tiled gets another, so that each axis has one size."""
        done: dict[Term, Term] = {}
        heights: dict[Term, int] = {}
        for term in walk(root):
            heights[term] = max((heights[arg] for arg in term.args), default=0) + term.is_reduction
            done[term] = rebuild(term, (done[arg] for arg in term.args))
            if not term.is_reduction or (axis := term.attr) == walked:
                continue
            if self.is_long(axis):
                # Named by height, so that equal reductions stay equal and none hides an outer one.
                own = Axis(f"{axis.name}'{heights[term]}", axis.extent)
            elif axis in self.tiled - self.held:
                own = fresh(axis, self.taken)
            else:
                continue
            done[term] = algebra.reduce(term.op, own, substitute(done[term].args[0], {axis: own}))
        return done[root]

    def map(self, term: Term) -> Term:
        """The term with named tiles in place of its reductions."""
        if term not in self.maps:
            if term.is_reduction:
                node = self.reduction(term)
                self.maps[term], self.reductions[node.value] = node.value, node
            else:
                self.maps[term] = _unpadded(rebuild(term, map(self.map, term.args)))
                self.axes |= term.free
        return self.maps[term]

    def reduction(self, term: Term) -> Reduce:
        """Directly nested reductions of one kind are one node, unless that would spoil a contraction."""
        reduction, nest = REDUCTIONS[term.op], [term]
        while reduction.operator and (inner := nest[-1].args[0]).op == term.op:
            is_loop = self.is_long(inner.attr) and inner.attr not in self.tiled
            if is_loop or prefix(inner) or any(inner.attr == outer.attr for outer in nest):
                break
            nest.append(inner)
        kind, steps = Reduce, []
        match nest[-1].args[0]:
            case Term(op="mul", args=(left, right)) if reduction.linear:
                lacking = [at for at, level in enumerate(nest) if level.attr not in left.free & right.free]
                nest, kind = (nest[: lacking[-1] + 1], Reduce) if lacking else (nest, Contract)
            case _ if (scan := prefix(term)) and self.can_walk(term.attr, scan.along):
                own = (part for part in (scan.element, scan.decay) if part is not None)
                steps = [self.map(substitute(part, {term.attr: scan.along})) for part in own]
            case _ if reduction.ranks:
                if not ranking(term):
                    raise Unsupported(f"it asks for other ranks than the first {MOST_RANKS} or fewer")
                kind = Rank
        axes, body = tuple(level.attr for level in nest), self.map(nest[-1].args[0])
        self.axes.update(axes)
        terms = tuple(reduction.enter(body, index(axes[0])))
        empty = tuple(map(algebra.const, reduction.empty(body.dtype), (part.dtype for part in terms)))
        value = algebra.state(f"%{len(self.reductions)}", ordered(term.free), term.dtype)
        chunks = tuple(Loop(axis) for axis in axes if axis not in self.tiled | self.held)
        parts = value, reduction, axes, body, terms, empty, chunks
        if len(steps) == 2:
            return Recurrence(*parts, body.args[0].args[1].attr, *steps)
        return Scan(*parts, *steps) if steps else kind(*parts)

    def store(self, store: Definition, walked: Axis | None = None) -> Store:
        self.axes.update(store.axes)
        chunks = (Loop(axis) for axis in store.axes if axis not in (*self.kernel.grid, *self.held, walked))
        return Store(store.tensor, store.axes, self.map(self.separated(store.term)), tuple(chunks))

    def loop(self, loop: ir.Loop) -> Loop:
        updates = {carry.state: self.separated(carry.update, loop.axis) for carry in loop.carries}
        carries = []
        for carry in loop.carries:
            initial, update = self.map(self.separated(carry.initial)), self.map(updates[carry.state])
            carries.append(Carry(carry.state, initial, update, self.accumulation(loop, carry, updates)))
        stores = tuple(self.store(store, loop.axis) for store in loop.stores)
        varying = set(updates)
        for value, node in self.reductions.items():
            if loop.axis in (*node.axes, *value.free) or not varying.isdisjoint(walk(*node.terms)):
                varying.add(value)
        ends = [self.map(self.separated(end)) for end in loop.window or ()]
        part = split.part if (split := self.kernel.split) and split.axis == loop.axis else None
        window = (ends[0], ends[1]) if ends else None
        return Loop(loop.axis, tuple(carries), stores, window, part, frozenset(varying))

    def accumulation(self, loop: ir.Loop, carry: ir.Carry, updates: dict[Term, Term]) -> Accumulation | None:
        own, update, repair = carry.state, updates[carry.state], None
        if (folded := ir.tile_reduction(update, loop.axis)) is None:
            return None
        others = (other for state, other in updates.items() if state is not own)
        in_place = own not in set(walk(folded, *others)) and folded.free == own.free
        node, rest = self.reductions[self.map(folded)], update.args[update.args[0] is folded]
        match rest:
            case Term(op="mul", args=(a, b)) if node.reduction.linear and own in (a, b):
                factor = b if a is own else a
                repair = None if own in set(walk(factor)) else self.map(factor)
        # Every worker starts from the initial value, so the total counts it many times.
        repeatable = node.reduction.idempotent or carry.initial is node.empty[0]
        deferrable = in_place and repeatable and (rest is own or repair is not None)
        return Accumulation(node, self.map(rest), in_place, deferrable, repair)
