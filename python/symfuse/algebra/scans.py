"""Scans. The algebra spells one as a reduction whose mask hides the later elements:

    sum[k](select(k <= i, x[k], 0))

That is its meaning and not its cost: whoever walks `i` in order takes one step for each element.
"""

from typing import NamedTuple

from symfuse.algebra.build import identity, index, reduce, select
from symfuse.algebra.reductions import REDUCTIONS
from symfuse.algebra.terms import Axis, Term


class Prefix(NamedTuple):
    along: Axis
    element: Term


def scan(name: str, axis: Axis, element: Term, along: Term) -> Term:
    """At each index of `along`, the fold of the elements up to it."""
    return reduce(name, axis, select(index(axis) <= along, element, identity(name, element.dtype)))


def prefix(term: Term) -> Prefix | None:
    """The parts of a scan; None for any other term."""
    match term:
        case Term(_, (Term("select", (Term("le", (own, Term("axis", attr=along))), element, fill)),)) if (
            term.is_reduction and REDUCTIONS[term.op].operator
        ):
            is_masked = own is index(term.attr) and fill is identity(term.op, term.dtype)
            if is_masked and along not in element.free | {term.attr}:
                return Prefix(along, element)
    return None
