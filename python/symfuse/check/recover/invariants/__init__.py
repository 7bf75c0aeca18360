"""Recurrences that are no plain sum, restated by induction along the steps that the kernel took.

Each step is shown, by algebra on its few operands, to keep an invariant, and its node is then overwritten
with the invariant's right side. That has the same value, and is a sum or a maximum that can be rolled into a
loop. A step that keeps no invariant is left as it is.
"""

import numpy as np

from symfuse.check.execute.graph import Graph
from symfuse.check.recover.invariants.maxima import Maxima
from symfuse.check.recover.invariants.moments import Moments
from symfuse.check.recover.invariants.positions import Positions


class Restater:
    """Restates what the kernels of one graph have computed so far."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.maxima, self.moments, self.positions = Maxima(graph), Moments(graph), Positions(graph)
        self._done: dict[Maxima | Moments | Positions, int] = {
            self.maxima: 0,
            self.moments: 0,
            self.positions: 0,
        }

    def restate(self, is_early: bool) -> bool:
        """Says whether anything changed. Moments take long to find, so they wait until a proof has failed."""
        graph, changes = self.graph, 0
        was_executing, graph.is_executing = graph.is_executing, False
        for kind, done in self._done.items():
            if graph.all_finite and done < len(graph.executed) and not (is_early and kind is self.moments):
                self._done[kind] = len(graph.executed)
                changes += kind.restate(graph.executed[done:])
        graph.is_executing = was_executing
        return changes > 0

    def same(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """Which pairs are indices that have seen the same values."""
        if not any(self.positions.merges.values()):
            return np.zeros(len(a), bool)
        return np.array(
            [self.positions.same(*pair) for pair in zip(a.tolist(), b.tolist(), strict=True)], bool
        )
