"""Dropping whole families, before any of them is proved or instantiated."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from symfuse.algebra import Program
from symfuse.search.bounds import lower_bound
from symfuse.search.estimate import estimate, fits, outline
from symfuse.search.work import Extents
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Family, Region
from symfuse.sgraph.sizes import size_classes
from symfuse.sgraph.wellformed import family_faults

_MOST_MODELLED = 20
_FEW = 2
_MARGIN = 1.25
"""A bound must be this far above another family's time, since that one may yet fail its proof."""

Predict = Callable[[Family, Mapping[str, int]], float]
"""A time that some schedule of the family reaches at these sizes; infinite if the back end has none."""


def prune(region: Region, device: Device, typical: Sequence[int], predict: Predict, keep: int) -> Region:
    """Keep at most `keep` families of each group for each class of sizes, fastest first."""
    funnel = Counter(region.funnel)
    survivors: list[Family] = []
    for results, families in region.groups.items():
        reasons = {place: _flaw(families, place, region.program, device) for place in range(len(families))}
        sound = [place for place, flaw in reasons.items() if flaw is None]
        kept: dict[int, None] = {}
        for size_class in size_classes([region.program.definition(tensor) for tensor in results], typical):
            extents, times = Extents(size_class.sizes), dict[int, float]()
            ranked = sorted(sound, key=lambda place: estimate(families[place].kernels, device, extents))
            leaders = _leaders(families, ranked)
            for place in ranked:
                to_beat = _MARGIN * min(times.values(), default=math.inf)
                if lower_bound(families[place].kernels, device, extents) > to_beat:
                    reasons[place] = "lower bound"
                elif len(times) >= max(keep, _MOST_MODELLED) and place not in leaders:
                    reasons[place] = "estimate"
                elif math.isinf(seconds := predict(families[place], size_class.sizes)):
                    reasons[place] = "hardware limits"
                else:
                    times[place], reasons[place] = seconds, "estimate"
            kept |= dict.fromkeys(sorted(times, key=times.__getitem__)[:keep])
        funnel.update(f"dropped by {reason}" for place, reason in reasons.items() if place not in kept)
        survivors += [families[place] for place in kept]
    return replace(region, families=tuple(survivors), funnel={**funnel, "kept": len(survivors)})


def _leaders(families: list[Family], ranked: list[int]) -> set[int]:
    """The first few of each outline, which are modelled however many others come before them."""
    by_outline: dict[tuple[int, ...], list[int]] = {}
    for place in ranked:
        by_outline.setdefault(outline(families[place].kernels), []).append(place)
    return {place for places in by_outline.values() for place in places[:_FEW]}


def _flaw(families: list[Family], place: int, program: Program, device: Device) -> str | None:
    """Why no choice of sizes can help a family."""
    family = families[place]
    if any(family_faults(family, program)):
        return "dimension matching"
    if any(family.kernels == earlier.kernels for earlier in families[:place]):
        return "symmetry"
    if not all(fits(kernel, device, Extents()) for kernel in family.kernels):
        return "hardware limits"
    return None
