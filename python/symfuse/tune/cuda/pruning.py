"""Builds the schedules worth ranking, one choice at a time, so that the whole space is never listed.

A partial schedule that breaks a limit is dropped with all its completions. Choices that behave alike are made
once. What is left is *valid* and *distinct*; the last stage drops the *inefficient*.
"""

import math
from collections.abc import Iterator

import numpy as np

from symfuse.algebra import Axis
from symfuse.lower import tile
from symfuse.lower.cuda import settings
from symfuse.lower.cuda.access import SECTOR_BYTES
from symfuse.lower.cuda.registers import REGISTER_FILE
from symfuse.lower.cuda.space import next_power_of_two
from symfuse.sgraph.device import Device
from symfuse.tune.cuda import model, resources
from symfuse.tune.cuda.anatomy import Anatomy
from symfuse.tune.cuda.candidates import Candidates

TILES = [1 << power for power in range(15)]
WARPS = [1, 2, 4, 8, 16]
SLICES = [1 << power for power in range(8)]
STAGES = [0, 1, 2, 3, 4, 6, 8]
MOST_PARTS = 256
# The planner has the last word on registers, so the model's rougher estimate may go a little over.
_REGISTER_SLACK = 4
_MOST_ELEMENTS = 128
_MOST_UNROLLED = 2304
_LARGE_BYTES = 1 << 19


def register_limit(anatomy: Anatomy, threads: np.ndarray | int) -> np.ndarray:
    """ptxas has 255 registers for a thread, or a block's share of the file.

    The estimate gets a margin, and a wider one where run-time sizes add pointers and conditions.
    """
    is_static = all(
        isinstance(axis.extent, int) for it in anatomy.transfers if not it.is_store for axis in it.axes
    )
    return np.minimum(240 if is_static else 224, 0.85 * REGISTER_FILE / threads)


def chunked_axes(anatomy: Anatomy, all_of_them: bool) -> list[Axis]:
    """The whole axes whose chunk is a choice."""
    held = settings.held_axes(anatomy.kernel)
    return [
        axis
        for axis in tile.whole_axes(anatomy.kernel)
        if axis not in held
        and (all_of_them or not isinstance(axis.extent, int) or axis.extent > settings.LONGEST_UNROLLED)
    ]


def survivors(anatomy: Anatomy, device: Device, chunked: list[Axis]) -> tuple[Candidates, dict[str, int]]:
    kernel = anatomy.kernel
    part = kernel.split.part if kernel.split else None
    free = [
        axis
        for axis in dict.fromkeys([*kernel.grid, *(loop.axis for loop in kernel.loops), *chunked])
        if axis != part
    ]
    each = _tiles(anatomy, free)
    each = _threads(each)
    each = each.where(_fits(each, device))

    stageable = any(map(resources.is_stageable, anatomy.transfers))
    one_stage = np.max([resources.stage_bytes(each, section) for section in anatomy.sections], axis=0)
    stage_counts = np.searchsorted(STAGES, device.block_bytes / np.maximum(one_stage, 1), side="right")
    longest = np.max([np.ones(each.count), *(each.tiles(loop.axis) for loop in kernel.loops)], axis=0)
    distinct_stages = np.minimum(stage_counts, np.searchsorted(STAGES, longest) + 1) if stageable else 1
    # Part counts differ only in the length of a run, of which n tiles have about 2 sqrt(n).
    distinct_parts = (
        np.minimum(np.ceil(2 * np.sqrt(each.tiles(kernel.split.axis))) - 1, MOST_PARTS) if kernel.split else 1
    )
    parts = MOST_PARTS if kernel.split else 1
    funnel = {
        "space": len(TILES) ** len(free)
        * len(WARPS)
        * len(SLICES)
        * len(settings.LAYOUTS)
        * len(STAGES)
        * parts,
        "valid": int((each["weight"] * stage_counts).sum()) * parts,
        "distinct": int((np.ones(each.count) * distinct_stages * distinct_parts).sum()),
    }

    each = _preferring(each, _thrifty_tiles(each))
    if kernel.split:
        each = _parts(each, device, kernel.split.axis)
    each = _preferring(each, _filling(each, device))
    if stageable:
        each = _stages(each)
    each = each.where(_fits(each, device, complete=True))
    return each, {**funnel, "efficient": each.count}


def _tiles(anatomy: Anatomy, free: list[Axis]) -> Candidates:
    held = settings.held_axes(anatomy.kernel)
    fixed = {
        axis: settings.held_size(axis)
        for axis in [*tile.whole_axes(anatomy.kernel), *held]
        if axis not in free or axis in held
    }
    each = Candidates(anatomy, {axis: np.array([float(size)]) for axis, size in fixed.items()})
    values = {transfer.axes for transfer in anatomy.transfers} | {it.result for it in anatomy.reductions}
    for axis in free:
        if axis not in fixed:
            # Every tile that covers the axis is the same tile.
            sizes = [size for size in TILES if size <= next_power_of_two(anatomy.extent(axis.extent))]
            each = each.times(axis, sizes, [1] * (len(sizes) - 1) + [len(TILES) - len(sizes) + 1])
            largest = np.max([each.volume(axes) for axes in values], axis=0)
            each = each.where(largest <= _MOST_ELEMENTS * 32 * 8)
    return each


def _threads(each: Candidates) -> Candidates:
    """Add the warps, the layout and the slices, each only where it changes the kernel."""
    reductions = each.anatomy.reductions
    bodies = {it.axes for it in each.anatomy.transfers} | {it.result | it.depth for it in reductions}
    each = each.times("warps", WARPS)
    largest = np.max([each.volume(axes) for axes in bodies], axis=0)
    each = each.where((largest >= each.threads) | (each["warps"] == 1))
    if any(it.kind for it in reductions):
        each = each.times("mma", [0, 1])
        uses_cores = np.any([resources.deal(each, it).on_cores for it in reductions if it.kind], axis=0)
        each = each.where(uses_cores | (each["mma"] == 0))
    else:
        each = each.times("mma", [0], [2])
    each = each.where(_is_short(each, resources.deal_all(each)))
    outer = [it for it in reductions if it.accumulates and it.left and it.right]
    if not outer:
        return each.times("slices", [1], [len(SLICES)])
    main = max(outer, key=lambda it: math.prod(each.anatomy.extent(axis.extent) for axis in it.result))
    least = resources.deal(each, main)
    sliceable = (least.rows * least.columns > 1) & ~(least.on_cores & (main.is_fed or main.feeds))
    most = np.where(
        sliceable, np.minimum(least.workers, each.volume(main.depth) / np.where(least.on_cores, 16, 1)), 1
    )
    each = each.times("slices", SLICES)
    forced, most = np.repeat(least.slices, len(SLICES)), np.repeat(most, len(SLICES))
    each["weight"][each["slices"] == 1] *= (np.log2(least.slices) + 1).clip(1, len(SLICES))
    return each.where((each["slices"] == 1) | ((each["slices"] > forced) & (each["slices"] <= most)))


def _is_short(each: Candidates, dealt: dict) -> np.ndarray:
    """Whether the unrolled code of a step stays in the instruction cache, and quick to compile."""
    total = sum(
        (dealt[it].instructions * np.where(dealt[it].on_cores, 6, 1) for it in each.anatomy.reductions),
        np.zeros(each.count),
    )
    for section in each.anatomy.sections:
        total = (
            total
            + sum(work * each.volume(axes) / each.threads for (axes, _), work in section.work.items()) / 2
        )
    values = np.max([each.volume(transfer.axes) for transfer in each.anatomy.transfers], axis=0)
    smallest = total <= total.min(initial=np.inf) * 2
    return ((total <= _MOST_UNROLLED) | smallest) & (values <= _MOST_ELEMENTS * each.threads)


def _fits(each: Candidates, device: Device, complete: bool = False) -> np.ndarray:
    """Until the stages are chosen, count registers as with a pipeline, and shared memory as without."""
    dealt = resources.deal_all(each)
    piped = each if complete else each.times("stages", [1])
    enough = resources.registers(piped, dealt) <= register_limit(each.anatomy, each.threads) + _REGISTER_SLACK
    return enough & (resources.shared_bytes(each, dealt) <= device.block_bytes)


def _preferring(each: Candidates, rules: Iterator[np.ndarray]) -> Candidates:
    """Keep what passes each rule in turn, but pass over a rule that nothing left can meet."""
    kept = np.ones(each.count, bool)
    for passes in rules:
        kept = kept & passes if (kept & passes).any() else kept
    return each.where(kept)


def _thrifty_tiles(each: Candidates) -> Iterator[np.ndarray]:
    anatomy = each.anatomy
    axes = [axis for axis in each.columns if isinstance(axis, Axis)]
    padding = np.prod(
        [np.ones(each.count), *(each.tiles(axis) * each[axis] / each.extent(axis) for axis in axes)], axis=0
    )
    yield padding <= 1.5 * padding.min(initial=np.inf)
    largest = max(anatomy.transfers, key=lambda it: (anatomy.tensor_bytes(it), not it.is_store))
    piece = model.piece_bytes(each, largest)
    yield piece >= min(SECTOR_BYTES, piece.max(initial=0))
    yield resources.tile_bytes(each, largest) >= 8 * each.threads
    if any(it.kind and it.left and it.right for it in anatomy.reductions):
        yield each["mma"] > 0


def _parts(each: Candidates, device: Device, axis: Axis) -> Candidates:
    """The part counts that just fill the device once, twice and so on, with no part empty."""
    each = each.times("fill", [1, 2, 3, 4])
    tiles = each.tiles(axis)
    wanted = np.clip(np.floor(each["fill"] * device.processors / each.blocks), 2, MOST_PARTS)
    parts = np.ceil(tiles / np.ceil(tiles / wanted))
    is_new = (each["fill"] == 1) | (parts != np.roll(parts, 1))
    return Candidates(each.anatomy, {**each.columns, "parts": parts}, each.count).where(is_new)


def _filling(each: Candidates, device: Device) -> Iterator[np.ndarray]:
    """A kernel that streams large operands should read them once, on all multiprocessors."""
    anatomy = each.anatomy
    loads = [it for it in anatomy.transfers if not it.is_store]
    sizes = [model.distinct_bytes(each, it).max(initial=0) for it in loads]
    flops = sum(
        2
        * math.prod(anatomy.extent(axis.extent) for axis in it.result | it.depth)
        / (device.tensor_flops if it.kind else device.flops)
        for it in anatomy.reductions
    )
    if sum(sizes) < _LARGE_BYTES:
        return
    yield each.blocks >= 0.9 * device.processors
    if flops < 0.5 * sum(sizes) / device.memory_bandwidth:
        large = [it for it, size in zip(loads, sizes) if size >= max(sizes) / 4]
        yield np.all([model.repeats(each, it) == 1 for it in large], axis=0)
    if anatomy.kernel.split:
        # Partial results are written and read again, so they should be few beside the operands.
        partial = sum(model.distinct_bytes(each, it) for it in anatomy.transfers if it.is_store)
        yield from (np.asarray(partial <= share * sum(sizes)) for share in (0.1, 0.2, 0.4))


def _stages(each: Candidates) -> Candidates:
    each = each.times("stages", STAGES)
    steps = np.max([each.trips([loop.axis]) for loop in each.anatomy.kernel.loops], axis=0)
    previous = np.array([-1, *STAGES])[np.searchsorted(STAGES, each["stages"])]
    static = all(isinstance(loop.axis.extent, int) for loop in each.anatomy.kernel.loops)
    useful = (previous < steps) & ((each["stages"] != 1) | (steps == 1))
    if not static:
        useful = (previous < np.maximum(steps, 2)) & (each["stages"] != 1)
    products = [it for it in each.anatomy.reductions if it.varies and (it.left or it.right)]
    shares_operands = np.any(
        [
            np.zeros(each.count, bool),
            *((each.volume(it.left) > 1) & (each.volume(it.right) > 1) for it in products),
        ],
        axis=0,
    )
    # Operands that many threads need come through shared memory. With no product, nothing gains by it.
    return each.where(
        useful & np.where(each["stages"] == 0, ~shares_operands & (each["mma"] == 0), bool(products))
    )
