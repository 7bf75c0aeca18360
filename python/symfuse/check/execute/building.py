"""Adds operations to a graph, folding constants and poisons and giving common idioms one spelling."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from itertools import product

import numpy as np

from symfuse.algebra import OPERATORS, REDUCTIONS, DType
from symfuse.check.arrays import distinct
from symfuse.check.execute.finiteness import take_as_finite
from symfuse.check.execute.graph import (
    CODES,
    MINUS_ONE,
    NAMES,
    ONE,
    ZERO,
    Graph,
    Number,
    Sameness,
    is_constant,
    is_poison,
    is_special,
    one,
)
from symfuse.prove.approximate import LOWEST

_EXACT = {"add", "mul", "div", "neg", "abs", "maximum", "minimum", "lt", "le", "eq", "ne"}
_LOGIC = {"and": min, "or": max, "xor": lambda a, b: a != b, "not": lambda a: 1 - a}
_ON_INTEGERS: dict[str, Callable[..., int]] = {
    "wrap": lambda value, least, length: (value - least) % length + least,
    "bitand": operator.and_,
    "bitor": operator.or_,
    "bitxor": operator.xor,
}
_KEEPS_NAN_OUT = {"maximum", "minimum", "lt", "le", "eq", "ne", "pow", *_LOGIC}
_HUGE = 1e36
_MOST_RECENT = 8


def apply(graph: Graph, op: str, *operands: np.ndarray, share: bool = False) -> np.ndarray:
    """An element-wise operation. Each operand has one id a lane, or one for all."""
    if op == "select":
        return select(graph, *operands)
    if op == "sub":
        return apply(graph, "add", operands[0], apply(graph, "neg", operands[1], share=share), share=share)
    if op == "exp":
        return exponential(graph, operands[0])
    share = share or op in ("maximum", "minimum")
    if not any(is_special(operand).any() for operand in operands):
        return graph.nodes(op, *operands, share=share)
    if op == "fma":
        return apply(graph, "add", apply(graph, "mul", *operands[:2], share=share), operands[2], share=share)
    return _finish(graph, op, operands, _folded(graph, op, np.broadcast_arrays(*operands)), share)


def _finish(
    graph: Graph, op: str, operands: tuple[np.ndarray, ...], result: np.ndarray, share: bool
) -> np.ndarray:
    """Make nodes for the lanes where `result` is still 0."""
    if len(rest := np.flatnonzero(result == 0)):
        operands = tuple(operand if len(operand) == 1 else operand[rest] for operand in operands)
        if any(_is_not_finite(graph, operand).any() for operand in operands):
            graph.all_finite = False
        graph.holds_lowest |= op not in ("lt", "le") and any(
            (graph.value_of(x) <= LOWEST).any() for x in operands
        )
        result[rest] = graph.nodes(op, *operands, share=share)
    return result


def _is_not_finite(graph: Graph, ids: np.ndarray) -> np.ndarray:
    return np.isinf(graph.value_of(ids)) | (ids == graph.nan)


def _evaluate(op: str, numbers: list[Number]) -> Number:
    if op in _LOGIC:
        return Fraction(_LOGIC[op](*numbers))  # type: ignore[operator]
    if op in _ON_INTEGERS:
        return Fraction(_ON_INTEGERS[op](*map(int, numbers)))
    if op in ("floor", "ceil") and isinstance(numbers[0], Fraction):
        return Fraction(getattr(math, op)(numbers[0]))
    if (
        op in _EXACT
        and all(isinstance(number, Fraction) for number in numbers)
        and (op != "div" or numbers[1])
    ):
        exact = Fraction(np.asarray(OPERATORS[op].numpy(*(np.array([n], object) for n in numbers))).item())
        return exact if exact.denominator.bit_length() < 1024 else float(exact)
    return float(OPERATORS[op].numpy(*(np.array([float(number)]) for number in numbers))[0])


def _folded(graph: Graph, op: str, operands: tuple[np.ndarray, ...]) -> np.ndarray:
    """The id that each lane folds to, or 0. Later rules override earlier ones."""
    result = np.zeros(len(operands[0]), np.int32)
    constant = [is_constant(operand) for operand in operands]
    if len(operands) == 2:
        for side in (0, 1):
            if constant[side].any():
                _identities(graph, op, side, operands[side], operands[1 - side], ~constant[1 - side], result)
    if len(where := np.flatnonzero(reduce(np.logical_and, constant))):
        first, inverse = distinct([operand[where] for operand in operands])
        numbers = ([graph.numbers[operand[lane]] for operand in operands] for lane in where[first])
        result[where] = np.array([graph.constant(_evaluate(op, row)) for row in numbers])[inverse]
    for operand in operands:
        if op not in _KEEPS_NAN_OUT:
            result[operand == graph.nan] = graph.nan
    for operand in operands:
        np.copyto(result, operand, where=is_poison(operand))
    if op in ("and", "or"):  # A known operand that decides the result makes the other one irrelevant.
        decisive = ZERO if op == "and" else ONE
        result[(operands[0] == decisive) | (operands[1] == decisive)] = decisive
    return result


def _identities(
    graph: Graph,
    op: str,
    side: int,
    known: np.ndarray,
    other: np.ndarray,
    open: np.ndarray,
    result: np.ndarray,
) -> None:
    """Fold lanes where operand number `side` is a constant and the other one is not."""

    def fold(where: np.ndarray, value: np.ndarray | int) -> None:
        np.copyto(result, value, where=where & open, casting="unsafe")

    def fold_finite(where: np.ndarray, value: np.ndarray | int) -> None:
        if graph.all_finite and (where & open).any():
            take_as_finite(graph, other[where & open])
            fold(where, value)

    def fold_lowest(where: np.ndarray, value: np.ndarray) -> None:
        if (where & open).any() and graph.all_finite and graph.context.assume("lowest-as-infinity"):
            fold(where, value)

    value = graph.value_of(known)
    infinite = np.isinf(value)
    if op == "add":
        fold(known == ZERO, other)
        fold_finite(infinite, known)
        fold_lowest((value <= LOWEST) & np.isfinite(value), known)
    elif op == "mul":
        fold(known == ONE, other)
        fold_finite(known == ZERO, ZERO)
    elif op in ("div", "pow") and side == 1:
        fold(known == ONE, other)
    elif op in ("maximum", "minimum"):
        value = value if op == "maximum" else -value
        fold(value == -math.inf, other)
        fold_lowest((value <= LOWEST) & np.isfinite(value), other)
    elif op in ("lt", "le"):
        fold_finite(infinite, np.where((value < 0) == (side == 0), ONE, ZERO))
        is_beyond = (value <= LOWEST) & np.isfinite(value) & (not graph.holds_lowest)
        fold_lowest(is_beyond, one(ONE if side == 0 else ZERO))
    elif op in ("eq", "ne"):
        fold_finite(infinite, ZERO if op == "eq" else ONE)
    elif op in ("and", "or", "xor"):
        fold(known == (ONE if op == "and" else ZERO), other)


def restrict(graph: Graph, ids: np.ndarray, condition: np.ndarray, holds: bool) -> np.ndarray:
    """What values are, given the truth of a condition that they may select on."""
    nodes = np.maximum(ids, 0)
    decided = (graph.op[nodes] == CODES["select"]) & (graph.a[nodes] == condition)
    return np.where(decided, (graph.b if holds else graph.c)[nodes], ids)


def select(graph: Graph, condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    condition, a, b = np.broadcast_arrays(condition, a, b)
    a, b = restrict(graph, a, condition, True), restrict(graph, b, condition, False)
    while (negated := graph.codes(condition) == CODES["not"]).any():
        condition = np.where(negated, graph.a[np.maximum(condition, 0)], condition)
        a, b = np.where(negated, b, a), np.where(negated, a, b)
        a, b = restrict(graph, a, condition, True), restrict(graph, b, condition, False)
    result = np.where(is_poison(condition), condition, 0).astype(np.int32)
    nodes = np.maximum(condition, 0)
    orders = np.isin(graph.op[nodes], (CODES["lt"], CODES["le"]))
    for op, low, high in (("minimum", a, b), ("maximum", b, a)):
        if len(where := np.flatnonzero(orders & (graph.a[nodes] == low) & (graph.b[nodes] == high))):
            # Registers that hold one value are merged one by one after a branch, and must stay one value.
            key = op, a[where].tobytes(), b[where].tobytes()
            if key not in graph.recent:
                graph.recent = dict(list(graph.recent.items())[-_MOST_RECENT:]) | {
                    key: apply(graph, op, a[where], b[where])
                }
            result[where] = graph.recent[key]
    result = np.where((condition == ONE) | (a == b), a, np.where(condition == ZERO, b, result))
    for holds, more, total in ((True, a, b), (False, b, a)):
        addends = np.where(result == 0, _added_to(graph, more, total), 0)
        if len(where := np.flatnonzero(addends)):
            arms = (addends[where], one(ZERO))[:: 1 if holds else -1]
            result[where] = apply(graph, "add", total[where], select(graph, condition[where], *arms))
    return _finish(graph, "select", (condition, a, b), result, share=True)


def _added_to(graph: Graph, more: np.ndarray, total: np.ndarray) -> np.ndarray:
    """What a value adds to a running total, or 0. A sum that grows under a condition then stays one sum."""
    found, nodes, earlier = np.zeros(len(more), np.int32), np.maximum(more, 0), np.maximum(total, 0)
    op, a, b = graph.op[nodes], graph.a[nodes], graph.b[nodes]
    adds, fuses = (
        (op == CODES["add"]) & ((a == total) | (b == total)),
        (op == CODES["fma"]) & (graph.c[nodes] == total),
    )
    if not (adds | fuses).any():
        return found
    starts = (graph.op[earlier] == CODES["select"]) & (
        (graph.b[earlier] == ZERO) | (graph.c[earlier] == ZERO)
    )
    is_total = starts | np.isin(graph.op[earlier], (CODES["add"], CODES["fma"]))
    found[adds & is_total] = np.where(a == total, b, a)[adds & is_total]
    if (fuses := fuses & is_total).any():
        found[fuses] = apply(graph, "mul", a[fuses], b[fuses])
    return found


def gather(graph: Graph, first: np.ndarray, index: np.ndarray, stride: int) -> np.ndarray:
    """The elements of an input that lie `index * stride` after some others."""
    first, index = np.broadcast_arrays(first, index)
    result = np.where(is_poison(first), first, np.where(is_poison(index), index, 0)).astype(np.int32)
    fixed = is_constant(index) & (result == 0)
    result[fixed] = first[fixed] - stride * graph.value_of(index[fixed]).astype(np.int64)
    return _finish(graph, "gather", (first, index, one(graph.constant(stride))), result, share=True)


def pick(
    graph: Graph, items: np.ndarray, lengths: np.ndarray, index: np.ndarray, runs: np.ndarray | None = None
) -> np.ndarray:
    """One item of each run, or of those with the numbers `runs`, by an index from 0."""
    runs = np.arange(len(lengths)) if runs is None else runs
    vectors, starts, lengths = (
        graph.vectors(items, lengths)[runs],
        (np.cumsum(lengths) - lengths)[runs],
        lengths[runs],
    )
    index = np.broadcast_to(index, lengths.shape)
    result = np.where(is_poison(index), index, 0).astype(np.int32)
    fixed = (is_constant(index) | (lengths == 1)) & (result == 0)
    places = np.nan_to_num(graph.value_of(index[fixed])).clip(0, lengths[fixed] - 1).astype(np.int64)
    result[fixed] = items[starts[fixed] + places]
    graph.all_finite &= not _is_not_finite(graph, items).any()
    if len(rest := np.flatnonzero(result == 0)):
        result[rest] = graph.nodes("pick", vectors[rest], index[rest])
    return result


def fold(graph: Graph, reduction: str, rows: np.ndarray) -> np.ndarray:
    """A reduction of each row of a matrix."""
    neutral = graph.constant(REDUCTIONS[reduction].identity(DType.F64))
    if not rows.shape[1]:
        return np.full(len(rows), neutral, np.int32)
    special = is_special(rows)
    if not special.any():
        return rows[:, 0] if rows.shape[1] == 1 else graph.nodes(reduction, graph.vectors(rows))
    operator, result = REDUCTIONS[reduction].operator, np.full(len(rows), neutral, np.int32)
    lengths = (~special).sum(axis=1)
    if lengths.any():
        result[lengths > 0] = graph.nodes(reduction, graph.vectors(rows[~special], lengths[lengths > 0]))
    constants = np.where(special, rows, neutral).astype(np.int32)
    while constants.shape[1] > 1:
        constants = np.pad(constants, ((0, 0), (0, constants.shape[1] % 2)), constant_values=neutral)
        constants = apply(graph, operator, constants[:, ::2].ravel(), constants[:, 1::2].ravel())
        constants = constants.reshape(len(rows), -1)
    return apply(graph, operator, result, constants[:, 0])


def dot(graph: Graph, left: np.ndarray, right: np.ndarray, addend: np.ndarray) -> np.ndarray:
    """Products of vectors; see `checked_vectors` for the negative entries."""
    result = graph.nodes("dot", np.maximum(left, 0), np.maximum(right, 0), addend)
    graph.all_finite &= not _is_not_finite(graph, addend).any()
    for poison in (np.where(is_poison(addend), addend, 0), -left, -right):
        np.copyto(result, poison, where=poison > 0)
    return result


def rescales(graph: Graph, a: int, b: int) -> bool:
    """Whether a product is that of a partial sum and an exponential, and so no term of a dot product."""
    if not graph.rates or min(a, b) < 0:
        return False
    ops = {NAMES[graph.op[a]], NAMES[graph.op[b]]}
    return "growth" in ops and not ops.isdisjoint(("add", "fma", "dot"))


def checked_vectors(graph: Graph, rows: np.ndarray) -> np.ndarray:
    """Vectors for `dot`. A row that holds a poison is given as minus that poison."""
    vectors = graph.vectors(rows)
    if is_special(rows).any():
        graph.all_finite &= not _is_not_finite(graph, rows).any()
        poison = np.where(is_poison(rows), rows, 0).max(axis=1)
        vectors = np.where(poison > 0, -poison, vectors)
    return vectors


def peeled(graph: Graph, factor: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Move negations and finite constant factors out of values and into `factor`."""
    while True:
        nodes = np.maximum(ids, 0)
        op, a, b = graph.op[nodes], graph.a[nodes], graph.b[nodes]
        negates, multiplies = op == CODES["neg"], op == CODES["mul"]
        left, right = (multiplies & np.isfinite(graph.value_of(operand)) for operand in (a, b))
        if not (negates | left | right).any():
            return factor, ids
        found = np.select([negates, left, right], [MINUS_ONE, a, b], ONE).astype(np.int32)
        factor, ids = apply(graph, "mul", factor, found), np.select([negates | right, left], [a, b], ids)


def exponential(graph: Graph, exponent: np.ndarray, scale: int = ONE) -> np.ndarray:
    """exp(scale * exponent). That of a difference is a `growth`, whose shift a later factor can cancel."""
    factor, base = peeled(graph, np.full(len(exponent), scale, np.int32), exponent)
    result, nodes = np.zeros(len(base), np.int32), np.maximum(base, 0)
    op = graph.op[nodes]
    if len(where := np.flatnonzero((op == CODES["add"]) | (op == CODES["fma"]))):
        nodes, fused = nodes[where], op[where] == CODES["fma"]
        first, second = graph.a[nodes], np.where(fused, graph.c[nodes], graph.b[nodes])
        if fused.any():
            first[fused] = apply(graph, "mul", first[fused], graph.b[nodes[fused]])
        (p, u), (q, v) = peeled(graph, factor[where], first), peeled(graph, factor[where], second)
        swap = graph.value_of(p) < 0
        p, u, q, v = np.where(swap, q, p), np.where(swap, v, u), np.where(swap, p, q), np.where(swap, u, v)
        differs = (graph.value_of(p) > 0) & (graph.value_of(q) < 0) & ~is_special(u) & ~is_special(v)
        if differs.any():
            rates = p[differs], apply(graph, "neg", q[differs])
            result[where[differs]] = growth(graph, u[differs], v[differs], *rates)
        shift = np.fmin(graph.value_of(p) * graph.value_of(u), graph.value_of(q) * graph.value_of(v))
        if (shift < -_HUGE).any() and graph.all_finite and graph.context.assume("lowest-as-infinity"):
            result[where[shift < -_HUGE]] = ZERO
    if len(rest := np.flatnonzero(result == 0)):
        operands = (apply(graph, "mul", one(scale), exponent[rest]),)
        result[rest] = _finish(graph, "exp", operands, _folded(graph, "exp", operands), share=False)
    return result


def growth(
    graph: Graph, u: np.ndarray, v: np.ndarray, p: np.ndarray, q: np.ndarray, share: bool = False
) -> np.ndarray:
    first, inverse = distinct([p, q])
    rates = [graph.rates.setdefault((int(p[lane]), int(q[lane])), len(graph.rates)) for lane in first]
    return graph.nodes("growth", u, v, np.array(rates, np.int32)[inverse], share=share)


def _same_rate(graph: Graph, p: np.ndarray, q: np.ndarray) -> np.ndarray:
    close = np.abs(graph.values[p] / graph.values[q] - 1) <= graph.context.tolerance
    return close if (close & (p != q)).any() and graph.context.assume("rounded-constant") else p == q


def telescope(graph: Graph, x: np.ndarray, y: np.ndarray, same: Sameness) -> np.ndarray:
    """x * y, where exp(a - b) * exp(b - c) becomes exp(a - c): the step of every online softmax."""
    result = np.where(x == ONE, y, np.where(y == ONE, x, 0)).astype(np.int32)
    if not len(rest := np.flatnonzero(result == 0)):
        return result
    first, inverse = distinct([x[rest], y[rest]])
    x, y, rates = x[rest[first]], y[rest[first]], np.array([*graph.rates, (0, 0)], np.int32)
    merged = np.zeros(len(x), np.int32)
    both = np.flatnonzero((graph.codes(x) == CODES["growth"]) & (graph.codes(y) == CODES["growth"]))
    # Threads may each have computed the shift that they share, so nodes that differ are compared as
    # expressions.
    for test, (near, far) in product((np.equal, same), ((y, x), (x, y))):
        both = both[merged[both] == 0]
        inner, outer = near[both], far[both]
        inner_rates, outer_rates = rates[graph.c[inner]], rates[graph.c[outer]]
        meet = test(graph.b[inner], graph.a[outer])
        meet[meet] = _same_rate(graph, inner_rates[meet, 1], outer_rates[meet, 0])
        if meet.any():
            ends = graph.a[inner[meet]], graph.b[outer[meet]], inner_rates[meet, 0], outer_rates[meet, 1]
            merged[both[meet]] = growth(graph, *ends, share=True)
    if (merged == 0).any():
        merged[merged == 0] = apply(graph, "mul", x[merged == 0], y[merged == 0])
    result[rest] = merged[inverse]
    return result
