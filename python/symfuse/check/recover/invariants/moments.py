"""Running means and second moments, as in Welford's and Chan's updates.

The invariant of a mean is S / n, where the *total* S is the sum of its *members*: values, or other totals.
That of a variance or a covariance is s * (Q - S * T / n), where Q holds no total. A step keeps one if its
polynomial can be brought to that form. Coefficients such as 1 / 3 are taken up to their rounding.
"""

import contextlib
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from symfuse.check.execute import building
from symfuse.check.execute.finiteness import take_as_finite
from symfuse.check.execute.graph import CODES, FIRST_NODE, NAMES, ZERO, Graph, is_constant, is_special, one
from symfuse.check.recover.invariants.steps import (
    Marks,
    Polynomial,
    Symbols,
    added,
    arithmetic,
    batches_of,
    common,
    in_step,
    multiplied,
    opened,
    overwrite,
    scaled,
)

_MOST_EXPANSIONS, _DEEPEST, _LONGEST_SPINE = 8, 10, 3
_ARITIES = {"neg": 1, "add": 2, "mul": 2, "div": 2, "fma": 3}
_VALUE, _MEMBER, _TOTAL, _SQUARES = range(4)


class _Open(Exception):
    """A value is no small polynomial in the members and totals."""


class Moments:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.kinds, self.means = Marks(), Marks()
        self.totals: dict[tuple[int, ...], int] = {}
        self.members: dict[int, tuple[int, ...]] = {}
        self.counts: dict[int, int] = {}

    def restate(self, batches: Sequence[range]) -> int:
        means = in_step(batches_of(self.graph, batches, "add", "fma", "mul", "div"), self._restate_mean)
        spreads = batches_of(self.graph, batches if self.totals else (), "add", "fma", "mul", "dot")
        return means + in_step(spreads, self._restate_spread)

    def _kind(self, ids: np.ndarray) -> int:
        return int(common(self.kinds[ids]))

    def _is_mean(self, ids: np.ndarray) -> bool:
        return bool(common(self.means[ids]))

    def _close(self, a: Fraction, b: Fraction, size: Fraction) -> bool:
        context = self.graph.context
        return a == b or (abs(a - b) <= context.tolerance * abs(size) and context.assume("rounded-constant"))

    def _scales(self, ids: np.ndarray) -> bool:
        graph, nodes = self.graph, np.maximum(ids, 0)
        multiplies = np.isin(graph.op[nodes], (CODES["mul"], CODES["fma"], CODES["div"]))
        return bool(common(multiplies & (is_constant(graph.a[nodes]) | is_constant(graph.b[nodes]))))

    def _restate_mean(self, ids: np.ndarray) -> bool:
        """The newest operand is opened until all that are left have the same share."""
        graph, symbols = self.graph, Symbols()
        op, a, b, _ = opened(graph, ids)
        if not (self._scales(ids) or (op == "add" and (self._scales(a) or self._scales(b)))):
            return False

        def operand(x: np.ndarray) -> Polynomial:
            is_open = opened(graph, x)[0] in ("const", "neg") or self._is_mean(x)
            return (
                found if is_open and (found := arithmetic(graph, x, operand)) is not None else symbols.of(x)
            )

        value, replaced = symbols.of(ids), set[int]()
        for _ in range(_MOST_EXPANSIONS):
            linear = [n for (n,) in value if self._kind(symbols[n]) == _VALUE and self._is_linear(symbols[n])]
            if not linear:
                return False
            newest = max(linear, key=lambda n: int(symbols[n][0]))
            if (found := arithmetic(graph, symbols[newest], operand)) is None:
                return False
            value = added(scaled(found, value.pop((newest,))), value)
            replaced.add(newest)
            if any(len(term) != 1 for term in value):
                return False
            if len(value) > 1 and (count := self._count(value, symbols)):
                total = self._total([symbols[n] for (n,) in value], abs(count))
                for number in set(range(len(symbols))) - replaced - {n for (n,) in value}:
                    take_as_finite(graph, symbols[number])
                self.means.mark(ids, 1)
                return overwrite(
                    graph, ids, graph.nodes("mul", total, one(graph.constant(Fraction(1, count))))
                )
        return False

    def _is_linear(self, ids: np.ndarray) -> bool:
        return opened(self.graph, ids)[0] in ("add", "neg") or self._scales(ids)

    def _count(self, value: Polynomial, symbols: Symbols) -> int | None:
        """n, if each operand has the share 1 / n, and they may have that many values among them.

        It is negative for the mean of values that are negated.
        """
        count = round(1 / next(iter(value.values())))
        held = sum(common(np.array([self.counts.get(i, 1) for i in symbols[n].tolist()])) for (n,) in value)
        share = Fraction(1, count or 1)
        if held < abs(count) and any(self._follows_a_mean(int(symbols[n][0])) for (n,) in value):
            return None  # It is a moment that is divided by its count.
        return (
            count
            if abs(count) >= held and all(self._close(c, share, share) for c in value.values())
            else None
        )

    def _follows_a_mean(self, identifier: int, depth: int = 6) -> bool:
        graph = self.graph
        is_mean = self._is_mean(one(identifier))
        if is_mean or not depth or identifier < FIRST_NODE or self._kind(one(identifier)):
            return is_mean
        operands = (graph.a, graph.b, graph.c)[: _ARITIES.get(NAMES[graph.op[identifier]], 0)]
        return any(self._follows_a_mean(int(field[identifier]), depth - 1) for field in operands)

    def _total(self, members: list[np.ndarray], count: int) -> np.ndarray:
        rows = np.sort(np.stack(members, axis=1), axis=1)
        keys = list(map(tuple, rows.tolist()))
        for key, total in zip(keys, building.fold(self.graph, "sum", rows).tolist(), strict=True):
            if self.totals.setdefault(key, total) == total:
                self.members[total], self.counts[total] = key, count
        totals = np.array([self.totals[key] for key in keys], np.int32)
        self.kinds.mark(totals, _TOTAL)
        self.kinds.mark(rows.ravel(), _MEMBER)
        return totals

    def _restate_spread(self, ids: np.ndarray) -> bool:
        op = opened(self.graph, ids)[0]
        if op == "dot":
            return self._restate_dot(ids)
        if self._kind(ids) or self._is_mean(ids):
            return False
        symbols = Symbols()
        value = self._in_one_basis(self._summands(ids, symbols, 0), symbols)
        if (found := self._completed(value, symbols)) is None:
            return False
        graph, (totals, factor, scale, rest) = self.graph, found
        squares = one(ZERO)
        for term, coefficient in rest.items():
            product = one(graph.constant(coefficient))
            for symbol in term:
                product = building.apply(graph, "mul", product, symbols[symbol])
            squares = building.apply(graph, "add", squares, product)
        self.kinds.mark(squares, _SQUARES)
        take_as_finite(
            graph,
            np.concatenate(
                [ids[:0], *(x for n, x in enumerate(symbols) if not any(n in term for term in value))]
            ),
        )
        square = building.apply(graph, "mul", one(graph.constant(factor)), graph.nodes("mul", *totals))
        return overwrite(
            graph,
            ids,
            graph.nodes("add", building.apply(graph, "mul", one(graph.constant(scale)), squares), square),
        )

    def _restate_dot(self, ids: np.ndarray) -> bool:
        """A run of multiply-adds that was taken for a dot product is so many steps."""
        graph, length = self.graph, common(self.graph.pool[self.graph.a[ids]])
        if not length:
            return False
        left, right = (
            graph.contents(field[ids])[0].reshape(-1, length).T.copy() for field in (graph.a, graph.b)
        )
        try:
            self._closed(left[-1], Symbols(), 0), self._closed(right[-1], Symbols(), 0)
        except _Open:
            return False
        total, successes = graph.c[ids], 0
        for factors in zip(left, right, strict=True):
            graph.context.check_time()
            total = building.apply(graph, "fma", *factors, total)
            successes += in_step(
                [total[~is_special(total)]] if (~is_special(total)).any() else [], self._restate_spread
            )
        return successes > 0 and overwrite(graph, ids, total)

    def _closed(self, ids: np.ndarray, symbols: Symbols, depth: int) -> Polynomial:
        if self._kind(ids):
            return symbols.of(ids)
        value = depth < _DEEPEST and arithmetic(
            self.graph, ids, lambda x: self._closed(x, symbols, depth + 1)
        )
        if not isinstance(value, dict) or any(len(term) > 2 for term in value):
            raise _Open
        return value

    def _summands(self, ids: np.ndarray, symbols: Symbols, depth: int) -> Polynomial:
        """What is added to a moment and has nothing to do with the means stays an unknown."""
        with contextlib.suppress(_Open):
            return self._closed(ids, symbols, 0)
        op, a, b, c = opened(self.graph, ids)
        if depth < _LONGEST_SPINE and op == "add":
            return added(self._summands(a, symbols, depth + 1), self._summands(b, symbols, depth + 1))
        with contextlib.suppress(_Open):
            if depth < _LONGEST_SPINE and op == "fma":
                product = multiplied(self._closed(a, symbols, 0), self._closed(b, symbols, 0))
                return added(product, self._summands(c, symbols, depth + 1))
        return symbols.of(ids)

    def _in_one_basis(self, value: Polynomial, symbols: Symbols) -> Polynomial:
        """A new total gives way to its members, where those stand beside it."""
        for symbol in sorted(
            {n for term in value for n in term if self._kind(symbols[n]) == _TOTAL},
            key=lambda n: -int(symbols[n][0]),
        ):
            rows = [self.members[total] for total in symbols[symbol].tolist()]
            common(np.array(list(map(len, rows))))
            parts = added(*(symbols.of(column) for column in np.array(rows, np.int32).T.copy()))
            if any(n in term for term in value for (n,) in parts):
                value = added(*(_substituted(term, c, symbol, parts) for term, c in value.items()))
        return value

    def _completed(
        self, value: Polynomial, symbols: Symbols
    ) -> tuple[list[np.ndarray], Fraction, Fraction, Polynomial] | None:
        """Complete the square. Gives the totals, the factor of their product, s, and Q."""
        pairs = [term for term in value if len(term) == 2]

        def partners(symbol: int) -> list[int]:
            return sorted({sum(term) - symbol for term in pairs if symbol in term})

        if not pairs or len(right := partners(pairs[0][0])) < 2:
            return None
        left = partners(right[0])
        if (first := self._total_of([symbols[n] for n in left])) is None:
            return None
        if (second := self._total_of([symbols[n] for n in right])) is None:
            return None
        totals = [first, second]
        square = multiplied({(n,): Fraction(1) for n in left}, {(n,): Fraction(1) for n in right})
        crossed = [term for term in square if term[0] != term[1]]
        factor = min(value.get(term, Fraction(0)) / square[term] for term in crossed)
        scale = -factor * common(np.array([self.counts[total] for total in totals[0].tolist()]))
        if scale <= 0:
            return None
        rest: Polynomial = {}
        for term, coefficient in added(value, scaled(square, -factor)).items():
            if not (term in square and self._close(coefficient, Fraction(0), 4 * factor)):
                rest[term] = self._tidy(coefficient / scale)
        holds_totals = any(self._kind(symbols[n]) == _TOTAL for term in rest for n in term)
        return None if holds_totals or not rest else (totals, factor, self._tidy(scale), rest)

    def _total_of(self, members: list[np.ndarray]) -> np.ndarray | None:
        """The last step of a mean is not computed if only the moment is used."""
        rows = np.sort(np.stack(members, axis=1), axis=1).tolist()
        found = np.array([self.totals.get(tuple(row), 0) for row in rows], np.int32)
        if common(found > 0):
            return found
        if len(members) < 2 or _TOTAL not in map(self._kind, members):
            return None
        return self._total(
            members, common(np.array([sum(self.counts.get(i, 1) for i in row) for row in rows]))
        )

    def _tidy(self, number: Fraction) -> Fraction:
        """The whole number or reciprocal of one that a coefficient was rounded from."""
        size = abs(number)
        tidy = Fraction(round(size)) if size >= 1 else Fraction(1, round(1 / size))
        return tidy * int(math.copysign(1, number)) if self._close(size, tidy, size) else number


def _substituted(term: tuple[int, ...], coefficient: Fraction, symbol: int, parts: Polynomial) -> Polynomial:
    product: Polynomial = {(): coefficient}
    for factor in term:
        product = multiplied(product, parts if factor == symbol else {(factor,): Fraction(1)})
    return product
