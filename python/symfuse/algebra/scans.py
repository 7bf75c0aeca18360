"""Scans. The algebra spells one as a reduction whose mask hides the later elements:

    sum[k](select(k <= i, x[k], 0))

The recurrence h[i] = a[i] * h[i - 1] + x[i] is such a sum, in which each element has decayed since its step:

    sum[k](select(k <= i, prod[l](select(l <= i, select(k < l, a[l], 1), 1)) * x[k], 0))

That is their meaning and not their cost: whoever walks `i` in order takes one step for each element.
"""

from typing import NamedTuple

from symfuse.algebra.build import identity, index, reduce, select
from symfuse.algebra.reductions import REDUCTIONS
from symfuse.algebra.terms import Axis, Term, walk
from symfuse.algebra.transform import substitute


class Prefix(NamedTuple):
    """`element` and `decay` are at the index that the reduction binds."""

    along: Axis
    element: Term
    decay: Term | None = None


def scan(name: str, axis: Axis, element: Term, along: Term) -> Term:
    """At each index of `along`, the fold of the elements up to it."""
    return reduce(name, axis, select(index(axis) <= along, element, identity(name, element.dtype)))


def prefix(term: Term) -> Prefix | None:
    """The parts of a scan or a recurrence; None for any other term."""
    match term:
        case Term(_, (Term("select", (Term("le", (own, Term("axis", attr=along))), element, fill)),)) if (
            term.is_reduction and REDUCTIONS[term.op].operator
        ):
            if own is not index(term.attr) or fill is not identity(term.op, term.dtype) or along == term.attr:
                return None
            if along not in element.free:
                return Prefix(along, element)
            return _recurrence(term.attr, along, _unmarked(element)) if term.op == "sum" else None
    return None


def _recurrence(axis: Axis, along: Axis, product: Term) -> Prefix | None:
    for weight, element in (product.args, product.args[::-1]) if product.op == "mul" else ():
        if decayed(weight := _unmarked(weight)) == (axis, along) and along not in element.free:
            decay = weight.args[0].args[1].args[1]
            return Prefix(along, element, substitute(decay, {weight.attr: axis}))
    return None


def decayed(weight: Term) -> tuple[Axis, Axis] | None:
    """Of a product of factors after one index and up to another: those two."""
    match prefix(weight) if weight.op == "prod" else None:
        case Prefix(along, Term("select", (Term("lt", (Term("axis", attr=since), own)), factor, one))):
            is_open = own is index(weight.attr) and one is identity("prod", weight.dtype)
            if is_open and since not in factor.free | {weight.attr} and since.extent == weight.attr.extent:
                return since, along
    return None


def axes(*terms: Term) -> set[Axis]:
    """Those that scans run along or bind. Cut into digits or fixed, they would spell no scan."""
    found = ((node, prefix(node)) for node in walk(*terms))
    return {axis for node, parts in found if parts for axis in (node.attr, parts.along)}


def recurs(*terms: Term) -> bool:
    """A recurrence must keep its spelling: its weights, computed as such, overflow where it does not."""
    return any(parts.decay is not None for parts in filter(None, map(prefix, walk(*terms))))


def bare_products(*terms: Term) -> int:
    """How many products there are but for the weights of recurrences that can be walked from end to end."""
    found = ((node, prefix(node)) for node in walk(*terms))
    whole = (
        n for n, parts in found if parts and parts.decay is not None and parts.along.extent == n.attr.extent
    )
    return len({node for node in walk(*terms) if node.op == "prod"}.difference(walk(*whole)))


def is_spelling(node: Term) -> bool:
    """Whether a node only helps to spell a scan, and so is never computed."""
    match node := _unmarked(node):
        case Term("select", (Term("le", (Term("axis", attr=own), Term("axis"))), _, _)):
            return any(prefix(reduce(name, own, node)) for name in ("sum", "prod", "max", "min"))
        case Term("select", (Term("lt", (Term("axis"), Term("axis"))), _, Term("const", attr=1))):
            return True
        case Term("mul", factors):
            return any(decayed(_unmarked(factor)) for factor in factors)
    return decayed(node) is not None


def _unmarked(term: Term) -> Term:
    return term.args[0] if term.op == "rounded" else term
