"""Reductions over a concatenation, as one reduction for each piece."""

from itertools import pairwise

from symfuse.algebra import masks
from symfuse.algebra.build import apply, reduce
from symfuse.algebra.dtypes import DType
from symfuse.algebra.naming import canonical
from symfuse.algebra.reductions import REDUCTIONS
from symfuse.algebra.terms import Axis, Term, walk
from symfuse.algebra.transform import fresh, rewrite, substitute

_MOST_PIECES = 4


def in_pieces(term: Term) -> Term:
    """Cut each reduction at the fixed indices where a comparison flips. In a piece, it folds away."""
    return canonical(rewrite(term, _cut))


def _cut(fold: Term) -> Term:
    if not fold.is_reduction or not REDUCTIONS[fold.op].operator or not isinstance(fold.attr.extent, int):
        return fold
    axis, body = fold.attr, fold.args[0]
    # An equality, as for a piece of one element, flips where each of two inequalities does.
    equalities = [
        node.args for node in walk(body) if node.op in ("eq", "ne") and node.args[0].dtype is DType.INDEX
    ]
    tests = (body, *(test for a, b in equalities for test in (a < b, a <= b)))
    edges = (masks.threshold(test, axis) for part in tests for test in masks.comparisons(part, axis))
    inside = {
        edge[0].attr for edge in edges if edge and edge[0].op == "const" and 0 < edge[0].attr < axis.extent
    }
    if not 0 < len(inside) < _MOST_PIECES:
        return fold
    pieces = []
    for start, stop in pairwise([0, *sorted(inside), axis.extent]):
        if stop - start == 1:
            pieces.append(substitute(body, {axis: start}))
        else:
            piece = fresh(Axis("piece", stop - start), body.free)
            pieces.append(reduce(fold.op, piece, substitute(body, {axis: piece + start})))
    total = pieces[0]
    for value in pieces[1:]:
        total = apply(REDUCTIONS[fold.op].operator, total, value)
    return total
