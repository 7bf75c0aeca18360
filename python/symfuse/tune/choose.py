"""Choosing the schedules of a family, and the family of each group."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from symfuse.backends import Ranking, backend
from symfuse.errors import Unsupported
from symfuse.sgraph.device import Device
from symfuse.sgraph.instantiate import part_counts
from symfuse.sgraph.ir import Family, Kernel, Region
from symfuse.sgraph.once import at_each_call, memory_handicap
from symfuse.sgraph.sizes import size_classes

Stopwatch = Callable[[Sequence[Family], Mapping[str, int]], Sequence[float | None]]
"""The measured seconds of tuned families at some sizes; None for one that failed."""

_MEASURED_FAMILIES = 4
_MEASURED_SCHEDULES = 4


def predicted_seconds(family: Family) -> float:
    kernels = at_each_call(family.kernels)
    return sum(kernel.schedule.predicted_seconds or 0 for kernel in kernels if kernel.schedule)


@dataclass
class Tuner:
    """Ranks each kernel once, with the back end's analytical model."""

    device: Device
    _rankings: dict[object, Ranking | Unsupported] = field(default_factory=dict)

    def ranking(self, kernel: Kernel, sizes: Mapping[str, int]) -> Ranking:
        kernel = replace(kernel, schedule=None)
        key = kernel, tuple(sorted(sizes.items()))
        if key not in self._rankings:
            try:
                ranking = backend(self.device.kind).rank(kernel, self.device, sizes, _MEASURED_SCHEDULES)
                self._rankings[key] = ranking
            except Unsupported as refusal:
                self._rankings[key] = refusal
        if isinstance(found := self._rankings[key], Unsupported):
            raise found
        return found

    def scheduled(self, family: Family, sizes: Mapping[str, int], rank: int = 0) -> Family:
        """The family with each kernel's schedule of this rank. Raises Unsupported if a kernel has none."""
        kernels: tuple[Kernel, ...] = ()
        for kernel in family.kernels:
            schedules = self.ranking(kernel, {**sizes, **part_counts(kernels)}).schedules
            kernels += (replace(kernel, schedule=schedules[min(rank, len(schedules) - 1)]),)
        return replace(family, kernels=kernels)

    def predict(self, family: Family, sizes: Mapping[str, int]) -> float:
        """What families are compared by; infinite if the back end cannot schedule this one."""
        handicap = backend(self.device.kind).extra_kernel ** (len(at_each_call(family.kernels)) - 1)
        handicap *= memory_handicap(family.kernels)
        try:
            return predicted_seconds(self.scheduled(family, sizes)) * handicap
        except Unsupported:
            return math.inf

    def tune(
        self, region: Region, typical: Sequence[int], stopwatch: Stopwatch | None = None, rank: int = 0
    ) -> Region:
        """Keep the fastest family of each group for each class of sizes, or the candidate of a later rank."""
        funnel, chosen = Counter(region.funnel), []
        for results, families in region.groups.items():
            definitions = [region.program.definition(tensor) for tensor in results]
            picks: list[Family] = []
            for size_class in size_classes(definitions, typical):
                best = self._fastest(families, size_class.sizes, stopwatch, rank)
                funnel.update(self._funnel(best, size_class.sizes))
                if picks and _program(picks[-1]) == _program(best):
                    picks.pop()
                picks.append(replace(best, when=size_class.when))
            chosen += picks
        return replace(region, families=tuple(chosen), funnel={**funnel, "instantiated": len(chosen)})

    def _fastest(
        self, families: list[Family], sizes: Mapping[str, int], stopwatch: Stopwatch | None, rank: int
    ) -> Family:
        ranked = sorted(families, key=lambda family: self.predict(family, sizes))
        best = self.scheduled(ranked[0], sizes)
        if stopwatch is None and not rank:
            return best
        feasible = [family for family in ranked if self.predict(family, sizes) < math.inf]
        candidates: list[Family] = []
        for place, family in enumerate(feasible[:_MEASURED_FAMILIES]):
            tuned = (self.scheduled(family, sizes, n) for n in range(_MEASURED_SCHEDULES - place))
            candidates += (candidate for candidate in tuned if candidate not in candidates)
        if stopwatch is None or rank:
            others = sorted((family for family in candidates if family != best), key=predicted_seconds)
            return [best, *others][min(rank, len(others))]
        times = zip(stopwatch(candidates, sizes), candidates, strict=True)
        timed = [(family, seconds) for seconds, family in times if seconds is not None]
        return _with_measurement(*min(timed, key=lambda pair: pair[1])) if timed else best

    def _funnel(self, family: Family, sizes: Mapping[str, int]) -> Counter[str]:
        counts: Counter[str] = Counter()
        for place, kernel in enumerate(family.kernels):
            stages = self.ranking(kernel, {**sizes, **part_counts(family.kernels[:place])}).funnel
            counts.update({f"schedules: {stage}": min(count, 1 << 56) for stage, count in stages.items()})
        return counts


def _program(family: Family) -> list[Kernel]:
    """What a tuned family runs, whatever was predicted of it."""
    return [
        replace(kernel, schedule=replace(kernel.schedule, predicted_seconds=None, measured_seconds=None))
        for kernel in family.kernels
        if kernel.schedule
    ]


def _with_measurement(family: Family, seconds: float) -> Family:
    """A family is timed as a whole; each kernel gets the share that the model gives it."""
    scale, kernels = seconds / (predicted_seconds(family) or 1), []
    for kernel in family.kernels:
        assert kernel.schedule is not None
        share = scale * (kernel.schedule.predicted_seconds or 0)
        kernels.append(replace(kernel, schedule=replace(kernel.schedule, measured_seconds=share)))
    return replace(family, kernels=tuple(kernels))
