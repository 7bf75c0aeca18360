"""The loops of a nest: their order, the axis that vectors run along, and the points that share registers."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from itertools import product

from symfuse.algebra import Axis, Term, index, indices, substitute, walk
from symfuse.lift.kernels.actions import Nest
from symfuse.lift.kernels.layout import Layout
from symfuse.lift.kernels.ranges import is_end, range_of, spans
from symfuse.lift.kernels.values import Values, width_of
from symfuse.lift.synthesis.facts import TRUE, all_of, conjuncts
from symfuse.lower import builder
from symfuse.lower.builder import Value

# Of 16 vector registers, these many hold sums; the rest hold their operands.
_SUMS = 12
_ROWS = 4
_DOT_SIDE = 3
_LONGEST_STRIP = 8


@dataclass(frozen=True)
class Schedule:
    """The loops from the outside. A step takes `copies` of a point, or of a vector along the `lane`."""

    order: tuple[Axis, ...]
    copies: dict[Axis, int]
    lane: Axis | None = None
    width: int = 1

    def step(self, axis: Axis) -> int:
        return self.copies.get(axis, 1) * (self.width if axis == self.lane else 1)


def work(nest: Nest, layout: Layout) -> int:
    """About how many elements a nest visits."""

    def inside(term: Term) -> int:
        folds = [node for node in walk(term) if node.is_reduction]
        return max(
            (layout.typical(index(fold.attr.extent)) * inside(fold.args[0]) for fold in folds), default=1
        )

    return math.prod(layout.typical(index(axis.extent)) for axis in nest.axes) * inside(nest.value)


def schedule(nest: Nest, layout: Layout) -> Schedule:
    if nest.is_ordered or not nest.axes:
        return Schedule(nest.axes, {})
    stored, width = layout.address(nest.target[nest.cells]), width_of(nest.value, nest.target[nest.cells])
    folds = [node for node in walk(nest.value) if node.is_reduction]
    loads = [layout.address(node) for node in walk(*(folds or [nest.value])) if node.op == "load"]

    def length(axis: Axis) -> int:
        return layout.typical(index(axis.extent))

    def distance(axis: Axis) -> float:
        stride = indices.stride(stored, axis)
        return (
            math.inf if stride is None else max(layout.typical(index(stride)), layout.typical(-index(stride)))
        )

    def strided(axis: Axis) -> int:
        return sum(indices.stride(address, axis) not in (0, 1, -1) for address in loads)

    order = sorted(nest.axes, key=distance, reverse=True)
    long = [axis for axis in reversed(order) if length(axis) >= width]
    if not folds:
        lane = next((axis for axis in long if distance(axis) == 1 or not strided(axis)), None)
        if lane is None:
            return Schedule(tuple(order), {})
        return Schedule((*(axis for axis in order if axis != lane), lane), {lane: 2}, lane, width)
    if any(fold.op == "argmax" for fold in folds):
        return Schedule(tuple(order), {})
    lane = next((axis for axis in long if not strided(axis)), None)
    rest = [axis for axis in order if axis != lane]
    # The best partner of an axis shares the loads that do not move with it.
    rows = sorted(
        (axis for axis in rest if length(axis) >= _DOT_SIDE),
        key=lambda axis: (sum(axis not in address.free for address in loads), rest.index(axis)),
    )
    sums = sum(not any(fold in walk(other.args[0]) for other in folds) for fold in folds)
    if lane is None:
        sides = [_DOT_SIDE, max(1, _DOT_SIDE // sums)] if len(rows) > 1 else [max(1, _ROWS // sums)]
        copies = dict(zip(reversed(rows), sides))
        return Schedule((*(a for a in rest if a not in copies), *(a for a in rest if a in copies)), copies)
    copies = {rows[-1]: _ROWS} if rows and any(rows[-1] not in address.free for address in loads) else {}
    strip = min(_LONGEST_STRIP, _SUMS // (sums * math.prod(copies.values())), length(lane) // width)
    # What the lanes read stays in the cache while the rows go by.
    return Schedule(
        (*(a for a in rest if a not in copies), lane, *copies), copies | {lane: max(1, strip)}, lane, width
    )


@dataclass(frozen=True)
class _Block:
    """Points at these offsets from the counters. `tests` are the parts of the guard that may fail at some."""

    offsets: dict[Axis, range]
    tests: tuple[Term, ...]

    def points(self) -> list[dict[Axis, Term]]:
        """The axis with the fewest copies changes fastest, so that the fewest operands wait in registers."""
        axes = sorted(self.offsets, key=lambda axis: -len(self.offsets[axis]))
        points = product(*(self.offsets[axis] for axis in axes))
        return [{axis: axis + offset for axis, offset in zip(axes, offsets)} for offsets in points]


def emit(nest: Nest, values: Values, part: tuple[Value, int] | None = None) -> None:
    """With a `part`, only that one of so many shares of the outermost loop."""
    chosen, tests = schedule(nest, values.memory.layout), conjuncts(nest.guard)
    switch = all_of(test for test in tests if not test.free)
    with builder.when(values(switch)):
        block = _Block({}, tuple(test for test in tests if test.free))
        _loops(nest, chosen, chosen.order, block, values.inner({}), part)


def _loops(
    nest: Nest,
    chosen: Schedule,
    axes: tuple[Axis, ...],
    block: _Block,
    values: Values,
    part: tuple[Value, int] | None = None,
) -> None:
    if not axes:
        _body(nest, block, values)
        return
    axis, later = axes[0], frozenset(axes[1:])
    ends = [test for test in block.tests if not test.free & later and is_end(test, axis, values.lane)]
    ranges = [range_of([substitute(test, point) for test in ends], axis) for point in block.points()]
    common, whole = spans(ranges, values.lane, values.width)
    start, stop = values.size(common.start), values.size(common.stop)
    others = tuple(test for test in block.tests if test not in ends)

    def run(low: Value, high: Value, copies: int, width: int, tests: tuple[Term, ...]) -> None:
        with builder.loop(low, high, copies * width) as loop:
            inner = values.inner({index(axis): loop.index}, axis if width > 1 else None, width)
            wider = _Block(block.offsets | {axis: range(0, copies * width, width)}, tests)
            _loops(
                nest,
                chosen if width > 1 or axis != chosen.lane else replace(chosen, copies={}),
                axes[1:],
                wider,
                inner,
            )

    if part is not None:
        (number, parts), step = part, chosen.step(axis)
        blocks = builder.ceil_div(builder.apply("maximum", stop - start, 0), step)
        start, end = (start + blocks * share // parts * step for share in (number, number + 1))
        stop = builder.apply("minimum", stop, end)
    if whole.start is not common.start:
        run(
            values.size(whole.start),
            builder.apply("minimum", start, values.size(whole.stop)),
            1,
            1,
            block.tests,
        )
    width = chosen.width if axis == chosen.lane else 1
    done = start
    for copies, lanes in dict.fromkeys([(chosen.copies.get(axis, 1), width), (1, width), (1, 1)]):
        end = done + builder.apply("maximum", stop - done, 0) // (copies * lanes) * (copies * lanes)
        run(done, end, copies, lanes, others)
        done = end
    if whole.stop is not common.stop:
        run(done, values.size(whole.stop), 1, 1, block.tests)


def _body(nest: Nest, block: _Block, values: Values) -> None:
    guard, points = all_of(block.tests), block.points()
    if guard is not TRUE and len(points) == 1 and values.lane is None:
        with builder.when(values(substitute(guard, points[0]))):
            _body(nest, replace(block, tests=()), values.inner({}))
        return
    element, is_sure = nest.target[nest.cells], guard is TRUE and not nest.is_speculative
    computed = list(values.together([substitute(nest.value, point) for point in points], is_sure))
    # A guard or a subscript may read the element that is about to change.
    for point in points:
        values(substitute(guard, point))
    for point, value in zip(points, computed):
        values.store(substitute(element, point), value, substitute(guard, point))
