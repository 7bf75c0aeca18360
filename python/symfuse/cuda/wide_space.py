"""The schedules of the `wgmma` layout that are worth ranking. They are few: its atoms are large."""

import math

import numpy as np

from symfuse.algebra import Axis
from symfuse.cuda import resources, settings, space
from symfuse.cuda.candidates import Candidates
from symfuse.cuda.layout import next_power_of_two
from symfuse.cuda.shared import SWIZZLE_PERIOD
from symfuse.cuda.work import Axes, PhaseWork, ReductionWork, WorkSummary
from symfuse.sgraph.device import Device

ATOM_ROWS = 64
_SIDES, _DEPTHS = (16, 32, 64, 128, 256), (64, 128)
# What the accumulators and operand A may take of a thread's registers.
_MOST_WORDS = 192
# For the alignment of the rings, their barriers and the tensor maps.
_SPARE_BYTES = 2 * SWIZZLE_PERIOD


def products(summary: WorkSummary) -> list[ReductionWork]:
    """The contractions in loops that have rows, columns and operands of 16 bits or fewer."""
    folds = (fold for phase in summary.phases if phase.loop for fold in phase.reductions)
    return [fold for fold in folds if fold.left and fold.right and fold.wide]


def survivors(summary: WorkSummary, device: Device, chunked: list[Axis]) -> Candidates | None:
    """None unless some product is large on both sides. One with few rows is bound by memory."""
    program, found = summary.program, products(summary)

    def longest(axes: Axes) -> Axis:
        return max(sorted(axes, key=str), key=lambda axis: summary.extent(axis.extent))

    # A window's pixels cannot be merged into one axis, so a tile of them spans several.
    images = [load.axes for load in summary.loads if load.slides]

    def spanned(side: Axes) -> list[Axis]:
        return [*side] if any(side <= image for image in images) else [longest(side)]

    def is_large(fold: ReductionWork) -> bool:
        lengths = (
            [summary.extent(axis.extent) for axis in spanned(side)] for side in (fold.left, fold.right)
        )
        return all(math.prod(side) >= ATOM_ROWS for side in lengths)

    if not any(map(is_large, found)):
        return None
    choices: dict[Axis, tuple[int, ...]] = {longest(fold.depth): _DEPTHS for fold in found}
    sides = [spanned(side) for fold in found for side in (fold.left, fold.right)]
    choices |= {axis: (1, 2, 4, 8) * (len(side) > 1) + _SIDES for side in sides for axis in side}
    pool = Candidates(summary, {})
    for axis in dict.fromkeys([*program.tiled, *program.whole]):
        if axis in program.held or axis not in (*program.tiled, *chunked):
            pool = pool.times(axis, [settings.held_size(axis)])
        else:
            most = next_power_of_two(summary.extent(axis.extent))
            pool = pool.times(axis, sorted({min(size, most) for size in choices.get(axis, (1,))}))
    for side in (side for side in sides if len(side) > 1):
        pool = pool.where((pool.volume(side) >= ATOM_ROWS) & (pool.volume(side) <= _SIDES[-1]))
        pool = pool.where(space.is_tight(pool))
    pool = pool.times("warps", [4, 8])
    pool = pool.where(np.all([_is_wide(pool, fold) for fold in found], axis=0) & (words(pool) <= _MOST_WORDS))
    if program.split and pool.count:
        pool = space.with_parts(pool, device, program.split.axis)
    fixed, streamed = np.sum([_ring_bytes(pool, phase) for phase in summary.phases if phase.loop], axis=0)
    stages = np.floor((device.block_bytes - _SPARE_BYTES - fixed) / np.maximum(streamed, 1))
    columns = {**pool.columns, "stages": np.minimum(stages, settings.MOST_STAGES)}
    pool = Candidates(summary, columns, pool.count).where(stages >= 2).times("cluster", [1, 2])
    is_coarse = any(fold.wide and fold.wide.coarse for fold in found)
    if (
        len(found) == 2
        and found[0].feeds != found[1].feeds
        and any(fold.is_fed for fold in found)
        and not is_coarse
    ):
        pool = pool.times("overlap", [0, 1])
        pool = pool.where(pool["stages"] >= 2 + pool["overlap"])
    return pool if pool.count else None


def _is_wide(pool: Candidates, fold: ReductionWork) -> np.ndarray:
    left, right = pool.volume(fold.left), pool.volume(fold.right)
    if fold.feeds or fold.is_fed:
        return (left >= 16 * pool["warps"]) & (right >= 8)
    return (np.maximum(left, right) >= ATOM_ROWS) & (np.minimum(left, right) >= 2 * pool["warps"])


def words(pool: Candidates) -> np.ndarray:
    """A thread's accumulators, and the largest operand that it holds."""
    totals, operand = np.zeros((2, pool.count))
    for fold in products(pool.summary):
        assert fold.wide is not None
        totals += pool.volume(fold.result) / pool.threads * (1 + fold.wide.coarse)
        if in_registers(fold):
            side = fold.right if fold.operand_work[1] > fold.operand_work[0] else fold.left
            operand = np.maximum(
                operand, pool.volume(side | fold.depth) * fold.wide.operand.bytes / (4 * pool.threads)
            )
    return np.asarray(totals + operand)


def in_registers(fold: ReductionWork) -> bool:
    return fold.is_fed or any(fold.operand_work)


def _ring_bytes(pool: Candidates, phase: PhaseWork) -> tuple[np.ndarray, np.ndarray]:
    """Of the operands that stay for the whole loop, and of one stage of the others."""
    fixed, streamed = np.zeros((2, pool.count))
    for load in (transfer for transfer in phase.transfers if not transfer.is_store):
        moves = load.streams | (pool.trips(load.axes) > 1)
        streamed += resources.tile_bytes(pool, load) * moves
        fixed += resources.tile_bytes(pool, load) * ~moves
    return fixed, streamed
