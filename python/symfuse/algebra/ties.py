"""Reductions over the elements that reach an extreme. The position of the first greatest is

    min[k](select(max[k](x[k]) <= x[k] | x[k] != x[k], k, highest))

Its state is a pair: the extreme so far, and the fold of the elements that have reached it.
"""

from typing import NamedTuple

from symfuse.algebra.build import apply, identity, reduce, select
from symfuse.algebra.reductions import REDUCTIONS
from symfuse.algebra.terms import Axis, Term


class Tie(NamedTuple):
    """`select(reaches(kind, element, extreme), value, neutral)`. `kind` is `max` or `min`."""

    kind: str
    element: Term
    extreme: Term
    value: Term


def reaches(kind: str, element: Term, extreme: Term) -> Term:
    """A NaN reaches every extreme, and no number reaches a NaN."""
    test = element >= extreme if kind == "max" else element <= extreme
    return test | apply("ne", element, element) if element.dtype.is_float else test


def kept(fold: str, tie: Tie) -> Term:
    """The element that a fold of this name takes."""
    return select(reaches(tie.kind, tie.element, tie.extreme), tie.value, identity(fold, tie.value.dtype))


def first_extreme(kind: str, axis: Axis, element: Term, position: Term) -> Term:
    return reduce("min", axis, kept("min", Tie(kind, element, reduce(kind, axis, element), position)))


def readings(fold: str, body: Term) -> list[Tie]:
    """The ways in which a term is `kept`. Of two integers, either may be the element."""
    if body.op != "select" or not REDUCTIONS[fold].operator:
        return []
    test = body.args[0].args[0] if body.args[0].op == "or" else body.args[0]
    if test.op != "le":
        return []
    low, high = test.args
    both = Tie("max", high, low, body.args[1]), Tie("min", low, high, body.args[1])
    return [tie for tie in both if kept(fold, tie) is body]


def tie_of(term: Term) -> Tie | None:
    """The parts of a reduction over the elements that reach their own extreme along its axis."""
    ties = readings(term.op, term.args[0]) if term.is_reduction else []
    return next((tie for tie in ties if tie.extreme is reduce(tie.kind, term.attr, tie.element)), None)


def without_self_tests(node: Term) -> Term:
    """A rewrite rule: every value reaches itself."""
    if node.op == "select":
        test = node.args[0].args[0] if node.args[0].op == "or" else node.args[0]
        if test.op == "le" and node.args[0] is reaches("max", test.args[0], test.args[0]):
            return node.args[1]
    return node
