"""The position of a maximum or a minimum, carried along with it.

The invariant is that an index is the first position, among some that have been seen, of their extreme value.
A step that chooses between two indices keeps it if it takes that of the better value, and at a tie the lower
one. An index that has seen the positions 0 to n - 1 is then the `argmax` of their values.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations, product

import numpy as np

from symfuse.check.execute import building
from symfuse.check.execute.graph import FIRST_NODE, NAMES, ONE, ZERO, Graph
from symfuse.check.recover.invariants.steps import batches_of, overwrite

_DEEPEST = 8
_COMPARISONS = {"lt": (-1,), "le": (-1, 0), "eq": (0,), "ne": (-1, 1)}
_ARITIES = {"not": 1, "and": 2, "or": 2, "xor": 2, "select": 3, "maximum": 2, "minimum": 2}
_Orders = dict[tuple[int, int], int]
"""The sign of the difference of some pairs of values."""


@dataclass(frozen=True)
class _Merge:
    """Two indices, each with the value at it. `sign` is 1 where the greater wins, and -1 where the less does.

    The result lies from `least` to `greatest`.
    """

    indices: tuple[int, int]
    values: tuple[int, int]
    sign: int
    least: float
    greatest: float


def restate_positions(graph: Graph, batches: Sequence[range]) -> int:
    positions = _Positions(graph)
    for batch in batches_of(graph, batches, "select"):
        are_indices = [
            (graph.value_of(arm) % 1 == 0)
            | np.isin(graph.codes(arm), [NAMES.index("select"), NAMES.index("minimum")])
            for arm in (graph.b[batch], graph.c[batch])
        ]
        for identifier in batch[are_indices[0] & are_indices[1]].tolist():
            positions.note(identifier)
    return positions.restate()


class _Positions:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.merges: dict[int, _Merge] = {}

    def _open(self, identifier: int) -> tuple[str, int, int, int]:
        if identifier < FIRST_NODE:
            return "", 0, 0, 0
        graph = self.graph
        return (
            NAMES[graph.op[identifier]],
            int(graph.a[identifier]),
            int(graph.b[identifier]),
            int(graph.c[identifier]),
        )

    def _span(self, identifier: int) -> tuple[float, float] | None:
        """Where an index lies; None for any other value."""
        if merge := self.merges.get(identifier):
            return merge.least, merge.greatest
        return (float(number),) * 2 if (number := self.graph.numbers.get(identifier)) is not None else None

    def _leaves(self, identifier: int, depth: int = 0) -> list[int]:
        """The indices and the comparisons that a step is made of."""
        op, *operands = self._open(identifier)
        if op not in _ARITIES or depth > _DEEPEST or identifier in self.merges:
            return [identifier]
        return [leaf for operand in operands[: _ARITIES[op]] for leaf in self._leaves(operand, depth + 1)]

    def _outcome(self, identifier: int, orders: _Orders, depth: int = 0) -> int | None:
        """The value or the truth that a node comes to, under some orders; None if they do not decide it."""
        op, a, b, c = self._open(identifier)
        if any(identifier in pair for pair in orders) or not op:
            return identifier
        order = orders.get((a, b), -orders[b, a] if (b, a) in orders else None)
        if op in _COMPARISONS and order is not None:
            return ONE if order in _COMPARISONS[op] else ZERO
        if op in ("maximum", "minimum") and order is not None:
            return a if (order > 0) == (op == "maximum") else b
        if depth > _DEEPEST or op not in ("not", "and", "or", "select"):
            return None
        if (first := self._outcome(a, orders, depth + 1)) not in (ZERO, ONE):
            return None
        if op == "not" or (op != "select" and (first == ONE) == (op == "or")):
            return ONE + ZERO - first if op == "not" else first
        return self._outcome(c if op == "select" and first == ZERO else b, orders, depth + 1)

    def _is_value_at(self, index: int, value: int, sign: int) -> bool:
        """Whether a value is the extreme that an index points to. A constant index says what is at it."""
        if (merge := self.merges.get(index)) is None:
            return True
        u, v = merge.values
        for case, order in product((-1, 0, 1), repeat=2):
            found = self._outcome_of_value(value, {merge.values: case, merge.indices: order})
            if found not in ((u, v) if case == 0 else (u if case * sign > 0 else v,)):
                return False
        return merge.sign == sign

    def _outcome_of_value(self, value: int, orders: _Orders) -> int | None:
        return None if any(value in pair for pair in orders) else self._outcome(value, orders)

    def note(self, identifier: int) -> None:
        leaves = list(dict.fromkeys(self._leaves(identifier)))
        indices = [leaf for leaf in leaves if self._span(leaf)]
        compared = {
            frozenset(self._open(leaf)[1:3]) for leaf in leaves if self._open(leaf)[0] in _COMPARISONS
        }
        values = [pair for pair in compared if len(pair) == 2 and not any(map(self._span, pair))]
        for (i, j), pair, sign in product(permutations(indices[:4], 2), values[:1], (1, -1)):
            for u, v in permutations(pair):
                if i < j and self._keeps(identifier, (i, j), (u, v), sign):
                    spans = [*(self._span(i) or ()), *(self._span(j) or ())]
                    self.merges[identifier] = _Merge((i, j), (u, v), sign, min(spans), max(spans))
                    return

    def _keeps(self, identifier: int, indices: tuple[int, int], values: tuple[int, int], sign: int) -> bool:
        (low, high), (other_low, other_high) = (self._span(index) or (0, 0) for index in indices)
        possible = {-1: low < other_high, 0: low <= other_high and other_low <= high, 1: other_low < high}
        for case, order in product((1, -1, 0), filter(possible.__getitem__, possible)):
            better = case * sign or -order
            allowed = indices if not better else indices[better < 0 :][:1]
            if self._outcome(identifier, {values: case, indices: order}) not in allowed:
                return False
        return all(
            self._is_value_at(index, value, sign) for index, value in zip(indices, values, strict=True)
        )

    def _seen(self, identifier: int) -> dict[float, int] | None:
        """The value at each position that an index has seen."""
        found, visited, waiting = dict[float, int](), {identifier}, [identifier]
        while waiting:
            merge = self.merges[waiting.pop()]
            for index, value in zip(merge.indices, merge.values, strict=True):
                if index not in self.merges:
                    if found.setdefault(float(self.graph.numbers[index]), value) != value:
                        return None
                elif index not in visited:
                    visited.add(index)
                    waiting.append(index)
        return found

    def restate(self) -> int:
        """Of indices that grow out of each other, only those that have seen the most are worth it."""
        graph, count = self.graph, 0
        widest = max((merge.greatest for merge in self.merges.values() if merge.least == 0), default=0)
        for identifier, merge in self.merges.items():
            graph.context.check_time()
            seen = (merge.least, merge.greatest) == (0, widest) and self._seen(identifier)
            if seen and sorted(seen) == list(range(int(widest) + 1)):
                values = np.array([seen[position] for position in sorted(seen)], np.int32)
                values = values if merge.sign > 0 else building.apply(graph, "neg", values)
                count += overwrite(
                    graph, np.array([identifier]), graph.nodes("argmax", graph.vectors(values[None]))
                )
        return count
