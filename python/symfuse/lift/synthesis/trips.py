"""Guess how many times a loop runs. The guess is proved afterwards, against the loop's own condition."""

from __future__ import annotations

import math
from functools import reduce
from itertools import islice, product

from symfuse.algebra import (
    Axis,
    DType,
    Term,
    apply,
    index,
    indices,
    ordered,
    replace,
    rewrite,
    select,
    substitute,
    walk,
)
from symfuse.lift.synthesis.facts import Facts, conjuncts
from symfuse.lift.synthesis.layout import divide
from symfuse.lift.synthesis.simplify import simplify, wrapped

_MOST_BOUNDS = 64


def unwrapped(term: Term) -> Term:
    return rewrite(term, lambda node: node if (inner := wrapped(node)) is None else inner)


def trip_count(condition: Term, iteration: Axis, facts: Facts) -> Term | None:
    """The first iteration at which the condition fails; zero or less if it fails at once."""
    counts, fixed = [], []
    for test in conjuncts(condition):
        if iteration not in test.free:
            fixed.append(test)
            continue
        if test.op not in ("lt", "le", "ne") or test.args[0].dtype is not DType.INDEX:
            return None
        for node in walk(test):
            if (inner := wrapped(node)) is not None and iteration not in inner.free:
                facts.assume(inner >= 0)
        gap = unwrapped(test.args[1] - test.args[0]) + int(test.op == "le")
        if (slope := indices.stride(gap, iteration)) is None:
            return None
        room, step = substitute(gap, {iteration: 0}), -index(slope)
        if test.op == "ne" and all(coefficient < 0 for coefficient in indices.polynomial(step).values()):
            room, step = -room, -step
        if not facts.given(room > 0).assume(step > 0):
            return None
        if test.op == "ne":
            facts.assume(room >= 0)
        whole = divide(room, step)
        count = whole if whole * step is room else (room + step - 1) // step
        counts.append(count if facts.holds(step > 0) else select(room > 0, count, 0))
    if not counts:
        return None
    count = reduce(lambda a, b: apply("minimum", a, b), counts)
    return simplify(reduce(lambda count, test: select(test, count, 0), fixed, count), facts)


def upper_bound(count: Term, facts: Facts) -> Term | None:
    """A proved bound on a trip count that varies with the counters of the loops around it."""
    choices = [node for node in walk(count) if node.free and node.op in ("minimum", "maximum", "select")]
    forms = []
    for sides in islice(product(*(node.args[-2:] for node in choices)), _MOST_BOUNDS):
        form = count
        for _ in choices:
            form = replace(form, dict(zip(choices, sides)))
        forms.append(form)
    corners = []
    # The least constant comes first: a band's width, and not the fixed size of its matrix.
    for form in sorted(
        forms, key=lambda form: (len(form.free), form.attr if form.op == "const" else math.inf)
    ):
        axes = ordered(form.free)
        for corner in product(*((index(axis.extent) - 1, index(0)) for axis in axes)):
            corners.append(substitute(form, dict(zip(axes, corner))))
    corners = list(dict.fromkeys(corners))[:_MOST_BOUNDS]
    widest = reduce(lambda a, b: apply("maximum", a, b), corners)
    running = facts.given(count > 0)
    return next(
        (simplify(bound, facts) for bound in (*corners, widest) if running.holds(count <= bound)), None
    )
