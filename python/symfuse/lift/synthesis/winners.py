"""Values that are set whenever an element beats the best so far, such as the position of a maximum.

    if (c(i) && e(i) > score) { score = e(i); at = g(i); }

Z3 proves that the score moves just so. The law is that `at` is last set by the first greatest of the elements
that beat the initial score, or with `>=` by the last. A NaN beats nothing, and nothing beats it.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from symfuse.algebra import (
    Axis,
    DType,
    Term,
    apply,
    as_size,
    cast,
    identity,
    reduce,
    replace,
    select,
    substitute,
    walk,
)
from symfuse.lift.synthesis import verify
from symfuse.lift.synthesis.facts import TRUE, Facts, all_of, conjuncts


@dataclass(frozen=True)
class Carried:
    """A number on entry to a loop, and after an iteration."""

    initial: Term
    update: Term


def _assignment(update: Term, old: Term) -> tuple[Term, Term]:
    """When an update changes a value, and to what."""
    if update.op != "select" or old not in update.args[1:]:
        return TRUE, update
    test, then, otherwise = update.args
    condition, value = _assignment(then if otherwise is old else otherwise, old)
    return (test if otherwise is old else ~test) & condition, value


def _narrows(node: Term) -> bool:
    return node.op == "cast" and node.dtype.is_float and node.args[0].dtype.bits > node.dtype.bits


def winner(
    old: Term, numbers: Mapping[Term, Carried], counter: Axis, facts: Facts
) -> Callable[[Term], Term] | None:
    """The value after a count of iterations. `numbers` are by the terms for their old values."""

    def carried(term: Term) -> list[Term]:
        return [node for node in walk(term) if node in numbers]

    condition, value = _assignment(numbers[old].update, old)
    tests = [test for test in conjuncts(condition) if carried(test)]
    if carried(value) or len(tests) != 1 or (test := tests[0]).op not in ("lt", "le"):
        return None
    rises = bool(carried(test.args[0]))
    score, element = test.args if rises else test.args[::-1]
    if carried(element) or len(leaders := carried(score)) != 1 or counter in score.free:
        return None
    if score is old:
        # The extreme itself has a law in `extremes`, which a loop around this one can use again.
        return None
    leader = numbers[leaders[0]]
    moved = replace(score, {leaders[0]: leader.update})
    if not verify.discharge(
        verify.Obligation(moved, select(condition, element, score), tuple(facts.all()), TRUE, True)
    ):
        return None
    # The proof does not see a score that is rounded as it is stored.
    if any(map(_narrows, set(walk(moved)) - set(walk(element, score, condition)))):
        return None
    beats = all_of(other for other in conjuncts(condition) if other is not test)
    beats &= replace(test, {leaders[0]: leader.initial})
    element = cast(element, DType.I64) if element.dtype is DType.INDEX else element
    rank = element if rises else -element if element.dtype.is_float else ~element
    rank = select(beats, rank, identity("max", rank.dtype))
    name = facts.session.name("k")

    def after(count: Term) -> Term:
        axis = Axis(name, as_size(count))

        def fold(reduction: str, body: Term, backward: bool = False) -> Term:
            return reduce(
                reduction, axis, substitute(body, {counter: count - 1 - axis if backward else axis})
            )

        position, is_set = fold("argmax", rank), fold("max", cast(beats, DType.U8)) > 0
        if test.op == "le":
            # The lowest value may win here, and then it ties with the elements that do not count.
            is_lowest = apply("eq", fold("max", rank), identity("max", rank.dtype))
            last = fold("max", select(beats, counter, -1))
            position = select(is_lowest, last, count - 1 - fold("argmax", rank, backward=True))
        return select(
            is_set, substitute(value, {counter: apply("maximum", position, 0)}), numbers[old].initial
        )

    return after
