"""Small random values for the integers of a query. They refute most false claims sooner than Z3."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from symfuse.algebra import OPERATORS, DType, Term, index, walk

_COUNT = 2048
_NATURAL = np.array([0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 9, 12, 20, 45])
_SIGNED = np.array([-2, -1, *_NATURAL[::2], *_NATURAL])
_LARGE = 1 << 40


class Samples:
    """Each term's values, and the samples at which those are exact and its axes are in range."""

    def __init__(self) -> None:
        self._values: dict[Term, tuple[np.ndarray, np.ndarray]] = {}

    def refute(self, claim: Term, known: Iterable[Term]) -> bool:
        """Whether some sample meets all that is known, and not the claim."""
        values, meets = self._of(claim)
        meets = meets & ~values
        for fact in known:
            values, is_valid = self._of(fact)
            meets = meets & values & is_valid
        return bool(meets.any())

    def _of(self, term: Term) -> tuple[np.ndarray, np.ndarray]:
        if term not in self._values:
            with np.errstate(all="ignore"):
                for node in (node for node in walk(term) if node not in self._values):
                    self._values[node] = self._computed(node)
        return self._values[term]

    def _computed(self, node: Term) -> tuple[np.ndarray, np.ndarray]:
        operands, is_valid = [self._values[arg][0] for arg in node.args], np.ones(1, bool)
        for arg in node.args:
            is_valid = is_valid & self._values[arg][1]
        kind = bool if node.dtype is DType.BOOL else np.int64
        if node.op == "const":
            return np.array([min(max(node.attr, -(1 << 62)), 1 << 62)], kind), is_valid
        if node.op == "cast":
            low, high = (min(max(limit, -_LARGE), _LARGE) for limit in node.dtype.limits)
            return operands[0].astype(kind), is_valid & (low <= operands[0]) & (operands[0] <= high)
        if node.op in OPERATORS:
            values = np.asarray(OPERATORS[node.op].numpy(*operands), kind)
            is_division = node.op in ("floordiv", "mod", "quotient", "remainder")
            return values, is_valid & (operands[1] != 0 if is_division else True) & (abs(values) < _LARGE)
        random = np.random.default_rng(hash(node) % (1 << 32))
        if node.op == "axis":
            extent, is_valid = self._of(index(node.attr.extent))
            return random.integers(0, 1 << 20, _COUNT) % np.maximum(extent, 1), is_valid & (extent > 0)
        choices = np.array([False, True]) if kind is bool else _NATURAL if node.bounds[0] >= 0 else _SIGNED
        return random.choice(choices, _COUNT), is_valid
