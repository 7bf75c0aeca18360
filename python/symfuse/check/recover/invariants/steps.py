"""Algebra on one step of a recurrence, for all the lanes that take the same step at once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from symfuse.check.arrays import distinct, members
from symfuse.check.execute.graph import FIRST_NODE, NAMES, Graph
from symfuse.ptx.pages import grown

Polynomial = dict[tuple[int, ...], Fraction]
"""For each sorted tuple of symbols, the coefficient of their product."""


class Mixed(Exception):
    """The lanes differ in something that matters, so each label's must be taken apart."""

    def __init__(self, labels: np.ndarray) -> None:
        self.labels = labels


def common(values: np.ndarray) -> Any:
    """The value that all lanes have."""
    if (values != values[0]).any():
        raise Mixed(values)
    return values[0].item()


def batches_of(graph: Graph, batches: Sequence[range], *ops: str) -> Iterator[np.ndarray]:
    for batch in batches:
        if len(batch) and NAMES[graph.op[batch.start]] in ops:
            graph.context.check_time()
            yield np.arange(batch.start, batch.stop, dtype=np.int32)


def in_step(batches: Iterable[np.ndarray], step: Callable[[np.ndarray], bool]) -> int:
    """Run a step on each batch of nodes, in parts that are alike. Returns how often it succeeded."""
    successes = 0
    for batch in batches:
        waiting = [batch]
        while waiting:
            ids = waiting.pop()
            try:
                successes += step(ids)
            except Mixed as mixed:
                waiting += [ids[where] for where in members(distinct([mixed.labels])[1])]
    return successes


def opened(graph: Graph, ids: np.ndarray) -> tuple[str, np.ndarray, np.ndarray, np.ndarray]:
    """The operation that all the lanes have, and its fields."""
    nodes = np.maximum(ids, 0)
    return NAMES[common(graph.op[nodes])], graph.a[nodes], graph.b[nodes], graph.c[nodes]


def overwrite(graph: Graph, ids: np.ndarray, equal: np.ndarray) -> bool:
    if equal.min() < FIRST_NODE:
        return False
    for field in (graph.op, graph.a, graph.b, graph.c):
        field[ids] = field[equal]
    return True


class Marks:
    """A small number for each node or element of an input, which is 0 until it is marked."""

    def __init__(self) -> None:
        self._table = np.zeros(1, np.uint8)

    def _places(self, ids: np.ndarray) -> np.ndarray:
        places = np.where(ids < 0, -2 * ids.astype(np.int64) - 1, 2 * ids.astype(np.int64))
        self._table = grown(self._table, int(places.max()) + 1)
        return places

    def __getitem__(self, ids: np.ndarray) -> np.ndarray:
        places = self._places(ids)
        return self._table[places]

    def mark(self, ids: np.ndarray, number: int) -> None:
        """The first mark stays."""
        places = self._places(ids)
        self._table[places[self._table[places] == 0]] = number


class Symbols(list[np.ndarray]):
    """Values that a step treats as unknowns, by number."""

    def of(self, ids: np.ndarray) -> Polynomial:
        return {(self.number(ids),): Fraction(1)}

    def number(self, ids: np.ndarray) -> int:
        for number, other in enumerate(self):
            if common(other == ids):
                return number
        self.append(ids)
        return len(self) - 1


def added(*parts: Polynomial) -> Polynomial:
    total: Polynomial = {}
    for part in parts:
        for symbols, coefficient in part.items():
            total[symbols] = total.get(symbols, 0) + coefficient
    return {symbols: coefficient for symbols, coefficient in total.items() if coefficient}


def scaled(value: Polynomial, factor: Fraction | int) -> Polynomial:
    return {symbols: coefficient * factor for symbols, coefficient in value.items()} if factor else {}


def multiplied(a: Polynomial, b: Polynomial) -> Polynomial:
    return added(*({tuple(sorted(x + y)): c * d} for x, c in a.items() for y, d in b.items()))


def constant(graph: Graph, ids: np.ndarray) -> Fraction | None:
    """The finite constant that all the lanes hold, if they hold constants."""
    if not common(np.isfinite(graph.value_of(ids))):
        return None
    return Fraction(graph.numbers[common(ids)])


def arithmetic(graph: Graph, ids: np.ndarray, of: Callable[[np.ndarray], Polynomial]) -> Polynomial | None:
    """A constant, or a node that is a polynomial in its operands, as one. `of` gives an operand."""
    op, a, b, c = opened(graph, ids)
    match op:
        case "const" if (value := constant(graph, ids)) is not None:
            return scaled({(): Fraction(1)}, value)
        case "add":
            return added(of(a), of(b))
        case "neg":
            return scaled(of(a), -1)
        case "mul":
            return multiplied(of(a), of(b))
        case "fma":
            return added(multiplied(of(a), of(b)), of(c))
        case "div" if divisor := constant(graph, b):
            return scaled(of(a), 1 / divisor)
    return None


class Pair:
    """Two values that a step compares. A case is the sign of their difference."""

    def __init__(self, graph: Graph, u: np.ndarray, v: np.ndarray) -> None:
        self.graph, self.u, self.v = graph, u, v

    def order(self, a: np.ndarray, b: np.ndarray) -> int:
        """1 if these are the pair, -1 if they are it in reverse, and otherwise 0."""
        forward, backward = (a == self.u) & (b == self.v), (a == self.v) & (b == self.u)
        return int(common(np.where(forward, 1, np.where(backward, -1, 0))))

    def truth(self, condition: np.ndarray, case: int) -> bool | None:
        op, a, b, _ = opened(self.graph, condition)
        if op not in ("lt", "le", "eq", "ne") or not (order := self.order(a, b)):
            return None
        return {"lt": case * order < 0, "le": case * order <= 0, "eq": case == 0, "ne": case != 0}[op]

    def chosen(self, ids: np.ndarray, case: int) -> np.ndarray | None:
        """The operand that a node is equal to in a case, if it chooses by the pair's order."""
        op, a, b, c = opened(self.graph, ids)
        if op == "select" and (holds := self.truth(a, case)) is not None:
            return b if holds else c
        if op in ("maximum", "minimum") and self.order(a, b):
            return self.u if (case >= 0) == (op == "maximum") else self.v
        return None
