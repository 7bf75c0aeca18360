"""Keeps account of the folds that drop an operand, such as x * 0 and x < inf, which need it to be finite."""

import numpy as np

from symfuse.algebra import REDUCTIONS
from symfuse.algebra.domains import PARTIAL
from symfuse.check.graph import NAMES, Graph, is_constant
from symfuse.errors import Unsupported

_APPROXIMATION = "finite-operand"
_IS_PARTIAL = np.isin(NAMES, PARTIAL)
_IS_REDUCTION = np.isin(NAMES, list(REDUCTIONS))
_DIV, _DOT, _GROWTH = map(NAMES.index, ("div", "dot", "growth"))


def take_as_finite(graph: Graph, ids: np.ndarray) -> None:
    """Rely on values being finite. That is an assumption if a division, root or logarithm enters them."""
    context = graph.context
    if (
        _APPROXIMATION not in context.used
        and _may_be_undefined(graph, ids)
        and not context.assume(_APPROXIMATION)
    ):
        raise Unsupported("a value that may be NaN or infinite is multiplied by zero, or tested for being so")


def _may_be_undefined(graph: Graph, ids: np.ndarray) -> bool:
    # No node before the first partial operation can depend on one.
    while len(ids := np.unique(ids[(ids >= graph.first_partial) & ~graph.is_total[np.maximum(ids, 0)]])):
        op, a, b, c = graph.op[ids], graph.a[ids], graph.b[ids], graph.c[ids]
        by_constant = (op == _DIV) & is_constant(b) & (graph.value_of(b) != 0)
        if (_IS_PARTIAL[op] & ~by_constant).any():
            return True
        # The marks are premature if the walk goes on to find one, but then nothing asks again.
        graph.is_total[ids] = True
        dots, lists = op == _DOT, _IS_REDUCTION[op]
        listed = graph.contents(np.unique(np.concatenate([a[dots | lists], b[dots]])))[0]
        ids = np.concatenate([a[~(dots | lists)], b[~dots], c[op != _GROWTH], listed])
    return False
