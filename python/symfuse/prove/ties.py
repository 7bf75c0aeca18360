"""Proofs about reductions over the elements that reach an extreme, such as the position of the greatest.

Both rest on one lemma: an element reaches the extreme of a set just when it reaches that of its own part, and
that reaches the whole set's. Z3 proves it for floating point, with NaN.
"""

from collections.abc import Collection
from functools import cache

import z3

from symfuse.algebra import REDUCTIONS, Tensor, Term, apply, identity, index, reduce, select, walk
from symfuse.algebra.ties import Tie, kept, readings, tie_of
from symfuse.sgraph.ir import Carry, Loop


@cache
def reaching_is_transitive() -> bool:
    """For the greatest. The least is its mirror image, and integers are a special case."""
    context = z3.Context()
    element, part, whole = (
        z3.FP(name, z3.Float32(context), context) for name in ("element", "part", "whole")
    )

    def reaches(value: z3.FPRef, extreme: z3.FPRef) -> z3.BoolRef:
        return z3.Or(z3.fpGEQ(value, extreme, context), z3.fpIsNaN(value, context))

    solver = z3.Solver(ctx=context)
    # The extreme of a set reaches each of its members.
    solver.add(reaches(part, element), reaches(whole, part))
    solver.add(z3.And(reaches(element, part), reaches(part, whole)) != reaches(element, whole))
    return bool(solver.check() == z3.unsat)


def carries_ties(carry: Carry, loop: Loop) -> bool:
    """Whether the state is dropped whenever the running extreme moves on, and then takes the tile's ties."""
    fold, tie = carry.meaning.op, tie_of(carry.meaning)
    if tie is None or carry.meaning.attr != loop.axis:
        return False
    if any(node.is_reduction and node.attr == loop.axis for node in walk(tie.element, tie.value)):
        return False
    for extreme in (other for other in loop.carries if other.meaning is tie.extreme):
        old = kept(fold, Tie(tie.kind, extreme.state, extreme.update, carry.state))
        new = reduce(fold, loop.axis, kept(fold, tie._replace(extreme=extreme.update)))
        if carry.update is apply(REDUCTIONS[fold].operator, old, new):
            return reaching_is_transitive()
    return False


def joined(outer: Term, partitions: Collection[Tensor]) -> Term:
    """A rewrite rule: the ties of the parts that tie are the ties of the whole."""
    match tie_of(outer):
        case Tie(kind, Term(_, (Term("select", (Term("load") as owner, element, _)),)) as extreme, _, inner):
            part, fold = outer.attr, outer.op
        case _:
            return outer
    if owner.attr not in partitions or inner.op != fold or inner.args[0].op != "select":
        return outer
    axis = inner.attr
    for tie in readings(fold, inner.args[0].args[1]):
        is_share = inner is reduce(fold, axis, select(owner, kept(fold, tie), identity(fold, inner.dtype)))
        own = reduce(kind, axis, select(owner, element, identity(kind, element.dtype)))
        is_whole = owner.args == (index(axis), index(part)) and owner.attr.shape == (axis.extent, part.extent)
        is_same = (
            tie[:3] == (kind, element, own) and extreme is own and part not in element.free | tie.value.free
        )
        if is_share and is_whole and is_same and reaching_is_transitive():
            return reduce(fold, axis, kept(fold, tie._replace(extreme=reduce(kind, axis, element))))
    return outer
