"""Builds the schedules worth ranking, one choice at a time, so that the whole space is never listed.

A partial schedule that breaks a limit is dropped with all its completions. Choices that behave alike are made
once. What is left is *valid* and *distinct*; the last stage drops the *inefficient*.
"""

import math
from collections.abc import Iterator

import numpy as np

from symfuse.algebra import Axis
from symfuse.cuda import model, order_model, resources, settings
from symfuse.cuda.access import SECTOR_BYTES
from symfuse.cuda.atoms import LEAST_DEPTH
from symfuse.cuda.candidates import Candidates
from symfuse.cuda.layout import next_power_of_two
from symfuse.cuda.registers import REGISTER_FILE
from symfuse.cuda.work import WorkSummary
from symfuse.sgraph.device import Device
from symfuse.tile.program import covers

TILES = [1 << power for power in range(15)]
CLUSTERS = [2, 4, 8]
WARPS = [1, 2, 4, 8, 16]
SLICES = [1 << power for power in range(8)]
STAGES = [0, 1, 2, 3, 4, 6, 8]
MOST_PARTS = 256
# `mma` and `simt`. Schedules for `wgmma` have a space of their own.
_LAYOUTS = 2
# The planner has the last word on registers, so the model's rougher estimate may go a little over.
_REGISTER_SLACK = 4
# The most elements of one tile that a thread holds, and the most instructions in a step.
_MOST_ELEMENTS = 128
_MOST_UNROLLED = 2304
_LARGE_BYTES = 1 << 19
# So few taps of a window are taken all at once, or one by one.
_MOST_TAPS = 16
# So many choices of tiles are thinned out by their padding before threads multiply them.
_CROWD = 4096


def register_limit(summary: WorkSummary, threads: np.ndarray | int) -> np.ndarray:
    """ptxas has 255 registers for a thread, or a block's share of the file.

    The estimate gets a margin, and a wider one where run-time sizes add pointers and conditions.
    """
    is_static = all(isinstance(axis.extent, int) for load in summary.loads for axis in load.axes)
    return np.minimum(240 if is_static else 224, 0.85 * REGISTER_FILE / threads)


def chunked_axes(summary: WorkSummary, all_of_them: bool) -> list[Axis]:
    """The whole axes whose chunk is a choice."""
    free = [axis for axis in summary.whole if axis not in settings.held(summary.program)]
    unrolled = dict.fromkeys(free, settings.LONGEST_UNROLLED)
    return [axis for axis in free if all_of_them or axis in summary.taps or not covers(unrolled, axis)]


def survivors(summary: WorkSummary, device: Device, chunked: list[Axis]) -> tuple[Candidates, dict[str, int]]:
    program = summary.program
    part = program.split.part if program.split else None
    free = [axis for axis in (*program.tiled, *chunked) if axis != part]
    clusters = CLUSTERS if settings.has_clusters(device) and _reduces_rows(summary) else []
    pool = _tiles(summary, free, max([1, *clusters]))
    pool = _threads(pool.where(is_tight(pool)) if pool.count > _CROWD else pool, clusters)
    pool = pool.where(_fits(pool, device))

    stageable = any(map(resources.is_stageable, summary.transfers))
    one_stage = np.max([resources.ring_bytes(pool, phase, 1) for phase in summary.phases], axis=0)
    stage_counts = np.searchsorted(STAGES, device.block_bytes / np.maximum(one_stage, 1), side="right")
    longest = np.maximum(1, resources.longest_ring(pool))
    distinct_stages = np.minimum(stage_counts, np.searchsorted(STAGES, longest) + 1) if stageable else 1
    # Part counts differ only in the length of a run, of which n tiles have about 2 sqrt(n).
    parts = MOST_PARTS if program.split else 1
    runs = np.ceil(2 * np.sqrt(pool.tiles(program.split.axis))) - 1 if program.split else 1
    distinct_parts = np.minimum(runs, parts)
    options = len(WARPS) * len(SLICES) * _LAYOUTS * len(STAGES) * parts
    funnel = {
        "space": len(TILES) ** len(free) * options,
        "valid": int((pool["weight"] * stage_counts).sum()) * parts,
        "distinct": int((np.ones(pool.count) * distinct_stages * distinct_parts).sum()),
    }

    pool = _preferring(pool, _thrifty_tiles(pool))
    if program.split:
        pool = with_parts(pool, device, program.split.axis)
    pool = _preferring(pool, _filling(pool, device))
    if stageable:
        pool = _stages(pool)
    pool = pool.where(_fits(pool, device, complete=True))
    return pool, {**funnel, "efficient": pool.count}


def _reduces_rows(summary: WorkSummary) -> bool:
    """Whether threads have nothing to tell each other but the states of reductions."""
    has_product = any(fold.left or fold.right for fold in summary.reductions)
    return (
        bool(summary.reductions) and not has_product and not summary.orders and not summary.program.grouping
    )


def _tiles(summary: WorkSummary, free: list[Axis], cluster: int) -> Candidates:
    whole = [axis for axis in summary.whole if axis not in free]
    fixed = {axis: settings.held_size(axis) for axis in (*whole, *settings.held(summary.program))}
    pool = Candidates(summary, {axis: np.array([float(size)]) for axis, size in fixed.items()})
    values = {transfer.axes for transfer in summary.transfers} | {fold.result for fold in summary.reductions}
    for axis in free:
        if axis not in fixed:
            # Every tile that covers the axis is the same tile.
            longest = min(next_power_of_two(summary.extent(axis.extent)), TILES[-1] * cluster**2)
            if summary.program.grouping and axis == summary.program.grouping.rows:
                longest = next_power_of_two(math.ceil(summary.groups[2]))
            sizes = [1 << power for power in range(longest.bit_length())]
            if axis in summary.taps and longest <= _MOST_TAPS:
                sizes = sorted({1, longest})
            pool = pool.times(axis, sizes, [1] * (len(sizes) - 1) + [max(0, len(TILES) - len(sizes)) + 1])
            largest = np.max([pool.volume(axes) for axes in values], axis=0)
            pool = pool.where(largest <= _MOST_ELEMENTS * 32 * 8 * cluster)
    return pool


def _threads(pool: Candidates, clusters: list[int]) -> Candidates:
    """Add the warps, the layout and the slices, each only where it changes the kernel."""
    reductions = pool.summary.reductions
    bodies = {transfer.axes for transfer in pool.summary.transfers}
    bodies |= {fold.result | fold.depth for fold in reductions} | {
        order.axes for order in pool.summary.orders
    }
    pool = pool.times("warps", WARPS)
    if clusters:
        pool = _shared_rows(pool.times("cluster", [1, *clusters]))
    largest = np.max([pool.volume(axes) for axes in bodies], axis=0)
    pool = pool.where((largest >= pool.threads) | (pool["warps"] == 1))
    for order in (order for order in pool.summary.orders if order.is_serial):
        pool = pool.where(np.maximum(32, pool.volume(order.axes - {order.along})) >= pool.threads)
    if any(fold.atom for fold in reductions):
        pool = pool.times("mma", [0, 1])
        on_cores = [resources.partition(pool, fold).on_cores for fold in reductions if fold.atom]
        pool = pool.where(np.any(on_cores, axis=0) | (pool["mma"] == 0))
    else:
        pool = pool.times("mma", [0], [2])
    pool = pool.where(_is_short(pool, resources.partition_all(pool)))
    outer = [fold for fold in reductions if fold.accumulates and fold.left and fold.right]
    if not outer:
        return pool.times("slices", [1], [len(SLICES)])
    main = max(outer, key=lambda fold: math.prod(pool.summary.extent(axis.extent) for axis in fold.result))
    least = resources.partition(pool, main)
    sliceable = (least.rows * least.columns > 1) & ~(least.on_cores & (main.is_fed or main.feeds))
    depths = pool.volume(main.depth) / np.where(least.on_cores, LEAST_DEPTH, 1)
    most = np.where(sliceable, np.minimum(least.workers, depths), 1)
    pool = pool.times("slices", SLICES)
    forced, most = np.repeat(least.slices, len(SLICES)), np.repeat(most, len(SLICES))
    pool["weight"][pool["slices"] == 1] *= (np.log2(least.slices) + 1).clip(1, len(SLICES))
    return pool.where((pool["slices"] == 1) | ((pool["slices"] > forced) & (pool["slices"] <= most)))


def _shared_rows(pool: Candidates) -> Candidates:
    """A cluster is for a single long row that it holds whole."""
    reductions = pool.summary.reductions
    is_one_row = np.all([pool.volume(fold.result) == 1 for fold in reductions], axis=0)
    is_held = np.all([pool.trips(move.axes) == 1 for move in pool.summary.transfers], axis=0)
    is_long = np.max([pool.volume(fold.depth) for fold in reductions], axis=0) >= TILES[-1]
    pool = pool.where((pool["cluster"] == 1) | (is_one_row & is_held & is_long & (pool["warps"] >= 4)))
    return Candidates(pool.summary, {**pool.columns, "warps": pool["warps"] * pool["cluster"]}, pool.count)


def _is_short(pool: Candidates, shares: dict) -> np.ndarray:
    """Whether the unrolled code of a step stays in the instruction cache, and quick to compile."""
    total = np.zeros(pool.count)
    for share in map(shares.__getitem__, pool.summary.reductions):
        # An mma comes with the instructions that load and pack its operands.
        total = total + share.instructions * np.where(share.on_cores, 6, 1)
    for phase in pool.summary.phases:
        total += sum(work * pool.volume(axes) / pool.threads for (axes, _), work in phase.work.items()) / 2
    total += sum(order_model.unrolled(pool, order) for order in pool.summary.orders)
    values = np.max([pool.volume(transfer.axes) for transfer in pool.summary.transfers], axis=0)
    smallest = total <= total.min(initial=np.inf) * 2
    return ((total <= _MOST_UNROLLED) | smallest) & (values <= _MOST_ELEMENTS * pool.threads)


def _fits(pool: Candidates, device: Device, complete: bool = False) -> np.ndarray:
    """Until the stages are chosen, count registers as with a pipeline, and shared memory as without."""
    shares = resources.partition_all(pool)
    piped = pool if complete else pool.times("stages", [1])
    most = register_limit(pool.summary, pool.block_threads) + _REGISTER_SLACK
    enough = resources.registers(piped, shares) <= most
    return enough & (resources.shared_bytes(pool, shares) <= device.block_bytes)


def _preferring(pool: Candidates, rules: Iterator[np.ndarray]) -> Candidates:
    """Keep what passes each rule in turn, but pass over a rule that nothing left can meet."""
    kept = np.ones(pool.count, bool)
    for passes in rules:
        kept = kept & passes if (kept & passes).any() else kept
    return pool.where(kept)


def is_tight(pool: Candidates) -> np.ndarray:
    """Whether little of the tiles is padding. Outside a matrix product, a window's is never computed."""
    summary = pool.summary
    multiplied = {axis for fold in summary.reductions if fold.left and fold.right for axis in fold.depth}
    skipped = {*summary.taps} - multiplied
    skipped |= {summary.program.grouping.rows} if summary.program.grouping else set()
    axes = [axis for axis in pool.columns if isinstance(axis, Axis) and axis not in skipped]
    padding = pool.product(pool.tiles(axis) * pool[axis] / pool.extent(axis) for axis in axes)
    return np.asarray(padding <= 1.5 * padding.min(initial=np.inf))


def _thrifty_tiles(pool: Candidates) -> Iterator[np.ndarray]:
    summary = pool.summary
    yield is_tight(pool)
    largest = max(summary.transfers, key=lambda move: (summary.tensor_bytes(move), not move.is_store))
    piece = model.piece_bytes(pool, largest)
    yield piece >= min(SECTOR_BYTES, piece.max(initial=0))
    yield resources.tile_bytes(pool, largest) >= 8 * pool.threads
    if any(fold.atom and fold.left and fold.right for fold in summary.reductions):
        yield pool["mma"] > 0


def with_parts(pool: Candidates, device: Device, axis: Axis) -> Candidates:
    """The part counts that just fill the device once, twice and so on, with no part empty."""
    pool = pool.times("fill", [1, 2, 3, 4])
    tiles = pool.tiles(axis)
    wanted = np.clip(np.floor(pool["fill"] * device.processors / pool.blocks), 2, MOST_PARTS)
    parts = np.ceil(tiles / np.ceil(tiles / wanted))
    is_new = (pool["fill"] == 1) | (parts != np.roll(parts, 1))
    return Candidates(pool.summary, {**pool.columns, "parts": parts}, pool.count).where(is_new)


def _filling(pool: Candidates, device: Device) -> Iterator[np.ndarray]:
    """A kernel that streams large operands should read them once, on all multiprocessors."""
    summary = pool.summary
    sizes = [model.distinct_bytes(pool, load).max(initial=0) for load in summary.loads]
    seconds = 0.0
    for fold in summary.reductions:
        points = math.prod(summary.extent(axis.extent) for axis in fold.result | fold.depth)
        seconds += 2 * points / (device.tensor_flops if fold.atom else device.flops)
    if sum(sizes) < _LARGE_BYTES:
        return
    yield pool.blocks * pool["cluster"] >= 0.9 * device.processors
    if seconds < 0.5 * sum(sizes) / device.memory_bandwidth:
        large = [load for load, size in zip(summary.loads, sizes) if size >= max(sizes) / 4]
        yield np.all([model.repeats(pool, load) == 1 for load in large], axis=0)
    if summary.program.split:
        # Partial results are written and read again, so they should be few beside the operands.
        partial = sum(model.distinct_bytes(pool, move) for move in summary.transfers if move.is_store)
        yield from (np.asarray(partial <= share * sum(sizes)) for share in (0.1, 0.2, 0.4))


def _stages(pool: Candidates) -> Candidates:
    pool = pool.times("stages", STAGES)
    steps = resources.longest_ring(pool)
    previous = np.array([-1, *STAGES])[np.searchsorted(STAGES, pool["stages"])]
    walked = [phase.axis for phase in pool.summary.phases if phase.axis]
    walked += (axis for load in pool.summary.loads for axis in load.chunks)
    static = all(isinstance(axis.extent, int) for axis in walked)
    useful = (previous < steps) & ((pool["stages"] != 1) | (steps == 1))
    if not static:
        useful = (previous < np.maximum(steps, 2)) & (pool["stages"] != 1)
    chunks = {axis for load in pool.summary.loads for axis in load.chunks}
    moving = (fold for fold in pool.summary.reductions if fold.varies or not chunks.isdisjoint(fold.depth))
    products = [fold for fold in moving if fold.left or fold.right]
    shared = np.zeros(pool.count, bool)
    for fold in products:
        shared |= (pool.volume(fold.left) > 1) & (pool.volume(fold.right) > 1)
    # Operands that many threads need come through shared memory. With no product, nothing gains by it.
    unstaged = (~shared & (pool["mma"] == 0)) | (steps == 0)
    return pool.where(np.where(pool["stages"] == 0, unstaged, useful & bool(products) & (steps > 0)))
