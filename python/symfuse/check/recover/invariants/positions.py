"""The position of a maximum or a minimum, carried along with it.

The invariant is that an index is the first position, among some that have been seen, of their extreme value.
A step that chooses between two indices keeps it if it takes that of the better value, and at a tie the lower
one. An index that has seen the positions 0 to n - 1 is then the `argmax` of their values.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

from symfuse.check.execute import building
from symfuse.check.execute.graph import CODES, FIRST_NODE, NAMES, ONE, ZERO, Graph, is_special, one
from symfuse.check.recover.invariants.steps import batches_of, overwrite

_DEEPEST = 6
_COMPARISONS = {"lt": (-1,), "le": (-1, 0), "eq": (0,), "ne": (-1, 1)}
_ARITIES = {"not": 1, "and": 2, "or": 2, "select": 3, "minimum": 2}
_TESTS, _LOGIC, _CHOICES = (
    [CODES[op] for op in ops]
    for ops in (_COMPARISONS, ("not", "and", "or", "select"), ("select", "minimum", "argmax"))
)
_SIGNS = (-1, 0, 1)
_Shape = Any
"""A step with its operands left open: the number of an operand, or an operation and the shapes under it."""
_Pair = tuple[int, int]
_Span = tuple[float, float]


def _outcome(shape: _Shape, orders: dict[_Pair, int]) -> int | bool | None:
    """The operand or the truth that a step comes to, given the signs of the differences of some operands."""
    if isinstance(shape, int):
        return shape
    op, *parts = shape
    if not parts:
        return op == "true"
    first = _outcome(parts[0], orders)
    if op in _COMPARISONS or op == "minimum":
        pair: Any = first, _outcome(parts[1], orders)
        if (order := orders.get(pair, -orders[pair[::-1]] if pair[::-1] in orders else None)) is None:
            return None
        return pair[order > 0] if op == "minimum" else order in _COMPARISONS[op]
    if not isinstance(first, bool) or op == "not":
        return not first if isinstance(first, bool) else None
    if op == "select":
        return _outcome(parts[1 if first else 2], orders)
    return first if first == (op == "or") else _outcome(parts[1], orders)


def _picks(shape: _Shape, orders: dict[_Pair, int], *operands: int) -> bool:
    return type(found := _outcome(shape, orders)) is int and found in operands


@cache
def _extreme(shape: _Shape, count: int) -> tuple[str, _Pair] | None:
    """Whether selects take the greater or the less of two operands, whatever they do at a tie."""
    for pair, (op, sign) in product(combinations(range(min(count, 4)), 2), (("maximum", 1), ("minimum", -1))):
        rest: Any = (*(n for n in range(count) if n not in pair), -1, -1)[:2]
        if all(
            _picks(shape, {pair: case, rest: order}, *(pair if case == 0 else [pair[case != sign]]))
            for case, order in product(_SIGNS, _SIGNS)
        ):
            return op, pair
    return None


@cache
def _merges(shape: _Shape, spans: tuple[_Span | None, ...], sign: int) -> list[tuple[_Pair, _Pair]]:
    """The pairs of indices and of values for which a step keeps the invariant. An index has a span."""
    found = []
    indices, values = ([n for n, span in enumerate(spans) if bool(span) == kind] for kind in (True, False))
    for (i, j), (u, v) in product(permutations(indices[:2], 2), permutations(values[:2], 2)):
        (low, high), (other_low, other_high) = spans[i] or (0, 0), spans[j] or (0, 0)
        possible = {-1: low < other_high, 0: low <= other_high and other_low <= high, 1: other_low < high}
        cases = (
            (case, order, case * sign or -order) for case, order in product(_SIGNS, _SIGNS) if possible[order]
        )
        if i < j and all(
            _picks(shape, {(u, v): case, (i, j): order}, *[i] * (better >= 0), *[j] * (better <= 0))
            for case, order, better in cases
        ):
            found.append(((i, j), (u, v)))
    return found


@dataclass(frozen=True)
class _Merge:
    """Two indices, each with the value at it, and the span in which the result lies."""

    indices: _Pair
    values: _Pair
    span: _Span


class Positions:
    """`merges` has, for the sign 1, the steps in which the greater value wins, and for -1 the others."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.merges: dict[int, dict[int, _Merge]] = {1: {}, -1: {}}

    def restate(self, batches: Sequence[range]) -> int:
        graph, changes = self.graph, 0
        before = sum(map(len, self.merges.values()))
        for batch in batches_of(graph, batches, "select"):
            b, c = graph.b[batch], graph.c[batch]
            compared = list(self._compared(graph.a[batch]))
            of_data = reduce(np.logical_or, (~is_special(u) & ~is_special(v) for u, v in compared))
            of_arms = reduce(
                np.logical_or, (((u == b) | (u == c) | (v == b) | (v == c)) & (u != v) for u, v in compared)
            )
            arms = [(graph.value_of(arm) % 1 == 0) | np.isin(graph.codes(arm), _CHOICES) for arm in (b, c)]
            changes += self._restate_extremes(batch[of_data & of_arms])
            for identifier in batch[
                of_data & arms[0] & arms[1] & (graph.op[batch] == CODES["select"])
            ].tolist():
                self._note(identifier)
        if sum(map(len, self.merges.values())) > before:
            changes += 1 + sum(map(self._restate_widest, self.merges))
        return changes

    def same(self, a: int, b: int) -> bool:
        """Whether two indices have seen the same values."""
        signs = (sign for sign, merges in self.merges.items() if a in merges and b in merges)
        return any((seen := self._seen(a, sign)) and seen == self._seen(b, sign) for sign in signs)

    def _compared(self, conditions: np.ndarray, depth: int = 3) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The operands of the comparisons in some conditions, with ZERO for a lane that has none there."""
        graph, nodes = self.graph, np.maximum(conditions, 0)
        compares, is_logic = (np.isin(graph.op[nodes], codes) for codes in (_TESTS, _LOGIC))
        yield np.where(compares, graph.a[nodes], ZERO), np.where(compares, graph.b[nodes], ZERO)
        for field in (graph.a, graph.b, graph.c) if depth and is_logic.any() else ():
            yield from self._compared(np.where(is_logic, field[nodes], ZERO), depth - 1)

    def _open(self, identifier: int) -> tuple[str, int, int, int]:
        graph, node = self.graph, identifier if identifier >= FIRST_NODE else 0
        return NAMES[graph.op.item(node)], graph.a.item(node), graph.b.item(node), graph.c.item(node)

    def _shape(
        self, identifier: int, operands: dict[int, int], depth: int = 0, is_truth: bool = False
    ) -> _Shape:
        """What is compared is an operand, and so is an index that is known."""
        op, *fields = self._open(identifier)
        is_known = identifier in operands or any(identifier in merges for merges in self.merges.values())
        if is_truth and identifier in (ZERO, ONE):
            return ("true" if identifier == ONE else "false",)
        if op in _COMPARISONS:
            return op, *(operands.setdefault(field, len(operands)) for field in fields[:2])
        if is_known or op not in _ARITIES or depth > _DEEPEST:
            return operands.setdefault(identifier, len(operands))
        parts = enumerate(fields[: _ARITIES[op]])
        return op, *(
            self._shape(field, operands, depth + 1, is_truth or (op, n) == ("select", 0))
            for n, field in parts
        )

    def _restate_extremes(self, ids: np.ndarray) -> int:
        found: dict[str, list[list[int]]] = {}
        for identifier in ids.tolist():
            shape = self._shape(identifier, numbers := dict[int, int]())
            if extreme := _extreme(shape, len(numbers)):
                found.setdefault(extreme[0], []).append([identifier, *(list(numbers)[n] for n in extreme[1])])
        for op, rows in found.items():
            chosen, u, v = np.array(rows, np.int32).T
            overwrite(self.graph, chosen, self.graph.nodes(op, u, v))
        return len(found)

    def _note(self, identifier: int) -> None:
        shape = self._shape(identifier, numbers := dict[int, int]())
        operands = list(numbers)
        for sign, merges in self.merges.items():
            spans = [self._span(operand, sign) for operand in operands]
            ends = sorted({end for span in spans for end in span or ()})
            ranks = tuple(span and (ends.index(span[0]), ends.index(span[1])) for span in spans)
            for (i, j), (u, v) in _merges(shape, ranks, sign):
                indices, values = (operands[i], operands[j]), (operands[u], operands[v])
                if all(
                    self._is_value_at(index, value, sign)
                    for index, value in zip(indices, values, strict=True)
                ):
                    both = [*(spans[i] or ()), *(spans[j] or ())]
                    merges[identifier] = _Merge(indices, values, (min(both), max(both)))

    def _span(self, identifier: int, sign: int) -> _Span | None:
        if merge := self.merges[sign].get(identifier):
            return merge.span
        is_constant = identifier in self.graph.numbers
        return (self.graph.values.item(identifier),) * 2 if is_constant else None

    def _is_value_at(self, index: int, value: int, sign: int) -> bool:
        """Whether a value is the extreme that an index points to. A constant index says what is at it."""
        merge, (op, *operands, _) = self.merges[sign].get(index), self._open(value)
        return merge is None or (
            op == ("maximum" if sign > 0 else "minimum") and {*operands} == {*merge.values}
        )

    def _seen(self, identifier: int, sign: int) -> dict[float, int] | None:
        """The value at each position that an index has seen."""
        merges, found, visited, waiting = self.merges[sign], dict[float, int](), {identifier}, [identifier]
        while waiting:
            merge = merges[waiting.pop()]
            for index, value in zip(merge.indices, merge.values, strict=True):
                if index not in merges:
                    if found.setdefault(self.graph.values.item(index), value) != value:
                        return None
                elif index not in visited:
                    visited.add(index)
                    waiting.append(index)
        return found

    def _restate_widest(self, sign: int) -> int:
        """Of indices that grow out of each other, only those that have seen the most are worth it."""
        graph, count, merges = self.graph, 0, self.merges[sign]
        spans = (merge.span for each in self.merges.values() for merge in each.values())
        widest = max((high for low, high in spans if low == 0), default=0)
        for identifier, merge in merges.items():
            if merge.span != (0, widest) or self._open(identifier)[0] != "select":
                continue
            graph.context.check_time()
            if (seen := self._seen(identifier, sign)) and sorted(seen) == list(range(len(seen))):
                values = np.array([seen[position] for position in sorted(seen)], np.int32)
                values = values if sign > 0 else building.apply(graph, "neg", values)
                count += overwrite(graph, one(identifier), graph.nodes("argmax", graph.vectors(values[None])))
        return count
