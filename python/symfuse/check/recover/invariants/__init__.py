"""Recurrences that are no plain sum, restated by induction along the steps that the kernel took.

Each step is shown, by algebra on its few operands, to keep an invariant, and its node is then overwritten
with the invariant's right side. That has the same value, and is a sum or a maximum that can be rolled into a
loop. A step that keeps no invariant is left as it is.
"""

from symfuse.check.execute.graph import CODES, Graph
from symfuse.check.recover.invariants.maxima import restate_maxima
from symfuse.check.recover.invariants.moments import restate_moments
from symfuse.check.recover.invariants.positions import restate_positions


class Restater:
    """Restates what the kernels of one graph have computed, each kind of recurrence once."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._waiting = [restate_maxima, restate_moments, restate_positions]

    def restate(self, is_early: bool) -> bool:
        """Says whether anything changed. Before a proof has failed, only what is cheap to find is looked
        for."""
        graph, kinds = self.graph, list(self._waiting)
        if is_early:
            seeks_position = restate_positions in kinds and CODES["argmax"] in graph.made
            kinds = [kind for kind in kinds if kind is restate_maxima] + [restate_positions] * seeks_position
        self._waiting = [kind for kind in self._waiting if kind not in kinds]
        return graph.all_finite and sum(kind(graph, graph.executed) for kind in kinds) > 0
