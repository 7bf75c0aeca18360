"""Bounds on values, from the ranges of integer inputs and from the conditions under which they are used."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from symfuse.check.arrays import groups
from symfuse.check.execute.graph import CODES, FIRST_NODE, NAMES, Graph, is_constant
from symfuse.ptx.pages import grown

Interval = tuple[np.ndarray, np.ndarray]
Fact = tuple[np.ndarray, np.ndarray, np.ndarray]
"""For each lane: a value, and the least and the greatest that it is there."""
WIDE = np.longdouble
"""Holds every integer of 64 bits."""
_DEEPEST, _DEEPEST_WITH_FACTS, _EXACT = 60, 6, WIDE(2) ** 64
_MONOTONIC = {"floor": np.floor, "ceil": np.ceil, "roundeven": np.rint}


def bounds(graph: Graph, ids: np.ndarray, facts: Sequence[Fact] = (), depth: int = 0) -> Interval:
    """The least and the greatest that each value can be."""
    low, high = np.full(len(ids), -np.inf, WIDE), np.full(len(ids), np.inf, WIDE)
    if (inputs := ids < 0).any():
        limits = np.array([graph.limits.get(tensor, (-np.inf, np.inf)) for tensor, _ in graph.inputs], WIDE)
        low[inputs], high[inputs] = limits[graph.locate(ids[inputs])[0]].T
    if (constants := is_constant(ids) & (ids != graph.nan)).any():
        found, inverse = np.unique(ids[constants], return_inverse=True)
        numbers = [graph.numbers[identifier] for identifier in found.tolist()]
        exact = [WIDE(int(n)) if abs(float(n)) < 1 << 65 and n == int(n) else WIDE(float(n)) for n in numbers]
        low[constants] = high[constants] = np.array(exact)[inverse]
    if len(nodes := np.flatnonzero(ids >= FIRST_NODE)) and depth < _DEEPEST:
        if facts and depth < _DEEPEST_WITH_FACTS:
            low[nodes], high[nodes] = _of_nodes(graph, ids[nodes], _take(facts, nodes), depth)
        else:
            low[nodes], high[nodes] = _remembered(graph, ids[nodes], depth)
    for value, least, greatest in facts:
        low, high = (
            np.where(value == ids, np.maximum(low, least), low),
            np.where(value == ids, np.minimum(high, greatest), high),
        )
    return low, high


def _take(facts: Sequence[Fact], where: np.ndarray | slice) -> list[Fact]:
    return [(value[where], least[where], greatest[where]) for value, least, greatest in facts]


def _remembered(graph: Graph, ids: np.ndarray, depth: int) -> Interval:
    graph.bounded = grown(graph.bounded, graph.size)
    if len(missing := np.unique(ids[graph.bounded[ids] == 0])):
        found = np.stack(_of_nodes(graph, missing, (), depth), axis=1).ravel()
        start, graph.bounds_size = graph.bounds_size, graph.bounds_size + len(found)
        graph.bounds = grown(graph.bounds, graph.bounds_size)
        graph.bounds[start : graph.bounds_size] = found
        graph.bounded[missing] = np.arange(start, graph.bounds_size, 2)
    return graph.bounds[graph.bounded[ids]], graph.bounds[graph.bounded[ids] + 1]


def _of_nodes(graph: Graph, ids: np.ndarray, facts: Sequence[Fact], depth: int) -> Interval:
    low, high = np.full(len(ids), -np.inf, WIDE), np.full(len(ids), np.inf, WIDE)
    for (code,), where in groups(graph.op[ids]):
        if found := _of_operation(graph, NAMES[code], ids[where], _take(facts, where), depth + 1):
            low[where], high[where] = found
    # Past 64 bits a bound may have been rounded the wrong way.
    return np.where(np.abs(low) <= _EXACT, low, -np.inf), np.where(np.abs(high) <= _EXACT, high, np.inf)


def _product(a: Interval, b: Interval) -> Interval:
    corners = [np.where((x == 0) | (y == 0), 0, x * y) for x in a for y in b]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)


def _of_operation(
    graph: Graph, op: str, ids: np.ndarray, facts: Sequence[Fact], depth: int
) -> Interval | None:
    a, b, c = graph.a[ids], graph.b[ids], graph.c[ids]

    def of(operands: np.ndarray, more: Sequence[Fact] = ()) -> Interval:
        return bounds(graph, operands, [*facts, *more], depth)

    match op:
        case "add" | "maximum" | "minimum":
            function, x, y = getattr(np, op), of(a), of(b)
            return function(x[0], y[0]), function(x[1], y[1])
        case "mul":
            return _product(of(a), of(b))
        case "neg":
            return -(x := of(a))[1], -x[0]
        case "abs":
            return np.zeros(len(a), WIDE), np.maximum(*map(np.abs, of(a)))
        case "div":
            x, y = of(a), of(b)
            corners = [
                np.where(y[0] > 0, np.nan_to_num(n / d, nan=0, posinf=np.inf, neginf=-np.inf), np.nan)
                for n in x
                for d in y
            ]
            return np.floor(reduce(np.minimum, corners)), np.nextafter(reduce(np.maximum, corners), np.inf)
        case "floor" | "ceil" | "roundeven":
            return _MONOTONIC[op]((x := of(a))[0]), _MONOTONIC[op](x[1])
        case "select":
            x, y = of(b, facts_of(graph, a, True)), of(c, facts_of(graph, a, False))
            return np.minimum(x[0], y[0]), np.maximum(x[1], y[1])
        case "wrap":
            x, least = of(a), of(b)[0]
            greatest = least + (of(c)[0] - 1)
            inside = (x[0] >= least) & (x[1] <= greatest)
            return np.where(inside, x[0], least), np.where(inside, x[1], greatest)
        case "argmax":
            return np.zeros(len(a), WIDE), (graph.pool[a] - 1).astype(WIDE)
        case "gather":
            return of(a) if not facts else bounds(graph, a)
        case "sum" | "max" | "min" | "pick":
            items, lengths = graph.contents(a)
            x, starts = bounds(graph, items, (), depth), np.cumsum(lengths) - lengths
            folds = (np.add, np.add) if op == "sum" else (np.minimum, np.maximum)
            return folds[0].reduceat(x[0], starts), folds[1].reduceat(x[1], starts)
        case "lt" | "le" | "eq" | "ne" | "and" | "or" | "xor" | "not":
            return np.zeros(len(a), WIDE), np.ones(len(a), WIDE)
    return None


def is_integral(graph: Graph, ids: np.ndarray, depth: int = 6) -> np.ndarray:
    """Which values are plainly integers."""
    op, nodes = graph.codes(ids), np.maximum(ids, 0)
    found = np.isin(op, [CODES[name] for name in ("floor", "ceil", "roundeven", "wrap")]) | (
        graph.value_of(ids) % 1 == 0
    )
    if (inputs := ids < 0).any():
        found[inputs] = np.array([tensor in graph.limits for tensor, _ in graph.inputs])[
            graph.locate(ids[inputs])[0]
        ]
    pairs = np.isin(op, [CODES[name] for name in ("add", "mul", "maximum", "minimum", "select")])
    if depth and pairs.any():
        nodes, selects = nodes[pairs], op[pairs] == CODES["select"]
        first = np.where(selects, graph.c[nodes], graph.a[nodes])
        found[pairs] = is_integral(graph, first, depth - 1) & is_integral(graph, graph.b[nodes], depth - 1)
    return found


def facts_of(graph: Graph, condition: np.ndarray, holds: bool, depth: int = 4) -> list[Fact]:
    """What the truth of conditions says of the values that they compare with constants."""
    op = NAMES[graph.codes(condition)[0]]
    if not depth or (graph.codes(condition) != CODES[op]).any() or condition.min() < FIRST_NODE:
        return []
    a, b = graph.a[condition], graph.b[condition]
    if op == "not":
        return facts_of(graph, a, not holds, depth - 1)
    if op == ("and" if holds else "or"):
        return [*facts_of(graph, a, holds, depth - 1), *facts_of(graph, b, holds, depth - 1)]
    if op not in ("lt", "le") or not (is_constant(a).all() or is_constant(b).all()):
        return []
    (small, large), everything = (a, b) if holds else (b, a), np.full(len(a), np.inf, WIDE)
    gap = ((op == "lt") == holds) & is_integral(graph, a) & is_integral(graph, b)
    if not is_constant(large).all():
        return [(large, bounds(graph, small)[0] + gap, everything)]
    facts = [(small, -everything, greatest := bounds(graph, large)[1] - gap)]
    if (graph.codes(small) == CODES["wrap"]).all():
        # Compilers test both ends of a range at once, by comparing without the sign.
        inner, modulus = graph.a[small], bounds(graph, graph.c[small])[0]
        low, high = bounds(graph, inner)
        is_same = (graph.value_of(graph.b[small]) == 0) & (low + modulus > greatest) & (high < modulus)
        facts.append((inner, np.where(is_same, 0, -everything), np.where(is_same, greatest, everything)))
    return facts
