"""Families for a region: for each variant, where to cut it into kernels and how to map each one."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice, product

from symfuse.algebra import Definition, DType, Tensor, Term, canonical, masks, scans
from symfuse.algebra.precision import widen
from symfuse.prove.gate.ranges import lost_range
from symfuse.search import bounds, channels, integers, siblings
from symfuse.search.blocks import Stores
from symfuse.search.cuts import Cuts
from symfuse.search.estimate import outline
from symfuse.search.mappings import Arrangement, Mapper
from symfuse.search.rounding import operand_type, with_rounded_operands
from symfuse.search.work import Extents
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Family, Kernel, Region, Step
from symfuse.sgraph.once import memory_handicap
from symfuse.sgraph.sizes import size_classes
from symfuse.sgraph.uses import repeats_a_decisive_sum

_BEAM = 2
_CUTS_KEPT = 3
_PLANS_KEPT = 8
_MOST_TEMPORARIES = 24
_HOPELESS = 4
"""A way to cut is dropped when its estimate is this many times the best one's."""


def generate(region: Region, device: Device, typical: Sequence[int], exhaustive: bool = False) -> Region:
    """With `exhaustive`, every set of cuts and every mapping is kept: for tests, and for small regions."""
    funnel = Counter({**region.funnel, "generated": 0})
    families: list[Family] = []
    for group in siblings.groups(region.program.definitions):
        results = tuple(definition.tensor for definition in group)
        searches = (
            _Search(region, device, Extents(size_class.sizes), exhaustive, funnel)
            for size_class in size_classes(group, typical)
        )
        families += dict.fromkeys(
            Family(results, plan.kernels, steps=plan.steps)
            for search in searches
            for plan in search.plans(group)
        )
    return replace(region, families=tuple(families), funnel={**+funnel, "families": len(families)})


@dataclass
class _Search:
    region: Region
    device: Device
    extents: Extents
    exhaustive: bool
    funnel: Counter[str]

    def plans(self, group: Sequence[Definition]) -> list[Arrangement]:
        """The plans for a group, fastest first by estimate: its definitions together, and in parts."""
        found: list[Arrangement] = []
        names: dict[Term, str] = {}
        narrow = operand_type(group, self.device)
        mapper = Mapper(self.device, self.extents, narrow, self.funnel, self.exhaustive)
        forms = list(self._forms(group, narrow))
        least = [self._bound([stores], narrow) for stores, _ in forms]
        # A form that may be hopeless waits for the others, which set the time that it has to beat.
        for place in sorted(range(len(forms)), key=lambda place: least[place] > _HOPELESS * min(least)):
            stores, steps = forms[place]
            if self._is_hopeless(least[place], min((plan.seconds for plan in found), default=math.inf)):
                self.funnel["forms ruled out by a bound"] += 1
                continue
            found += (replace(plan, steps=steps) for plan in self._cut(Cuts(stores, narrow, names), mapper))
            for copies, reading in channels.forms(stores) if self.device.kind == "cuda" else ():
                before = [_plans((copy,), stores, mapper)[:1] for copy in copies]
                after = self._cut(Cuts(reading, narrow, names), mapper)
                found += (replace(plan, steps=steps) for plan in self._joined([*before, after]))
        if len(group) > 1:
            found += self._joined([self.plans(part) for part in siblings.parts(group)])
        distinct: dict[tuple[Kernel, ...], Arrangement] = {}
        for plan in found:
            distinct.setdefault(plan.kernels, plan)
        return sorted(distinct.values(), key=lambda plan: plan.seconds)

    def _bound(self, steps: Sequence[Stores], narrow: DType | None) -> float:
        return sum(
            self.device.launch_seconds
            + bounds.of_terms(stores).seconds(self.device, self.extents, bool(narrow))
            for stores in steps
            if not stores[0].tensor.constant
        )

    def _is_hopeless(self, bound: float, best: float) -> bool:
        return not self.exhaustive and bound > _HOPELESS * best

    def _forms(
        self, group: Sequence[Definition], narrow: DType | None
    ) -> Iterator[tuple[Stores, tuple[Step, ...]]]:
        """The group in the source's form, then with each definition's first variant, and so on."""
        forms = [[member, *self._safe_variants(member, narrow)] for member in group]
        for rank in range(max(map(len, forms))):
            chosen = [own[min(rank, len(own) - 1)] for own in forms]
            if (stores := siblings.together(chosen)) and not _breaks_a_recurrence(chosen, stores):
                plain = [canonical(masks.lowest_as_infinite(widen(store.term))) for store in stores]
                steps = tuple(step for own in chosen for step in self.region.steps.get(own, ()))
                for terms in integers.forms(plain, self.device):
                    yield tuple(replace(s, term=canonical(term)) for s, term in zip(stores, terms)), steps

    def _safe_variants(self, source: Definition, narrow: DType | None) -> Iterator[Definition]:
        """Those that keep the source's range when their operands are rounded."""
        for variant in self.region.variants:
            if variant.tensor == source.tensor and (
                narrow is not DType.F16 or not lost_range(source, with_rounded_operands(variant.term, narrow))
            ):
                yield variant

    def _cut(self, cuts: Cuts, mapper: Mapper) -> list[Arrangement]:
        """Beam search over sets of temporaries from none up; where any pays, a sweep from all down too."""
        options: dict[frozenset[Tensor], list[list[Arrangement]]] = {}
        times: dict[frozenset[Tensor], float] = {}

        def seconds(chosen: frozenset[Tensor]) -> float:
            if chosen not in times:
                stored = cuts.apply(chosen)
                bound = self._bound(stored, mapper.operand_type)
                if self._is_hopeless(bound, min(times.values(), default=math.inf)):
                    self.funnel["cuts ruled out by a bound"] += 1
                    return times.setdefault(chosen, bound)
                options[chosen] = steps = [_plans(stores, stored[-1], mapper) for stores in stored]
                best = [kernel for plans in steps for plan in plans[:1] for kernel in plan.kernels]
                if not all(steps) or (len(steps) > 1 and repeats_a_decisive_sum(best)):
                    return times.setdefault(chosen, math.inf)
                times[chosen] = sum(plans[0].seconds for plans in steps) * memory_handicap(best)
            return times[chosen]

        temporaries = cuts.temporaries
        if self.exhaustive:
            for count in range(len(temporaries) + 1):
                for chosen in combinations(temporaries, count):
                    seconds(frozenset(chosen))
        beam = [frozenset[Tensor]()]
        best = seconds(beam[0])
        while beam and len(temporaries) <= _MOST_TEMPORARIES:
            wider = dict.fromkeys(
                chosen | {more} for chosen in beam for more in temporaries if more not in chosen
            )
            beam = [chosen for chosen in sorted(wider, key=seconds)[:_BEAM] if seconds(chosen) < best]
            best = min([best, *map(seconds, beam)])
        if best == math.inf or len(temporaries) > _MOST_TEMPORARIES or min(options, key=seconds):
            best = min(best, seconds(_uncut(frozenset(temporaries), temporaries, seconds)))

        def is_hopeful(chosen: frozenset[Tensor]) -> bool:
            return seconds(chosen) < math.inf and seconds(chosen) <= _HOPELESS * best

        def shape(chosen: frozenset[Tensor]) -> tuple[int, ...]:
            return outline([kernel for plans in options[chosen] for kernel in plans[0].kernels])

        def leanest(start: frozenset[Tensor]) -> frozenset[Tensor]:
            def within(chosen: frozenset[Tensor]) -> float:
                is_alike = (
                    seconds(chosen) <= seconds(start) and chosen in options and shape(chosen) == shape(start)
                )
                return seconds(chosen) if is_alike else math.inf

            return _uncut(start, temporaries, within)

        ranked = sorted((chosen for chosen in options if seconds(chosen) < math.inf), key=seconds)
        if not self.exhaustive:
            hopeful = list(filter(is_hopeful, ranked))
            # Cuts at small statistics tie with one another, and must not crowd out one between contractions.
            # Nor must that one be met only beside needless others, for each of which it would be charged.
            leaders = {shape(chosen): chosen for chosen in reversed(hopeful)}
            kept = {*hopeful[:_CUTS_KEPT], *map(leanest, leaders.values()), frozenset()}
            ranked = sorted((own for own in options if own in kept and is_hopeful(own)), key=seconds)
        return [plan for chosen in ranked for plan in self._joined(options[chosen])]

    def _joined(self, steps: list[list[Arrangement]]) -> list[Arrangement]:
        """The best ways to pick one plan for each step."""
        plans = [Arrangement((), 0.0)]
        for step in steps:
            pairs = (
                Arrangement(a.kernels + b.kernels, a.seconds + b.seconds, steps=a.steps + b.steps)
                for a, b in product(plans, step)
            )
            plans = list(
                islice(sorted(pairs, key=lambda plan: plan.seconds), None if self.exhaustive else _PLANS_KEPT)
            )
        return plans


def _breaks_a_recurrence(definitions: Sequence[Definition], stores: Stores) -> bool:
    """Read at other steps than its own, one would be computed from its weights."""
    before, after = ([own.term for own in side] for side in (definitions, stores))
    return scans.recurs(*before) and scans.bare_products(*after) > scans.bare_products(*before)


def _plans(stores: Stores, last: Stores, mapper: Mapper) -> list[Arrangement]:
    """What is computed once takes no time, and needs only one plan."""
    plans = mapper.plans(stores)
    is_free = stores[0].tensor.constant and not last[0].tensor.constant
    return [replace(plan, seconds=0.0) for plan in plans[:1]] if is_free else plans


def _uncut(
    chosen: frozenset[Tensor], temporaries: list[Tensor], seconds: Callable[[frozenset[Tensor]], float]
) -> frozenset[Tensor]:
    """Give up each temporary in turn where that is no slower."""
    for temporary in temporaries:
        chosen = min(chosen - {temporary}, chosen, key=seconds)
    return chosen
