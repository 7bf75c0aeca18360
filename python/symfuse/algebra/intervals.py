"""Interval arithmetic: the ranges of the operators. Ends are included, and may be infinite."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

Interval = tuple[float, float]

EVERYTHING: Interval = (-math.inf, math.inf)


def _hull(*ends: float) -> Interval:
    return EVERYTHING if any(end != end for end in ends) else (min(ends), max(ends))


def anything(*operands: Interval) -> Interval:
    return EVERYTHING


def fixed(low: float, high: float) -> Callable[..., Interval]:
    return lambda *operands: (low, high)


def rising(function: Callable[[float], Any], start: float = -math.inf) -> Callable[[Interval], Interval]:
    """The range of a function that never falls, and is defined from `start` up."""

    def bounds(a: Interval) -> Interval:
        with np.errstate(all="ignore"):
            return _hull(*(float(function(float(max(end, start)))) for end in a))

    return bounds


def add(a: Interval, b: Interval) -> Interval:
    return _hull(a[0] + b[0], a[1] + b[1])


def negate(a: Interval) -> Interval:
    return -a[1], -a[0]


def subtract(a: Interval, b: Interval) -> Interval:
    return add(a, negate(b))


def multiply(a: Interval, b: Interval) -> Interval:
    return _hull(*(x * y if x and y else 0 for x in a for y in b))


def divide(a: Interval, b: Interval) -> Interval:
    if b[0] < 0 <= b[1] or b == (0, 0):
        return EVERYTHING
    return multiply(a, (1 / b[1], 1 / b[0] if b[0] else math.inf))


def absolute(a: Interval) -> Interval:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


def maximum(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), max(a[1], b[1])


def minimum(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), min(a[1], b[1])


def select(condition: Interval, a: Interval, b: Interval) -> Interval:
    return _hull(*a, *b)


def floordiv(a: Interval, b: Interval) -> Interval:
    if b[0] != b[1] or b[0] <= 0:
        return (0, a[1]) if a[0] >= 0 and b[0] >= 0 else EVERYTHING
    return _hull(*(end if math.isinf(end) else end // b[0] for end in a))


def modulo(a: Interval, b: Interval) -> Interval:
    return (0, b[1] - 1) if b[0] > 0 else EVERYTHING


def bitwise_and(a: Interval, b: Interval) -> Interval:
    ceilings = [high for low, high in (a, b) if low >= 0]
    return (0, min(ceilings)) if ceilings else EVERYTHING


def shift_right(a: Interval, b: Interval) -> Interval:
    if b[0] < 0 or math.isinf(a[0]) or math.isinf(a[1]):
        return EVERYTHING
    return _hull(*(int(end) >> int(min(count, 64)) for end in a for count in b))


def comparison(name: str) -> Callable[[Interval, Interval], Interval]:
    """The range of a comparison of two integers."""

    def bounds(a: Interval, b: Interval) -> Interval:
        apart, same = a[1] < b[0] or b[1] < a[0], a[0] == a[1] == b[0] == b[1]
        always, never = {
            "lt": (a[1] < b[0], a[0] >= b[1]),
            "le": (a[1] <= b[0], a[0] > b[1]),
            "eq": (same, apart),
            "ne": (apart, same),
        }[name]
        return int(always), int(not never)

    return bounds
