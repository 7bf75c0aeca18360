"""The nodes of a tile program.

A block takes one tile of each grid axis, runs its loops, and stores. Between the nodes stand *maps*: terms
that work element by element on loads and on *named tiles*. A named tile is a `state` term, and is the value
of a `Reduce` or of a `Carry`. So no term here holds a reduction.

The sizes of the tiles are parameters: what depends on them takes `Sizes`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from symfuse.algebra import (
    Axis,
    Definition,
    Size,
    Tensor,
    Term,
    apply,
    index,
    indices,
    ranks,
    reduce,
    substitute,
    walk,
)
from symfuse.algebra.reductions import Reduction
from symfuse.sgraph.ir import Split

Sizes = Mapping[Axis, int]


@dataclass(frozen=True)
class Load:
    """A tile of a tensor. `checks` pairs each subscript that may leave the tensor with its limit."""

    term: Term
    address: Term
    checks: tuple[tuple[Term, Size], ...]

    @staticmethod
    @lru_cache(maxsize=1 << 14)
    def of(term: Term) -> Load:
        checks = (pair for pair in zip(term.args, term.attr.shape) if not indices.below(*pair))
        return Load(term, indices.address(term), tuple(checks))

    @property
    def is_indirect(self) -> bool:
        """Whether it reads through an index that is itself data."""
        return bool(leaves(*self.term.args))


@dataclass(frozen=True, eq=False)
class Reduce:
    """Names the fold of the map `element` along `axes`. `terms` are the parts of an element's state.

    It covers all of each axis of `chunks`, a piece at a time. Of the axis of the loop that it stands in, it
    covers only the current tile. `empty` is its state before the first element.
    """

    value: Term
    reduction: Reduction
    axes: tuple[Axis, ...]
    element: Term
    terms: tuple[Term, ...]
    empty: tuple[Term, ...]
    chunks: tuple[Loop, ...]


class Contract(Reduce):
    """A sum of the product of two factors, both of which move along all its axes."""

    @property
    def factors(self) -> tuple[Term, ...]:
        return self.terms[0].args


@dataclass(frozen=True, eq=False)
class Scan(Reduce):
    """At each index of `along`, the fold of `unmasked` up to that index. Its element masks the later ones.

    Whoever walks all of `along` in order needs only `running`, which is `unmasked` at that very index.
    """

    running: Term

    @property
    def along(self) -> Axis:
        return self.terms[0].args[0].args[1].attr

    @property
    def unmasked(self) -> Term:
        return self.terms[0].args[1]


@dataclass(frozen=True, eq=False)
class Recurrence(Reduce):
    """At each index of `along`, its value at the one before times `decay`, plus `running`."""

    along: Axis
    running: Term
    decay: Term


class Rank(Reduce):
    """The best few of `ranked` along its axis, or their positions, in order along `slot`."""

    @property
    def ranked(self) -> Term:
        return self.element.args[0]

    @property
    def order(self) -> ranks.Ranking:
        found = ranks.ranking(reduce(self.reduction.name, self.axes[0], self.element))
        assert found is not None
        return found


@dataclass(frozen=True)
class Store(Definition):
    """Writes a map to a tensor, going through the axes of `chunks` a piece at a time."""

    chunks: tuple[Loop, ...] = ()


@dataclass(frozen=True)
class Accumulation:
    """An update that combines `rest` with a reduction over the step's tile.

    It can be done `in_place` if nothing else in the step reads the state. If it is also `deferrable`,
    `rest` is the state times any `repair`, and workers may keep partial states until the loop ends.
    """

    reduce: Reduce
    rest: Term
    in_place: bool
    deferrable: bool
    repair: Term | None


@dataclass(frozen=True)
class Carry:
    """Names a tile that a loop keeps from step to step. All the updates of a step see the old states."""

    state: Term
    initial: Term
    update: Term
    accumulation: Accumulation | None


@dataclass(frozen=True, eq=False)
class Loop:
    """A walk along an axis, a tile at a time. A loop over the chunks of a reduction or a store has only that.

    Blocks that differ in the grid axis `part` share the tiles out, in runs. Indices outside the `window`
    change no state. `varying` are the named tiles that change from one step to the next.
    """

    axis: Axis
    carries: tuple[Carry, ...] = ()
    stores: tuple[Store, ...] = ()
    window: tuple[Term, Term] | None = None
    part: Axis | None = None
    varying: frozenset[Term] = frozenset()
    _changes: dict[Term, bool] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def deferrable(self) -> frozenset[Reduce]:
        accumulations = filter(None, (carry.accumulation for carry in self.carries))
        return frozenset(found.reduce for found in accumulations if found.deferrable)

    @cached_property
    def looked_up_along(self) -> list[list[Axis]]:
        """For each end of the window that is data: the axes that need tiles of one for it to be of use."""
        axes = ([axis for axis in end.free if indices.stride(end, axis) is None] for end in self.window or ())
        return list(filter(None, axes))

    def changes(self, term: Term) -> bool:
        """Whether a map must be computed in each step. Any other is hoisted."""
        if term not in self._changes:
            directly = self.axis in term.free or term in self.varying
            self._changes[term] = directly or any(map(self.changes, term.args))
        return self._changes[term]

    def run_length(self, sizes: Sizes) -> Term:
        """The steps that a block takes if no window shortens them and its run is not the last."""
        return _ceiling(tile_count(self.axis, sizes), self.part.extent if self.part else 1)

    def steps(self, sizes: Sizes) -> tuple[Term, Term]:
        """The numbers first <= n < stop of a block's tiles. A grid axis stands for its first index there."""
        size, first, stop = sizes[self.axis], index(0), tile_count(self.axis, sizes)
        if self.part:
            first = self.part * self.run_length(sizes)
            stop = apply("minimum", first + self.run_length(sizes), stop)
        if self.window and (end := extreme(self.window[1], sizes, highest=True)) is not None:
            stop = apply("minimum", stop, _ceiling(apply("maximum", end, 0), size))
        if self.window and (start := extreme(self.window[0], sizes, highest=False)) is not None:
            # Held below `stop`, it fits the 32 bits in which a GPU counts steps.
            first = apply("maximum", first, apply("minimum", apply("maximum", start, 0) // size, stop))
        return first, stop


@dataclass(frozen=True)
class Grouping:
    """A block's tile of `rows` is no run of indices, but some of those whose `key` is the scalar `number`.

    There is a block for each of `count` groups, which goes through all its rows.
    """

    rows: Axis
    key: Term
    count: int
    number: Term


@dataclass(frozen=True, eq=False)
class TileProgram:
    """Its executable takes the `scalars`, then the `inputs`, then the `outputs`.

    `whole` are the axes that are neither in the grid nor a loop's. A block keeps all of a `held` axis at
    once, because a carried state has it.
    """

    grid: tuple[Axis, ...]
    loops: tuple[Loop, ...]
    stores: tuple[Store, ...]
    reductions: Mapping[Term, Reduce]
    split: Split | None
    whole: tuple[Axis, ...]
    held: frozenset[Axis]
    scalars: tuple[Term, ...]
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    grouping: Grouping | None = None

    @cached_property
    def tiled(self) -> tuple[Axis, ...]:
        """The axes whose tiles a schedule names."""
        return tuple(dict.fromkeys([*self.grid, *(loop.axis for loop in self.loops)]))

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """All that it computes, operands before their users."""
        carries = [carry for loop in self.loops for carry in loop.carries]
        stores = [*(store for loop in self.loops for store in loop.stores), *self.stores]
        return self.subterms(
            *(term for carry in carries for term in (carry.initial, carry.update)),
            *(end for loop in self.loops for end in loop.window or ()),
            *(store.term for store in stores),
        )

    @cached_property
    def contractions(self) -> tuple[Contract, ...]:
        return tuple(node for node in self.reductions.values() if isinstance(node, Contract))

    @cached_property
    def growth(self) -> Mapping[Axis, int]:
        """How much wider windows get with each index, along the grid axes where they change."""
        widths = [loop.window[1] - loop.window[0] for loop in self.loops if loop.window]
        strides = ((axis, indices.stride(width, axis)) for width in widths for axis in self.grid)
        return {axis: stride for axis, stride in strides if isinstance(stride, int) and stride}

    def operands(self, term: Term) -> tuple[Term, ...]:
        return self.reductions[term].terms if term in self.reductions else term.args

    def subterms(self, *roots: Term) -> tuple[Term, ...]:
        """As `walk`, but also through the reductions that the maps name."""
        found: dict[Term, None] = {}

        def visit(terms: Sequence[Term]) -> None:
            for term in walk(*terms):
                if term not in found and term in self.reductions:
                    visit(self.reductions[term].terms)
                found[term] = None

        visit(roots)
        return tuple(found)


def home(loops: Sequence[Loop], term: Term) -> int:
    """How many of these nested loops, outermost first, must be around the place where a map is computed."""
    return max((depth for depth, loop in enumerate(loops, 1) if loop.changes(term)), default=0)


def covers(sizes: Sizes, axis: Axis) -> bool:
    """Whether one tile holds all of the axis, so that chunks of it make no loop."""
    return isinstance(axis.extent, int) and axis.extent <= sizes[axis]


def tile_count(axis: Axis, sizes: Sizes) -> Term:
    return _ceiling(apply("maximum", index(axis.extent), 0), sizes[axis])


def _ceiling(dividend: Term, divisor: Size) -> Term:
    return (dividend + (divisor - 1)) // divisor


def extreme(position: Term, sizes: Sizes, highest: bool) -> Term | None:
    """An index at the corner of a block where it is farthest out, if it is affine in the block's axes."""
    corner = {}
    for axis in position.free:
        stride = indices.stride(position, axis) if sizes[axis] > 1 else 0
        if not isinstance(stride, int):
            return None
        corner[axis] = axis + (sizes[axis] - 1) * ((stride > 0) == highest)
    return substitute(position, corner)


def is_leaf(term: Term) -> bool:
    return term.op in ("load", "state")


def surface(*roots: Term) -> Iterator[Term]:
    """The distinct subterms of maps, users first, down to their loads and named tiles."""
    seen: set[Term] = set()
    stack = list(reversed(roots))
    while stack:
        if (term := stack.pop()) not in seen:
            seen.add(term)
            yield term
            stack += () if is_leaf(term) else reversed(term.args)


@lru_cache(maxsize=1 << 14)
def leaves(*roots: Term) -> tuple[Term, ...]:
    return tuple(filter(is_leaf, surface(*roots)))


def is_ready(term: Term) -> bool:
    """Whether it waits for no named tile, not even in a subscript, and so can be computed ahead of time."""
    return all(part.op != "state" for part in walk(term))
