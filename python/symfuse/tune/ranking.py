"""What a back end's tuner answers for one kernel."""

from collections.abc import Mapping
from dataclasses import dataclass

from symfuse.sgraph.ir import Schedule


@dataclass(frozen=True)
class Ranking:
    """The best schedules, fastest first, each with its `predicted_seconds`.

    `funnel` has the size of the space (`space`) and what each pruning stage left of it (`valid`,
    `distinct`, `efficient`). `explanation` is the first schedule's prediction, term by term, in seconds.
    """

    schedules: tuple[Schedule, ...]
    funnel: Mapping[str, int]
    explanation: Mapping[str, float]
