"""A time loop over stencils, a tile of the arrays and several steps at a time.

The arrays are cut along one dimension. First each tile runs some steps, and narrows at both edges by the
reach of the stencils, so that it needs nothing of its neighbours. Then tiles that widen from the cuts fill
the gaps.

A tile stays in the cache for all its steps, and the cores meet twice for them, not at every nest. Each
element is computed once, from the same operands as in the source.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import accumulate, product

from symfuse.algebra import Tensor, Term, apply, index, size, walk
from symfuse.algebra import replace as replace_terms
from symfuse.lift.backend.prepare import parameter_name, unpadded
from symfuse.lift.kernels.actions import Actions, For, Nest, nodes_of, terms_of, with_loops
from symfuse.lift.kernels.layout import Layout
from symfuse.lift.synthesis.facts import is_positional
from symfuse.lift.synthesis.layout import layout_of

# The bytes of a tile for the first and the second level of cache, and the fewest steps that repay it.
_CACHES = (20 << 10, 8), (384 << 10, 2)
_MOST_STEPS = 32


@dataclass(frozen=True)
class _Sweep:
    """A nest, whose `position` is the subscript that it stores at in the dimension that is cut.

    `reaches` says how far from there it touches each array that the loop writes.
    """

    nest: Nest
    position: Term
    reaches: dict[str, int]

    def distance(self, other: _Sweep) -> int:
        """How far apart two points can be, of which one stores an element that the other touches."""
        return max(self.reaches.get(other.nest.target.name, 0), other.reaches.get(self.nest.target.name, 0))

    def between(self, low: Term, high: Term) -> Term:
        """That the position lies in a range, with what follows for the ends of the outermost loop."""
        inside, spread = (
            (low <= self.position) & (self.position < high),
            layout_of(self.position, self.nest.axes),
        )
        if spread is None or not spread.digits or (widest := spread.digits[0]).stride is index(1):
            return inside
        row = index(widest.axis.extent) - 1 - widest.axis if widest.backward else index(widest.axis)
        first, last = (
            end // widest.stride for end in (low - spread.start - spread.spans[1], high - spread.start)
        )
        return inside & (first < row) & (row <= last)


def in_time_tiles(actions: Actions, layout: Layout, cores: int) -> Actions:
    return with_loops(actions, lambda loop: _tiled(loop, layout, cores))


def _tiled(loop: For, layout: Layout, cores: int) -> Actions | None:
    nests = [nest for nest in loop.body if isinstance(nest, Nest) and _is_map(nest, loop.iteration, layout)]
    if not nests or len(nests) < len(loop.body) or (cut := _cut_dimensions(nests)) is None:
        return None
    sweeps = [sweep for nest in nests if (sweep := _sweep(nest, cut, layout))]
    if len(sweeps) < len(nests):
        return None
    lengths = [layout.resolved(index(nest.target.shape[cut[nest.target.name]])) for nest in nests]
    length, shifts = (
        reduce(partial(apply, "maximum"), dict.fromkeys(lengths)),
        list(accumulate(_shifts(sweeps))),
    )
    period, position_bytes = shifts[-1], _position_bytes(nests, cut, layout)
    for cache, fewest in _CACHES:
        width = max(cache // position_bytes, 1)
        if length.op == "const":
            if length.attr <= width:
                return None
            width = math.ceil(length.attr / (math.ceil(length.attr / (width * cores)) * cores))
        # Two tiles that widen must not come within reach of each other.
        steps = min(width // max(2 * period, 1), _MOST_STEPS)
        if steps >= fewest:
            return (_blocked(loop, sweeps, shifts, (length + width - 1) // width, width, steps),)
    return None


def _blocked(
    loop: For, sweeps: Sequence[_Sweep], shifts: Sequence[int], tiles: Term, width: int, steps: int
) -> For:
    block, tile, step = (size(f"{name} of {loop.iteration.attr}") for name in ("block", "tile", "step"))
    now, edge = {loop.iteration: block * steps + step}, tile * width

    def confined(widens: bool) -> Iterator[Nest]:
        for sweep, shift in zip(sweeps, shifts):
            nest, moved = sweep.nest, step * shifts[-1] + shift
            ends = (edge - moved, edge + moved) if widens else (edge + moved, edge + width - moved)
            guard = (loop.iteration < loop.count) & sweep.between(*ends) & nest.guard
            value, guard, *cells = (replace_terms(term, now) for term in (nest.value, guard, *nest.cells))
            yield replace(nest, cells=tuple(cells), value=value, guard=guard)

    passes = (
        For(tile, tiles + int(widens), (For(step, index(steps), tuple(confined(widens))),), is_parallel=True)
        for widens in (False, True)
    )
    return For(block, (loop.count + steps - 1) // steps, tuple(passes))


def _is_map(nest: Nest, iteration: Term, layout: Layout) -> bool:
    """Whether a nest has no reduction, and the same independent points in every iteration."""
    return not (
        nest.is_ordered
        or any(node.is_reduction for node in walk(*terms_of(nest)))
        or any(iteration in walk(index(axis.extent)) for axis in nest.axes)
        or not all(layout.is_on_host(index(length)) for length in nest.target.shape)
    )


def _cut_dimensions(nests: Sequence[Nest]) -> dict[str, int] | None:
    """For each array that is written, the first dimension that some nest runs along."""
    cut: dict[str, int] = {}
    for nest in nests:
        for place in (place for place, cell in enumerate(nest.cells) if cell.free):
            cut[nest.target.name] = min(place, cut.get(nest.target.name, place))
    return cut if all(nest.target.name in cut for nest in nests) else None


def _sweep(nest: Nest, cut: dict[str, int], layout: Layout) -> _Sweep | None:
    """None unless every element that the loop may change is at a fixed distance."""
    position, reaches = nest.cells[cut[nest.target.name]], dict[str, int]()
    spread = layout_of(position, nest.axes) if is_positional(position) else None
    if spread is None or any(layout.resolved(digit.stride).op != "const" for digit in spread.digits):
        return None
    for node in nodes_of(*terms_of(nest)):
        if node.op == "load" and (name := parameter_name(node.attr)) in cut:
            if (offset := layout.resolved(node.args[cut[name]] - position)).op != "const":
                return None
            reaches[name] = max(abs(offset.attr), reaches.get(name, 0))
    return _Sweep(nest, position, reaches)


def _shifts(sweeps: Sequence[_Sweep]) -> list[int]:
    """How far the edges move before each sweep: from any earlier one on, by at least their distance."""
    shifts = [0] * len(sweeps)
    for place, back in product(range(len(sweeps)), range(1, len(sweeps) + 1)):
        moved = sum(shifts[place - earlier] for earlier in range(back))
        shifts[place] += max(sweeps[place].distance(sweeps[place - back]) - moved, 0)
    return shifts


def _position_bytes(nests: Sequence[Nest], cut: dict[str, int], layout: Layout) -> int:
    """About how much of all the arrays belongs to one position."""
    rows: dict[Tensor, int] = {}
    for nest in nests:
        moving = nest.cells[cut[nest.target.name]].free
        for load in (node for node in walk(*terms_of(nest)) if node.op == "load" and node.free & moving):
            first = next(place for place, subscript in enumerate(load.args) if subscript.free & moving)
            elements = math.prod(layout.typical(index(length)) for length in load.attr.shape[first + 1 :])
            rows[unpadded(load.attr)] = elements * load.dtype.bits // 8
    return max(sum(rows.values()), 1)
