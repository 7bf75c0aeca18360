"""The report as plain data. docs/commands.md describes the format."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from symfuse.algebra import Axis, Program
from symfuse.algebra.fixed import bytes_of
from symfuse.lower import weights
from symfuse.report.counts import counts
from symfuse.report.graphs import kernel_graph, source_graph
from symfuse.report.listing import loop_nest
from symfuse.sgraph.device import Device
from symfuse.sgraph.instantiate import instantiate
from symfuse.sgraph.ir import Family, Kernel, Region, Step
from symfuse.sgraph.once import added_bytes, runs_once

VERSION = 1

Record = dict[str, Any]
Origins = Mapping[Program, tuple[Program, Sequence[Step]]]
"""For a region's program: the program as written, and the steps that the search made on its boundaries."""


def describe(
    regions: Sequence[Region],
    left_alone: Sequence[tuple[str, str]],
    device: Device | None,
    sizes: Mapping[str, int],
    origins: Origins | None = None,
) -> Record:
    uses: dict[object, list[Region]] = {}
    for region in regions:
        uses.setdefault((region.program, bool(region.families)), []).append(region)
    places: dict[str, list[str]] = {}
    for location, reason in left_alone:
        places.setdefault(reason, []).append(location)

    return {
        "version": VERSION,
        "device": device
        and {
            key: getattr(device, key) for key in ("name", "kind", "memory_bandwidth", "flops", "tensor_flops")
        },
        "totals": {
            "regions": len(regions),
            "distinct": len(uses),
            "optimized": sum(bool(region.families) for region in regions),
            # Of a group's alternatives, one runs.
            "kernels": sum(
                not runs_once(kernel)
                for region in regions
                for group in region.groups.values()
                for kernel in group[-1].kernels
            ),
            "left_alone": len(left_alone),
        },
        "regions": [_region(same, sizes, origins or {}) for same in uses.values()],
        "left_alone": [
            {"reason": reason, "locations": locations}
            for reason, locations in sorted(places.items(), key=lambda entry: -len(entry[1]))
        ],
    }


def _region(uses: Sequence[Region], sizes: Mapping[str, int], origins: Origins) -> Record:
    region = uses[0]
    written, steps = origins.get(region.program, (region.program, ()))
    running = [kernel for group in region.groups.values() for kernel in instantiate(group[-1])]
    return {
        "locations": [use.location for use in uses],
        "optimized": bool(region.families),
        "source": [str(definition) for definition in written.definitions],
        "before": source_graph(written),
        "after": kernel_graph(running),
        "steps": list(map(asdict, steps)),
        "cost": {
            "before": counts((([own.term], [own.tensor]) for own in written.definitions), sizes),
            "after": counts(((own.terms, own.outputs) for own in running if not runs_once(own)), sizes),
            "kept_bytes": math.ceil(sum(max(map(_kept_bytes, group)) for group in region.groups.values())),
        },
        "funnel": dict(region.funnel),
        "families": [_family(family, sizes) for family in region.families],
    }


def _kept_bytes(family: Family) -> float:
    made = {tensor for kernel in family.kernels for tensor in weights.as_run(kernel).inputs}
    turned = made.difference(*(kernel.inputs for kernel in family.kernels))
    return added_bytes(family.kernels) + bytes_of(*turned)


def _family(family: Family, sizes: Mapping[str, int]) -> Record:
    proof = family.proof and asdict(family.proof)
    if proof and not math.isfinite(proof["error"]):
        proof["error"] = None
    return {
        "results": [tensor.name for tensor in family.results],
        "when": None if family.when is None else str(family.when),
        "steps": list(map(asdict, family.steps)),
        "proof": proof,
        "kernels": [_kernel(kernel, sizes) for kernel in instantiate(family)],
    }


def _kernel(kernel: Kernel, sizes: Mapping[str, int]) -> Record:
    schedule = kernel.schedule
    return {
        "grid": _extents(kernel.grid),
        "loops": _extents(loop.axis for loop in kernel.loops),
        "split": kernel.split and kernel.split.axis.name,
        "schedule": schedule
        and {**vars(schedule), "tiles": dict(schedule.tiles), "options": dict(schedule.options)},
        **counts([(kernel.terms, kernel.outputs)], sizes),
        "once": runs_once(kernel),
        "code": list(loop_nest(kernel)),
    }


def _extents(axes: Iterable[Axis]) -> dict[str, int | str]:
    return {axis.name: axis.extent if isinstance(axis.extent, int) else str(axis.extent) for axis in axes}
