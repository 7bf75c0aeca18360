"""How a schedule divides a block's work among its threads, and the registers and shared memory it takes.

These follow the planner's choices in closed form, for all candidates at once. The best few are then planned.
"""

from dataclasses import dataclass

import numpy as np

from symfuse.cuda import order_model
from symfuse.cuda.atoms import LEAST_DEPTH
from symfuse.cuda.candidates import Candidates
from symfuse.cuda.values import RESIDENT_WORDS
from symfuse.cuda.work import Axes, PhaseWork, ReductionWork, Transfer

_BASE_REGISTERS = 28


@dataclass(frozen=True)
class Partition:
    """A reduction's tile, by worker: a warp where it runs on tensor cores, and otherwise a thread.

    A worker has `batch` tiles of `rows` x `columns` results, and one of `slices` parts of the depth.
    """

    on_cores: np.ndarray
    workers: np.ndarray
    batch: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    depth: np.ndarray
    slices: np.ndarray

    @property
    def lanes(self) -> np.ndarray:
        return np.where(self.on_cores, 32, 1)

    @property
    def accumulators(self) -> np.ndarray:
        return self.batch * self.rows * self.columns / self.lanes

    @property
    def instructions(self) -> np.ndarray:
        """A thread's mma or fma instructions for one tile."""
        per_instruction = np.where(self.on_cores, 16 * 8 * LEAST_DEPTH, 1)
        return self.batch * self.rows * self.columns * self.depth / per_instruction


def partition(pool: Candidates, reduction: ReductionWork) -> Partition:
    left, right, depth = map(pool.volume, (reduction.left, reduction.right, reduction.depth))
    least_depth = reduction.atom.least_depth if reduction.atom else np.inf
    batch = pool.volume(reduction.result) / (left * right)
    on_cores = (pool["mma"] > 0) & (depth >= least_depth) & (left * right > 1)
    chained = on_cores & (reduction.feeds or reduction.is_fed)
    swapped = on_cores & ~chained & (left < np.minimum(right, 16))
    left, right = np.where(swapped, right, left), np.where(swapped, left, right)
    fewest_rows = np.where(on_cores, 16, 1)
    fewest_columns = np.where(on_cores, 16 if reduction.feeds else 8, 1)
    left, right = np.maximum(left, fewest_rows), np.maximum(right, np.where(on_cores, 8, 1))
    workers = np.where(on_cores, pool["warps"], pool.threads)
    row_room = left / fewest_rows
    column_room = np.where(on_cores & reduction.is_fed, 1, np.maximum(1, right / fewest_columns))
    is_outer = (left > 1) & (right > 1)
    fewest_results = np.where(~on_cores & is_outer & (not reduction.accumulates), 4, 1)
    # So many slices it takes to keep all workers busy.
    forced = np.maximum(1, workers * fewest_results / (batch * row_room * column_room))
    chosen = np.where(is_outer & ~chained & reduction.accumulates, pool["slices"], 1)
    most = np.minimum(workers, depth / np.where(on_cores, least_depth, 1))
    slices = np.minimum(np.maximum(forced, chosen), most)
    slices = np.where(on_cores & reduction.feeds & (not reduction.accumulates), 1, slices)
    rest = workers / slices
    across = np.maximum(1, rest / batch)
    square = 2 ** np.ceil(np.log2(across * left / right) / 2)
    down = np.clip(np.where(chained, across, square), np.maximum(1, across / column_room), None)
    down = np.minimum(down, np.minimum(across, row_room))
    columns = right / np.minimum(across / down, np.maximum(1, right / fewest_columns))
    tiles = np.maximum(1, batch / rest)
    return Partition(on_cores, workers, tiles, left / down, columns, depth / slices, slices)


def tile_bytes(pool: Candidates, transfer: Transfer) -> np.ndarray:
    return pool.volume(transfer.axes) * transfer.access.tensor.dtype.bytes


def is_stageable(transfer: Transfer) -> bool:
    moves = transfer.streams or not transfer.chunks.isdisjoint(transfer.axes)
    return moves and not transfer.is_store and transfer.access.contiguous and transfer.is_ready


def is_walked(pool: Candidates, axes: Axes) -> np.ndarray:
    """Whether a block goes through one of the axes tile by tile. It does at any run-time size."""
    own = axes.difference(pool.summary.program.grid)
    return (pool.trips(own) > 1) | any(not isinstance(axis.extent, int) for axis in own)


def ring_length(pool: Candidates, phase: PhaseWork, transfer: Transfer) -> np.ndarray:
    """How many tiles go through a transfer's ring, if the schedule has stages. With 0 it has no ring."""
    if not is_stageable(transfer):
        return np.zeros(pool.count)
    steps = pool.trips([phase.axis] if phase.axis else [])
    in_chunks = np.maximum(2, pool.trips(transfer.chunks) * (steps if transfer.each_step else 1))
    in_chunks = in_chunks * is_walked(pool, transfer.chunks & transfer.axes)
    return np.where(is_walked(pool, transfer.axes - {phase.axis}), in_chunks, steps * transfer.streams)


def is_staged(pool: Candidates, phase: PhaseWork, transfer: Transfer) -> np.ndarray:
    return (pool["stages"] > 0) & (ring_length(pool, phase, transfer) > 0)


def longest_ring(pool: Candidates) -> np.ndarray:
    phases = pool.summary.phases
    lengths = [ring_length(pool, phase, transfer) for phase in phases for transfer in phase.transfers]
    return np.max([np.zeros(pool.count), *lengths], axis=0)


def is_fresh(pool: Candidates, transfer: Transfer) -> np.ndarray:
    """Whether a transfer happens at all, or finds its tile in registers."""
    if transfer.again is None:
        return np.ones(pool.count, bool)
    in_later_loop = transfer.streams and transfer.again in [phase.axis for phase in pool.summary.phases[1:]]
    return (pool.trips([transfer.again]) > 1) | ((pool["stages"] > 0) & in_later_loop)


def ring_bytes(pool: Candidates, phase: PhaseWork, stages: np.ndarray | int) -> np.ndarray:
    total = np.zeros(pool.count)
    for load in filter(is_stageable, phase.transfers):
        slots = np.minimum(stages, ring_length(pool, phase, load))
        total += tile_bytes(pool, load) * is_fresh(pool, load) * slots
    return total


def shared_bytes(pool: Candidates, shares: dict[ReductionWork, Partition]) -> np.ndarray:
    most, partial = np.zeros(pool.count), np.zeros(pool.count)
    for phase in pool.summary.phases:
        total = ring_bytes(pool, phase, pool["stages"]) + partial
        partial = np.zeros(pool.count)
        for reduction in phase.reductions:
            found, result = shares[reduction], 4 * pool.volume(reduction.result)
            warps = np.where(found.on_cores, found.slices, found.slices / 32)
            if reduction.accumulates:
                partial = partial + np.where(warps > 1, result * warps, 0)
            elif reduction.feeds:
                total = total + np.where(found.on_cores, 0, result)
            if reduction.feeds and reduction.varies:
                total = total + pool.volume(reduction.left | reduction.depth) * np.where(found.on_cores, 2, 4)
        most = np.maximum(most, total)
    return most


def registers(pool: Candidates, shares: dict[ReductionWork, Partition]) -> np.ndarray:
    kept, most = np.zeros(pool.count), np.zeros(pool.count)
    for phase in pool.summary.phases:
        working, operands = np.zeros(pool.count), np.zeros(pool.count)
        for reduction in phase.reductions:
            found = shares[reduction]
            if reduction.accumulates:
                kept = kept + found.accumulators
            else:
                working = working + found.accumulators
            sides = (found.rows + found.columns) * np.where(found.on_cores, 0.25, np.minimum(4, found.depth))
            operands = np.maximum(operands, np.minimum(64, sides))
            if reduction.feeds and reduction.varies:
                resident = found.rows * found.depth / np.where(found.on_cores, 64, 1)
                working = working + np.where(resident <= RESIDENT_WORDS, resident, 0)
        for order in phase.orders:
            working = working + order_model.registers(pool, order)
        for transfer in phase.transfers:
            words = pool.volume(transfer.axes) / pool.threads * max(transfer.access.tensor.dtype.bytes, 1) / 4
            words = words * max(1, 4 / (transfer.access.width * transfer.access.tensor.dtype.bytes))
            words = words * (1 if transfer.access.contiguous else max(1 / 16, pool.summary.density(transfer)))
            staged = is_staged(pool, phase, transfer)
            once = phase.axis is not None and not transfer.streams and not transfer.each_step
            # Rows too ill-aligned for an asynchronous copy pass through registers, each with its condition.
            copying = 6 + 1.5 * words * (transfer.access.width * transfer.access.tensor.dtype.bytes < 4)
            held = np.where(staged, copying, 0 if once else words / (1 + transfer.is_store))
            working = working + held * is_fresh(pool, transfer)
        most = np.maximum(most, kept + working + operands)
    return _BASE_REGISTERS + most


def partition_all(pool: Candidates) -> dict[ReductionWork, Partition]:
    return {reduction: partition(pool, reduction) for reduction in dict.fromkeys(pool.summary.reductions)}
