"""Keeps account of the folds that drop an operand, such as x * 0 and x < inf, which need it to be finite."""

import numpy as np

from symfuse.algebra import REDUCTIONS
from symfuse.algebra.domains import PARTIAL
from symfuse.check.execute.graph import FIRST_NODE, NAMES, Graph, is_constant

_APPROXIMATION = "finite-operand"
_IS_PARTIAL = np.isin(NAMES, PARTIAL)
_IS_REDUCTION = np.isin(NAMES, [*REDUCTIONS, "pick"])
_DIV, _DOT, _GROWTH, _SQRT = map(NAMES.index, ("div", "dot", "growth", "sqrt"))
_DEEPEST = 48


def take_as_finite(graph: Graph, ids: np.ndarray) -> None:
    """Rely on values being finite. That is an assumption unless every operator in them is defined."""
    context = graph.context
    if _APPROXIMATION not in context.used and _may_be_undefined(graph, ids):
        context.used.add(_APPROXIMATION)


def _may_be_undefined(graph: Graph, ids: np.ndarray) -> bool:
    # No node before the first partial operation can depend on one.
    while len(ids := np.unique(ids[(ids >= graph.first_partial) & ~graph.is_total[np.maximum(ids, 0)]])):
        op, a, b, c = graph.op[ids], graph.a[ids], graph.b[ids], graph.c[ids]
        doubtful = _IS_PARTIAL[op] & ~((op == _DIV) & is_constant(b) & (graph.value_of(b) != 0))
        operands = np.where(op == _DIV, b, a)[doubtful]
        needed = np.where(op == _SQRT, 1, 2)[doubtful]
        if (_signs(graph, operands) < needed).any():
            return True
        # The marks are premature if the walk goes on to find one, but then nothing asks again.
        graph.is_total[ids] = True
        dots, lists = op == _DOT, _IS_REDUCTION[op]
        listed = graph.contents(np.unique(np.concatenate([a[dots | lists], b[dots]])))[0]
        ids = np.concatenate([a[~(dots | lists)], b[~dots], c[op != _GROWTH], listed])
    return False


def _signs(
    graph: Graph, ids: np.ndarray, known: dict[bytes, np.ndarray] | None = None, depth: int = 0
) -> np.ndarray:
    """2 for each value that is above zero, 1 for each that is not below it, and otherwise 0."""
    values = np.where(is_constant(ids), graph.value_of(ids), -1)
    signs, known = np.where(values > 0, 2, values == 0), {} if known is None else known
    if depth > _DEEPEST or (key := ids.tobytes()) in known:
        return signs if depth > _DEEPEST else known[key]

    def of(operands: np.ndarray) -> np.ndarray:
        return _signs(graph, operands, known, depth + 1)

    def added(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.where(np.minimum(x, y) > 0, np.maximum(x, y), 0)

    def multiplied(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.maximum(np.minimum(of(x), of(y)), x == y)

    codes = np.where(ids >= FIRST_NODE, graph.op[np.maximum(ids, 0)], 0)
    for code in np.unique(codes):
        name, where = NAMES[code], codes == code
        a, b, c = (operands[np.maximum(ids[where], 0)] for operands in (graph.a, graph.b, graph.c))
        if name in ("exp", "growth", "abs"):
            signs[where] = 1 if name == "abs" else 2
        elif name in ("mul", "div", "fma"):
            signs[where] = added(multiplied(a, b), of(c)) if name == "fma" else multiplied(a, b)
        elif name in ("add", "maximum"):
            signs[where] = (added if name == "add" else np.maximum)(of(a), of(b))
        elif name in ("sqrt", "rsqrt"):
            signs[where] = of(a)
        elif name in ("sum", "dot"):
            items, lengths = graph.contents(a)
            addends = multiplied(items, graph.contents(b)[0]) if name == "dot" else of(items)
            least = np.minimum.reduceat(addends, np.cumsum(lengths) - lengths) if lengths.all() else 0 * a
            signs[where] = added(least, of(c)) if name == "dot" else least
    known[key] = signs
    return signs
