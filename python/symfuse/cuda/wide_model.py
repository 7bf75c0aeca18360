"""The cost model of the `wgmma` layout.

A persistent block builds its tensor maps, and then takes its tiles in waves. The producer keeps the ring
full, so loads overlap everything. Within a step a warpgroup waits for each of its products, and only the
other warpgroup can use the tensor cores while it does anything else. With `overlap`, its own last
product can too.
"""

from collections import defaultdict

import numpy as np

from symfuse.algebra import Axis
from symfuse.cuda import access, model, resources, settings, target, wide_space
from symfuse.cuda.candidates import Candidates
from symfuse.cuda.model import Prediction
from symfuse.cuda.wide_space import ATOM_ROWS
from symfuse.cuda.work import PhaseWork, ReductionWork, Transfer
from symfuse.sgraph.device import Device

# From a product's last instruction to the first of the next, in one warpgroup.
_PRODUCT_CYCLES = 100
_STEP_INSTRUCTIONS = 40
_STORED_BYTES_PER_CYCLE = 32
# A map is published, then read, and then the first tile arrives.
_FIRST_ROUND_TRIPS = 3


def predict(pool: Candidates, device: Device) -> Prediction:
    """A cluster that no axis suits takes for ever."""
    clock, latency = (float(device.details[key]) for key in ("cycles_per_second", "memory_latency"))
    tiles, halved = pool.blocks, _halved(pool)
    cycles, loaded, stored, refills = np.zeros((4, pool.count))
    longest, units = np.ones(pool.count), defaultdict[str, np.ndarray](lambda: np.zeros(pool.count))
    for phase in pool.summary.phases:
        steps, most = model.steps_of(pool, phase)
        longest = np.maximum(longest, most / steps)
        written, brought = np.zeros((2, pool.count))
        for transfer in phase.transfers:
            walked = pool.trips(transfer.axes - {phase.axis})
            size = (
                resources.tile_bytes(pool, transfer)
                * walked
                * np.where(transfer.streams | (walked > 1), steps, 1)
            )
            if transfer.is_store:
                written += size
            else:
                brought += size
                loaded += size / (1 + halved.get(transfer, 0))
        own = _units(pool, device, phase, steps, brought)
        tensor = np.maximum(own["tensor cores"], own["shared memory"])
        hidden = pool["overlap"] * np.minimum(own["tensor cores"] / 2, own["issue"])
        in_turn = (tensor + own["issue"] - hidden) * 4 / pool["warps"] + own.pop("waits")
        # Warpgroups take turns at the units well, unless each alone needs nearly as long as both together.
        cycles += (model.overlapped(tensor, own["issue"]) ** 6 + in_turn**6) ** (1 / 6)
        cycles += written / _STORED_BYTES_PER_CYCLE
        stored += written
        if phase.loop:
            walks = np.max(
                [pool.trips(move.axes - {phase.axis}) for move in phase.transfers], axis=0, initial=1
            )
            refills += steps * walks * latency + brought / (model.L2_BYTES_PER_CYCLE * clock)
        for name, count in own.items():
            units[name] += count
    waves = np.ceil(tiles / device.processors)
    waves = np.where(longest > 1, np.maximum(tiles / device.processors + 0.25, longest), waves)
    memory, cache, _ = model.traffic(pool, device, (loaded + stored) * tiles, np.ones(pool.count), waves)
    arithmetic = cycles * waves / (clock * target.share(device, "wgmma_share"))
    # A slot is full again after the latency and the time of its own bytes. The others must last that long.
    exposed = refills * waves / (pool["stages"] - 0.5 * (1 + pool["overlap"]))
    streaming = {"device memory": memory, "L2": cache, "arithmetic": arithmetic, "exposed latency": exposed}
    fixed = {
        "launch": np.full(pool.count, device.launch_seconds),
        "pipeline fill": (_FIRST_ROUND_TRIPS + pool["cluster"] - 1) * latency,
    }
    if pool.summary.program.split:
        fixed["reading the parts back"] = 2 * stored * tiles / device.memory_bandwidth
    is_paired = np.any([np.zeros(pool.count), *halved.values()], axis=0)
    seconds = np.where(
        is_paired | (pool["cluster"] == 1),
        sum(fixed.values()) + model.overlapped(*streaming.values()),
        np.inf,
    )
    terms = {**fixed, **streaming, **{name: count * waves / clock for name, count in units.items()}}
    return Prediction(seconds, terms, loaded * tiles, wide_space.words(pool), np.zeros(pool.count))


def _halved(pool: Candidates) -> dict[Transfer, np.ndarray]:
    """For each load, the candidates in which a cluster's blocks bring it together."""
    found: dict[Transfer, np.ndarray] = defaultdict(lambda: np.zeros(pool.count))
    for row in np.flatnonzero(pool["cluster"] > 1):
        sizes = {axis: int(column[row]) for axis, column in pool.columns.items() if isinstance(axis, Axis)}
        shared = {*map(access.of_load, settings.pairable(pool.summary.program, sizes)[1])}
        for load in pool.summary.loads:
            found[load][row] = load.access in shared
    return found


def _units(
    pool: Candidates, device: Device, phase: PhaseWork, steps: np.ndarray, brought: np.ndarray
) -> dict[str, np.ndarray]:
    """A phase's cycles on each unit of a multiprocessor, for one tile."""
    per_cycle = device.tensor_flops / (2 * device.processors * float(device.details["cycles_per_second"]))
    tensor, waits = np.zeros((2, pool.count))
    shared_bytes, each_thread = brought.copy(), steps * _STEP_INSTRUCTIONS
    for (axes, varies), work in phase.work.items():
        count = pool.trips(axes - {phase.axis}) * (steps if varies else 1)
        each_thread = each_thread + work * np.maximum(1, pool.volume(axes) / pool.threads) * count
    for fold in phase.reductions:
        count = pool.trips((fold.result | fold.depth) - {phase.axis}) * (steps if fold.varies else 1)
        points = pool.volume(fold.result | fold.depth) * count
        if fold.wide and fold in wide_space.products(pool.summary):
            tensor += points / (per_cycle * fold.wide.rate)
            waits += count * _PRODUCT_CYCLES
            shared_bytes += points * _reads(pool, fold) * fold.wide.operand.bytes
        else:
            each_thread = each_thread + points / pool.threads
    units = {"tensor cores": tensor, "shared memory": shared_bytes / model.SHARED_BYTES_PER_CYCLE}
    return {**units, "issue": each_thread * pool["warps"] / model.SCHEDULERS, "waits": waits}


def _reads(pool: Candidates, fold: ReductionWork) -> np.ndarray:
    """Elements a multiplication: an instruction reads all of B, and A unless a product has left it."""
    left, right = pool.volume(fold.left), pool.volume(fold.right)
    columns = np.where(left >= ATOM_ROWS, right, left)
    return np.asarray(1 / ATOM_ROWS + (0 if fold.is_fed else 1 / np.maximum(columns, 8)))
