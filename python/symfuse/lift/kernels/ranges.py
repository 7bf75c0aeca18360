"""Conditions as the ends of a loop, so that a triangle or a band costs only its own elements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from symfuse.algebra import Axis, DType, Term, apply, index, indices, substitute
from symfuse.lift.synthesis.facts import all_of, conjuncts, is_positional


@dataclass(frozen=True)
class Range:
    """From `start` to before `stop`."""

    start: Term
    stop: Term


def is_end(test: Term, axis: Axis, lane: Axis | None) -> bool:
    """Whether a test bounds an axis, by a limit that is affine in the lanes of a vector."""
    if test.op not in ("lt", "le") or test.args[0].dtype is not DType.INDEX or not is_positional(test):
        return False
    room = test.args[1] - test.args[0]
    is_affine = lane is None or isinstance(indices.stride(room, lane), int)
    return is_affine and indices.stride(room, axis) in (1, -1)


def peeled(condition: Term, axis: Axis, lane: Axis | None) -> tuple[list[Term], Term]:
    """The tests that bound an axis, and the rest of a condition."""
    tests = conjuncts(condition)
    ends = [test for test in tests if is_end(test, axis, lane)]
    return ends, all_of(test for test in tests if test not in ends)


def range_of(tests: Iterable[Term], axis: Axis) -> Range:
    start, stop = index(0), index(axis.extent)
    for test in tests:
        room = test.args[1] - test.args[0] + int(test.op == "le")
        at_zero = substitute(room, {axis: 0})
        if indices.stride(room, axis) == 1:
            start = apply("maximum", start, 1 - at_zero)
        else:
            stop = apply("minimum", stop, at_zero)
    return Range(start, stop)


def spans(ranges: Sequence[Range], lane: Axis | None, width: int) -> tuple[Range, Range]:
    """What the ranges of several points have in common, and a range that holds them all, in every lane."""
    ends = [
        Range(*(substitute(end, {lane: lane + step} if lane else {}) for end in (own.start, own.stop)))
        for own in ranges
        for step in (range(width) if lane and lane in own.start.free | own.stop.free else [0])
    ]

    def extreme(name: str, terms: Iterable[Term]) -> Term:
        return reduce(lambda a, b: apply(name, a, b), dict.fromkeys(terms))

    starts, stops = [own.start for own in ends], [own.stop for own in ends]
    common = Range(extreme("maximum", starts), extreme("minimum", stops))
    return common, Range(extreme("minimum", starts), extreme("maximum", stops))
