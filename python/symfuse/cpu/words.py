"""Emits the words that atoms multiply. Past the end of the depth, their elements are zero."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from symfuse.algebra import Axis, DType
from symfuse.cpu import vectors
from symfuse.cpu.block import Span
from symfuse.cpu.plan import Words
from symfuse.lower.builder import Index, Value, as_value, minimum, select

Elements = Callable[[Mapping[Axis, Index], Axis, Index | None, int], Value]
"""A factor's bits from a point on, along an axis: zero but for so many valid lanes, of so many in all."""


@dataclass(frozen=True)
class WordReader:
    """Reads the words of a factor from the point `at`. `span` is the depth's, in elements."""

    elements: Elements
    words: Words
    span: Span
    at: Mapping[Axis, Index]

    def along(self, count: int, is_ragged: bool) -> Value:
        """So many consecutive words, from one long vector of elements."""
        axis, group = self.words
        first = self.at[axis] * group
        valid = self.span.count - first if is_ragged or self.span.divisor % group else None
        return vectors.regrouped(
            self.elements({**self.at, axis: first}, axis, valid, count * group), DType.I32
        )

    def one(self) -> Value:
        return vectors.lane(self.along(1, False), 0)

    def across(self, lane: Axis, valid: Index | None, width: int) -> Value:
        """One word for each lane, from a vector for each of its elements."""
        (axis, group), rows = self.words, []
        for number in range(group):
            place, may_be_past = self.at[axis] * group + number, number and self.span.divisor % group
            inside = minimum(place, self.span.count - 1) if may_be_past else place
            bits = self.elements({**self.at, axis: inside}, lane, valid, width)
            rows.append(select(as_value(place) < self.span.count, bits, 0) if may_be_past else bits)
        while len(rows) > 1:
            (lanes,), half = rows[0].shape, len(rows) // 2
            picks = [place + side for place in range(lanes) for side in (0, lanes)]
            rows = [vectors.shuffle(a, b, picks) for a, b in zip(rows[:half], rows[half:])]
        return vectors.regrouped(rows[0], DType.I32)
