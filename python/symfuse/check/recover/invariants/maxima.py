"""Running maxima whose rescaling is chosen by a branch or a select.

The invariant is that a state is a sum of terms t * exp(r * (u - m)), where m is the running maximum. A step
that compares u with v is expanded for each way that the comparison can go. It keeps the invariant if all
three expansions are that sum for m = max(u, v).
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from symfuse.check.execute import building
from symfuse.check.execute.graph import CODES, ONE, ZERO, Graph, is_special, one
from symfuse.check.recover.invariants.steps import (
    Pair,
    Polynomial,
    Symbols,
    added,
    arithmetic,
    batches_of,
    common,
    constant,
    in_step,
    opened,
    overwrite,
    scaled,
)

_DEEPEST = 7
_Terms = list[tuple[tuple[int, ...], Fraction, Fraction]]
"""For each term: its symbols, its rate r in exp(r * (u - v)), and its coefficient."""


class Maxima:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def restate(self, batches: Sequence[range]) -> int:
        graph = self.graph
        exponentials, choices = (
            {CODES[op] for op in ops} for ops in (("growth", "exp"), ("select", "minimum", "abs"))
        )
        if graph.made.isdisjoint(exponentials) or graph.made.isdisjoint(choices):
            return 0
        nodes = np.flatnonzero(graph.op[: graph.size] == CODES["maximum"])
        keys = _key(graph.a[nodes], graph.b[nodes])
        order = np.argsort(keys)
        # The kernel's own maxima, sorted by their operands.
        self._known = (
            np.append(keys[order], np.iinfo(np.int64).max),
            np.append(nodes[order], 0).astype(np.int32),
        )
        return len(nodes) and in_step(batches_of(graph, batches, "select", "add", "fma"), self._restate)

    def _pair_in(self, ids: np.ndarray, depth: int = 0) -> tuple[np.ndarray, np.ndarray] | None:
        """The values by whose order a step chooses: with a select, or with a minimum or a distance."""
        graph = self.graph
        op, a, b, c = opened(graph, ids)
        if op == "select" and depth <= 1:
            test, u, v, _ = opened(graph, a)
            return (u, v) if test in ("lt", "le") else None
        if op == "growth" and opened(graph, a)[0] == "minimum":
            return graph.a[a], graph.b[a]
        if op == "exp":
            size = building.peeled(graph, np.full(len(a), ONE, np.int32), a)[1]
            if opened(graph, size)[0] == "abs" and opened(graph, gap := graph.a[size])[0] == "add":
                u, v = (graph.a[gap], graph.b[gap])[:: 1 if opened(graph, graph.b[gap])[0] == "neg" else -1]
                return (u, graph.a[v]) if opened(graph, v)[0] == "neg" else None
        operands = (
            {"add": (a, b), "fma": (a, b, c)}.get(op, ())
            if not depth
            else (a, b) * (op == "mul" and depth == 1)
        )
        return next(filter(None, (self._pair_in(operand, depth + 1) for operand in operands)), None)

    def _maximum(self, u: np.ndarray, v: np.ndarray) -> np.ndarray:
        keys, nodes = self._known
        at = np.searchsorted(keys, _key(u, v))
        return np.where(keys[at] == _key(u, v), nodes[at], building.apply(self.graph, "maximum", u, v))

    def _restate(self, ids: np.ndarray) -> bool:
        graph = self.graph
        if (pair := self._pair_in(ids)) is None or common(is_special(pair[0]) | is_special(pair[1])):
            return False
        u, v = pair
        step = _Step(Pair(graph, u, v))
        less, tied, greater = (step.terms(ids, case) for case in (-1, 0, 1))
        if not _agree(less, tied, greater) or {n for term in less for n in term[0]} != step.used:
            return False
        top, total = self._maximum(u, v), one(ZERO)
        for (symbols, rate, coefficient), (_, other, _) in zip(less, greater, strict=True):
            term = one(graph.constant(coefficient))
            for symbol in symbols:
                term = building.apply(graph, "mul", term, step.symbols[symbol])
            if rate or other:
                scale, base = building.peeled(graph, np.full(len(u), ONE, np.int32), u if rate else v)
                size = np.full(len(u), graph.constant(rate or -other), np.int32)
                factor = building.growth(
                    graph, base, top, building.apply(graph, "mul", size, scale), size, True
                )
                term = building.apply(graph, "mul", term, factor)
            total = building.apply(graph, "add", total, term)
        return overwrite(graph, ids, total)


def _key(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (np.minimum(a, b).astype(np.int64) << 32) + np.maximum(a, b)


def _agree(less: _Terms, tied: _Terms, greater: _Terms) -> bool:
    """Whether each term is exp(r * (u - m)) or exp(r * (v - m)) or neither, the same way in every case."""
    if [(s, c) for s, _, c in less] != [(s, c) for s, _, c in greater]:
        return False
    rates = [(a[1], b[1]) for a, b in zip(less, greater, strict=True)]
    at_a_tie = [added(*({s: c} for s, _, c in terms)) for terms in (less, tied)]
    return (
        any(map(any, rates))
        and all(a >= 0 >= b and not a * b for a, b in rates)
        and at_a_tie[0] == at_a_tie[1]
    )


class _Step:
    """`rates` has the symbols that stand for exp(r * (u - v)), and `used` the others that are operands."""

    def __init__(self, pair: Pair) -> None:
        self.pair, self.graph = pair, pair.graph
        self.symbols, self.used = Symbols(), set[int]()
        self.rates: dict[int, Fraction] = {}
        self.newest = np.maximum(pair.u, pair.v)
        self._involved: dict[bytes, bool] = {}

    def terms(self, ids: np.ndarray, case: int) -> _Terms:
        found: dict[tuple[tuple[int, ...], Fraction], Fraction] = {}
        for symbols, coefficient in self._expand(ids, case, 0).items():
            key = (
                tuple(n for n in symbols if n >= 0),
                sum((self.rates[n] for n in symbols if n < 0), Fraction(0)),
            )
            found[key] = found.get(key, 0) + coefficient
        return sorted((*key, coefficient) for key, coefficient in found.items() if coefficient)

    def _expand(self, ids: np.ndarray, case: int, depth: int) -> Polynomial:
        if constant(self.graph, ids) is not None or self._involves_pair(ids, depth):
            if (chosen := self.pair.chosen(ids, case)) is not None:
                return self._expand(chosen, case, depth + 1)
            if (rate := self._rate(ids, case)) is not None:
                self.rates[symbol := -1 - len(self.rates)] = rate
                return {(symbol,): Fraction(1)}
            if (value := arithmetic(self.graph, ids, lambda x: self._expand(x, case, depth + 1))) is not None:
                return value
        self.used.add(self.symbols.number(ids))
        return self.symbols.of(ids)

    def _involves_pair(self, ids: np.ndarray, depth: int) -> bool:
        if (key := ids.tobytes()) not in self._involved:
            if depth > _DEEPEST or not common((ids > 0) & (ids != self.pair.u) & (ids != self.pair.v)):
                return False
            op, a, b, c = opened(self.graph, ids)
            operands = {"add": (a, b), "mul": (a, b), "neg": (a,), "fma": (a, b, c)}.get(op, ())
            self._involved[key] = (
                self.pair.chosen(ids, 0) is not None
                or self._rate(ids, 1) not in (None, 0)
                or self._rate(ids, -1) not in (None, 0)
                or any(self._involves_pair(operand, depth + 2) for operand in operands)
            )
        return self._involved[key]

    def _linear(self, ids: np.ndarray, case: int, depth: int = 0) -> Polynomial:
        """An exponent, down to the pair's values and what they are multiples of."""
        if (chosen := self.pair.chosen(ids, case)) is not None:
            return self._linear(chosen, case, depth)
        op, a, b, _ = opened(self.graph, ids)
        is_own = common((ids == self.pair.u) | (ids == self.pair.v))
        scales = op == "neg" or (op == "mul" and common(is_special(a) | is_special(b)))
        if op == "abs" and not is_own and (rate := self._multiple(self._linear(a, case), case)):
            return scaled(self._linear(a, case), -1 if rate * case < 0 else 1)
        if op == "const" or scales or (depth < 3 and not is_own and op in ("add", "fma")):
            value = arithmetic(
                self.graph, ids, lambda x: self._linear(x, case, depth + (not scales) + 3 * is_own)
            )
            return self.symbols.of(ids) if value is None else value
        return self.symbols.of(ids)

    def _multiple(self, value: Polynomial, case: int) -> Fraction | None:
        """r, if a value is r * (u - v)."""
        gap = added(self._linear(self.pair.u, case), scaled(self._linear(self.pair.v, case), -1))
        rate = next((value.get(symbols, Fraction(0)) / size for symbols, size in gap.items()), None)
        return rate if rate is not None and scaled(gap, rate) == value else None

    def _rate(self, ids: np.ndarray, case: int) -> Fraction | None:
        graph = self.graph
        op, a, b, c = opened(graph, ids)
        if op == "growth":
            p, q = (Fraction(graph.numbers[rate]) for rate in list(graph.rates)[common(c)])
            return self._multiple(
                added(scaled(self._linear(a, case), p), scaled(self._linear(b, case), -q)), case
            )
        return self._multiple(self._linear(a, case), case) if op == "exp" else None
