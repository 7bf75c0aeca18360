"""Integer arithmetic on data, in a graph of real numbers.

A node holds an integer's exact value. Sums and products are made of the operands before they wrapped, and
wrapped once where they are read, so that they can be put in any order. Where bounds show that nothing wraps,
no trace of the width is left.
"""

import numpy as np

from symfuse.check.execute import building
from symfuse.check.execute.bounds import WIDE, bounds, is_integral
from symfuse.check.execute.graph import CODES, ONE, ZERO, Graph, one

Limits = tuple[int, int]


def limits_of(bits: int, is_signed: bool) -> Limits:
    return (-(1 << bits - 1), (1 << bits - 1) - 1) if is_signed else (0, (1 << bits) - 1)


def number(graph: Graph, value: float) -> np.ndarray:
    return one(graph.constant(value))


def unwrapped(graph: Graph, ids: np.ndarray, modulus: int) -> np.ndarray:
    """Values that are congruent to these, modulo a power of two."""
    nodes = np.maximum(ids, 0)
    op, inner = graph.op[nodes], graph.a[nodes]
    result = np.where((op == CODES["wrap"]) & (graph.value_of(graph.c[nodes]) >= modulus), inner, ids)
    if len(where := np.flatnonzero((op == CODES["floor"]) & (graph.codes(inner) == CODES["div"]))):
        # A shift to the right sees no more of its operand than the modulus times its divisor.
        whole, divisor = graph.a[inner[where]], graph.b[inner[where]]
        size, length = graph.value_of(divisor), graph.value_of(graph.c[np.maximum(whole, 0)])
        shifts = (
            (graph.codes(whole) == CODES["wrap"]) & (np.frexp(size)[0] == 0.5) & (length >= modulus * size)
        )
        if shifts.any():
            result[where[shifts]] = divided(graph, "floordiv", graph.a[whole[shifts]], divisor[shifts])
    return result


def lies_in(graph: Graph, ids: np.ndarray, limits: Limits) -> np.ndarray:
    low, high = bounds(graph, ids)
    return np.asarray((low >= WIDE(limits[0])) & (high <= WIDE(limits[1])))


def wrapped(graph: Graph, ids: np.ndarray, limits: Limits) -> np.ndarray:
    """The congruent values in a range whose length is a power of two."""
    modulus = limits[1] - limits[0] + 1
    result = np.where(lies_in(graph, ids, limits), ids, unwrapped(graph, ids, modulus))
    if len(rest := np.flatnonzero(~lies_in(graph, result, limits))):
        result[rest] = building.apply(
            graph, "wrap", result[rest], number(graph, limits[0]), number(graph, modulus)
        )
    return result


def compare(graph: Graph, op: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`lt`, `le`, `eq` or `ne`, decided where the operands' ranges do that."""
    a, b = np.broadcast_arrays(a, b)
    (a_low, a_high), (b_low, b_high) = bounds(graph, a), bounds(graph, b)
    below, above = a_high < b_low, b_high < a_low
    holds, fails = {
        "lt": (below, b_high <= a_low),
        "le": (a_high <= b_low, above),
        "eq": (np.zeros_like(below), below | above),
        "ne": (below | above, np.zeros_like(below)),
    }[op]
    result = np.where(holds, ONE, ZERO).astype(np.int32)
    if len(rest := np.flatnonzero(~(holds | fails) | (a == graph.nan) | (b == graph.nan))):
        result[rest] = building.apply(graph, op, a[rest], b[rest])
    return result


def extreme(graph: Graph, op: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`maximum` or `minimum`, without an operand that can never win."""
    a, b = np.broadcast_arrays(a, b)
    (a_low, a_high), (b_low, b_high) = bounds(graph, a), bounds(graph, b)
    small, large = np.where(a_high <= b_low, a, b), np.where(a_high <= b_low, b, a)
    result = large if op == "maximum" else small
    if len(rest := np.flatnonzero((a_high > b_low) & (b_high > a_low))):
        result[rest] = building.apply(graph, op, a[rest], b[rest])
    return result


def truncated(graph: Graph, x: np.ndarray) -> np.ndarray:
    """Rounded toward zero."""
    result = x.copy()
    if len(rest := np.flatnonzero(~is_integral(graph, x))):
        x = x[rest]
        up, down = building.apply(graph, "ceil", x), building.apply(graph, "floor", x)
        result[rest] = building.select(graph, compare(graph, "lt", x, one(ZERO)), up, down)
    return result


def saturated(graph: Graph, x: np.ndarray, limits: Limits) -> np.ndarray:
    """A float as an integer, as a GPU converts it."""
    x = extreme(graph, "maximum", truncated(graph, x), number(graph, limits[0]))
    return extreme(graph, "minimum", x, number(graph, limits[1]))


def divided(graph: Graph, op: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One of the algebra's four divisions of integers. Like any quotient, it needs a divisor other than 0."""
    exact = building.apply(graph, "div", a, b)
    whole = building.apply(graph, "floor", exact) if op in ("floordiv", "mod") else truncated(graph, exact)
    if op in ("floordiv", "quotient"):
        return whole
    return building.apply(graph, "sub", a, building.apply(graph, "mul", b, whole))


def shifted_right(graph: Graph, x: np.ndarray, count: int) -> np.ndarray:
    return divided(graph, "floordiv", x, number(graph, 1 << count)) if count else x


def field(graph: Graph, x: np.ndarray, start: int, length: int) -> np.ndarray:
    """Some adjacent bits, as a number that is not negative."""
    return wrapped(
        graph, shifted_right(graph, unwrapped(graph, x, 1 << start + length), start), limits_of(length, False)
    )


def adjacent_bits(mask: int) -> tuple[int, int] | None:
    """Where the ones of a mask start, and how many there are, if they are adjacent."""
    start = (mask & -mask).bit_length() - 1
    return (start, mask.bit_count()) if mask > 0 and mask >> start == (1 << mask.bit_count()) - 1 else None


def bitwise(graph: Graph, op: str, a: np.ndarray, b: np.ndarray, bits: int) -> np.ndarray:
    """`and`, `or` or `xor`, as a value that is congruent to the result."""
    for value, mask in ((a, b), (b, a)) if op == "and" else ():
        known = graph.numbers.get(int(mask[0])) if (mask == mask[0]).all() else None
        if known is not None and (ones := adjacent_bits(int(known) % (1 << bits))):
            return building.apply(graph, "mul", field(graph, value, *ones), number(graph, 1 << ones[0]))
    signed = limits_of(bits, True)
    return building.apply(graph, f"bit{op}", wrapped(graph, a, signed), wrapped(graph, b, signed))
