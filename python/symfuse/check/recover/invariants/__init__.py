"""Recurrences that are no plain sum, restated by induction along the steps that the kernel took.

Each step is shown, by algebra on its few operands, to keep an invariant, and its node is then overwritten
with the invariant's right side. That has the same value, and is a sum or a maximum that can be rolled into a
loop. A step that keeps no invariant is left as it is.
"""

from symfuse.check.execute.graph import Graph
from symfuse.check.recover.invariants.maxima import restate_maxima
from symfuse.check.recover.invariants.moments import restate_moments
from symfuse.check.recover.invariants.positions import restate_positions


def restate(graph: Graph) -> bool:
    """Restate all that kernels have computed since the last time. Says whether anything changed."""
    batches, graph.executed = graph.executed, []
    if not batches or not graph.all_finite:
        return False
    return (
        sum(restater(graph, batches) for restater in (restate_maxima, restate_moments, restate_positions)) > 0
    )
