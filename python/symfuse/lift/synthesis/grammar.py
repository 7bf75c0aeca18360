"""Candidate invariants for a value that a loop updates, drawn from the update's own expression tree.

    invariant := initial (op) reduce[k < count] element(k)      op is +, *, max or min
               | element(last k < count where condition(k))
               | a law of `extremes`                            for a maximum or minimum of floats

An element is the update with the old value replaced by the operator's identity, or one of its subterms,
perhaps under its conditions. Nothing here is trusted: `verify` tests and proves each candidate.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations

from symfuse.algebra import (
    REDUCTIONS,
    Axis,
    DType,
    Term,
    apply,
    as_size,
    cast,
    const,
    identity,
    reduce,
    replace,
    select,
    substitute,
    tensors_of,
    walk,
)
from symfuse.lift.synthesis.extremes import Extreme, is_number
from symfuse.lift.synthesis.facts import TRUE, Facts, all_of, conjuncts
from symfuse.lift.synthesis.simplify import added_by, simplify, tidy

_MOST_CONDITIONS = 6
_RANKING = "lt", "le", "eq", "ne", "maximum", "minimum", "libm_fmax", "libm_fmin"


@dataclass(frozen=True)
class Recurrence:
    """A value that starts as `initial`, and that iteration `counter` turns from `old` into `update`."""

    counter: Axis
    old: Term
    update: Term
    initial: Term
    facts: Facts


@dataclass(frozen=True)
class Candidate:
    """The value after a number of iterations, and a further fact about it that the induction needs."""

    value: Callable[[Term], Term]
    lemma: Callable[[Term], Term] = lambda count: TRUE
    # Whether it picks one of the values, and must then be NaN just where the source is.
    picks: bool = False
    # The update that a law of `extremes` solves.
    step: Term | None = None


def candidates(recurrence: Recurrence) -> Iterator[Candidate]:
    """The simplest first."""
    counter, old, update, initial = recurrence.counter, recurrence.old, recurrence.update, recurrence.initial
    dtype, name = old.dtype, recurrence.facts.session.name("k")

    def fold(reduction: str, element: Term, count: Term) -> Term:
        axis = Axis(name, as_size(count))
        return reduce(reduction, axis, substitute(element, {counter: axis}))

    def folded(reduction: str, element: Term) -> Candidate:
        operator = REDUCTIONS[reduction].operator
        return Candidate(
            lambda count: tidy(apply(operator, initial, fold(reduction, element, count)), in_sum=True)
        )

    def latest(element: Term, condition: Term) -> Candidate:
        if counter not in condition.free:
            return Candidate(
                lambda count: select(
                    (count > 0) & condition, substitute(element, {counter: count - 1}), initial
                ),
                picks=True,
            )
        if counter not in element.free:
            hits = cast(condition, DType.U8)
            return Candidate(lambda count: select(fold("max", hits, count) > 0, element, initial), picks=True)

        def last(count: Term) -> Term:
            return apply("maximum", fold("max", select(condition, counter, -1), count), -1)

        return Candidate(
            lambda count: select(last(count) >= 0, substitute(element, {counter: last(count)}), initial),
            lambda count: last(count) < apply("maximum", count, 0),
            picks=True,
        )

    def first_then(reduction: str, element: Term) -> Candidate:
        """Where the first element replaces the initial value, as in `if (i == 0 || x[i] > best)`."""
        return Candidate(lambda count: select(count > 0, fold(reduction, element, count), initial))

    def with_old(value: int) -> Term:
        return simplify(replace(update, {old: const(value, dtype)}), recurrence.facts)

    if update is old:
        yield Candidate(lambda count: initial)
    if old not in set(walk(update)):
        yield latest(update, TRUE)
        return
    if dtype is DType.BOOL:
        yield latest(TRUE, with_old(0))
        yield latest(~TRUE, ~with_old(1))
        return
    parts = _parts(update, old)
    is_ranked = dtype.is_float and any(node.op in _RANKING and old in walk(node) for node in walk(update))
    if not is_ranked:
        if counter not in (step := added_by(update, old, recurrence.facts)).free:
            yield Candidate(lambda count: _repeated(initial, step, count))
        yield folded("sum", step)
        # A loop around this one needs its own value, which has a '#' in its name, as a plain factor.
        is_carried = any("#" in tensor.name for tensor in tensors_of(initial))
        if dtype.is_float and initial is not const(1, dtype) and not is_carried:
            # The initial value may be what keeps the product in range, so it is multiplied first.
            factor = with_old(1)
            yield first_then("prod", select(apply("eq", counter, 0), initial * factor, factor))
        yield folded("prod", with_old(1))
    elements = [part for part in parts if part.dtype is not DType.BOOL]
    elements = list(
        dict.fromkeys(cast(part, dtype) for part in sorted(elements, key=lambda p: p.dtype is not dtype))
    )
    elements += [const(1, dtype), const(0, dtype)] * (update.op == "cast")
    # An integer that is compared with floats passes over their NaNs.
    numbers = [is_number(part) for part in parts if part.dtype.is_float and not dtype.is_float]
    for condition in _conditions([*numbers, *parts]):
        for element in elements:
            for reduction in ("max", "min") if is_ranked else ():
                names = recurrence.facts.session.name
                yield from _laws(Extreme(reduction, element, condition, counter, old, initial, names), parts)
            for reduction in () if dtype.is_float else ("max", "min"):
                neutral = initial if dtype is DType.INDEX else identity(reduction, dtype)
                yield folded(reduction, select(condition, element, neutral))
                if condition is TRUE:
                    yield first_then(reduction, element)
            yield latest(element, condition)


def summed(recurrence: Recurrence) -> Candidate:
    """The initial value plus all that the updates add."""
    step, name = (
        added_by(recurrence.update, recurrence.old, recurrence.facts),
        recurrence.facts.session.name("k"),
    )

    def value(count: Term) -> Term:
        axis = Axis(name, as_size(count))
        total = reduce("sum", axis, substitute(step, {recurrence.counter: axis}))
        return tidy(recurrence.initial + total, in_sum=True)

    return Candidate(value)


def _repeated(initial: Term, step: Term, count: Term) -> Term:
    total = tidy(initial + cast(apply("maximum", count, 0), step.dtype) * step, in_sum=True)
    # No iteration adds nothing, but zero times infinity is NaN.
    is_finite = not step.dtype.is_float or (step.op == "const" and math.isfinite(step.attr))
    return total if is_finite else select(count > 0, total, initial)


def _laws(extreme: Extreme, parts: list[Term]) -> Iterator[Candidate]:
    laws = [extreme.spreading(), extreme.skipping(), extreme.ignoring(), extreme.restarting()]
    laws += [extreme.restarting(part) for part in parts if part.dtype is DType.BOOL]
    if extreme.condition is TRUE:
        laws += map(extreme.from_first, (Extreme.skipping, Extreme.ignoring, Extreme.spreading))
    return (Candidate(value, step=step) for step, value in laws)


def _parts(update: Term, old: Term) -> list[Term]:
    """The largest subterms that do not involve the old value."""
    involved = {old}
    for node in walk(update):
        if involved.intersection(node.args):
            involved.add(node)
    inner = (arg for node in walk(update) if node in involved and node is not old for arg in node.args)
    bound = {node.attr for node in involved if node.is_reduction}
    return list(dict.fromkeys(arg for arg in inner if arg not in involved and not arg.free & bound))


def _conditions(parts: list[Term]) -> Iterator[Term]:
    tests = [part for part in parts if part.dtype is DType.BOOL and conjuncts(part)][:_MOST_CONDITIONS]
    signed = [either for test in reversed(tests) for either in (test, ~test)]
    for count in range(4):
        yield from (all_of(some) for some in combinations(signed, count) if not any(~a in some for a in some))
