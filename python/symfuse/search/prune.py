"""Dropping whole families, before any of them is proved or instantiated."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from symfuse.search.estimate import least_block_bytes, lower_bound
from symfuse.search.work import Extents
from symfuse.sgraph.device import Device
from symfuse.sgraph.ir import Family, Region
from symfuse.sgraph.wellformed import family_faults

Predict = Callable[[Family], float]
"""A time that some schedule of the family reaches; infinite if the back end has none."""


def prune(region: Region, device: Device, extents: Extents, predict: Predict, keep: int) -> Region:
    """Keep at most `keep` families of each group, fastest first."""
    funnel = Counter(region.funnel)
    survivors: list[Family] = []
    for families in region.groups.values():
        times: dict[int, float] = {}
        for place, family in enumerate(families):
            beaten = sorted(times.values())[keep - 1 : keep]
            if any(family_faults(family, region.program)):
                reason = "dimension matching"
            elif any(family.kernels == earlier.kernels for earlier in families[:place]):
                reason = "symmetry"
            elif any(least_block_bytes(kernel, extents) > device.block_bytes for kernel in family.kernels):
                reason = "hardware limits"
            elif beaten and lower_bound(family.kernels, device, extents) >= beaten[0]:
                reason = "lower bound"
            elif math.isinf(seconds := predict(family)):
                reason = "hardware limits"
            else:
                times[place] = seconds
                continue
            funnel[f"dropped by {reason}"] += 1
        ranked = sorted(times, key=times.__getitem__)
        funnel["dropped by estimate"] += len(ranked[keep:])
        survivors += [families[place] for place in ranked[:keep]]
    return replace(region, families=tuple(survivors), funnel={**funnel, "kept": len(survivors)})
