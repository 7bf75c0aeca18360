"""The cost model: seconds for every candidate in one pass, with no training and nothing timed.

A block fills its pipeline, streams, and finishes. While it streams, four things overlap, and the slowest sets
the pace: device memory, L2, the multiprocessor's own units, and the latency that its loads in flight leave
uncovered. Occupancy decides how well the units are used, and how many waves of blocks pay for filling.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from symfuse.cuda import order_model, resources, target
from symfuse.cuda.access import SECTOR_BYTES, VECTOR_BYTES
from symfuse.cuda.atoms import LEAST_DEPTH
from symfuse.cuda.candidates import Candidates
from symfuse.cuda.registers import EARLY_WORDS, REGISTER_FILE
from symfuse.cuda.resources import Partition
from symfuse.cuda.settings import KEYS_AT_ONCE
from symfuse.cuda.target import RESERVED_SHARED_BYTES
from symfuse.cuda.work import PhaseWork, ReductionWork, Transfer
from symfuse.sgraph.device import Device

SCHEDULERS = 4
SHARED_BYTES_PER_CYCLE = 128
L2_BYTES_PER_CYCLE = 48
_SUSTAINED_BANDWIDTH = 0.93
# Bytes' worth of time that device memory loses on each contiguous piece.
_BURST_OVERHEAD = 12
# A barrier, and the first read of shared memory behind it.
_BARRIER_CYCLES = 80
_CLUSTER_BARRIER_CYCLES = 200
# Instructions for each 8-bit float that `mma` takes as one of 16 bits.
_F8_WIDENING = 10
_DEPENDENT_STALLS = 3
_STEP_INSTRUCTIONS = 12
_BLOCK_INSTRUCTIONS = 60
_WINDOW_INSTRUCTIONS, _WINDOW_PASSES = 3, 2


@dataclass(frozen=True)
class Prediction:
    """`terms` are in seconds. `loaded_bytes` is what all blocks together request from global memory."""

    seconds: np.ndarray
    terms: dict[str, np.ndarray]
    loaded_bytes: np.ndarray
    registers: np.ndarray
    shared: np.ndarray


def overlapped(*times: np.ndarray) -> np.ndarray:
    """The longest of things that run together, and a little more where others come close."""
    return sum(time**3 for time in times) ** (1 / 3)


def occupancy(device: Device, threads: np.ndarray, registers: np.ndarray, shared: np.ndarray) -> np.ndarray:
    """The blocks that fit a multiprocessor at once."""
    limits = [
        float(device.details["threads"]) / threads,
        REGISTER_FILE / (np.ceil(registers / 8) * 8 * threads),
        float(device.details["shared_bytes"]) / (shared + RESERVED_SHARED_BYTES),
    ]
    return np.clip(np.floor(np.min(limits, axis=0)), 1, float(device.details["blocks"]))


def piece_bytes(pool: Candidates, transfer: Transfer) -> np.ndarray:
    """The length of a tile's contiguous pieces."""
    piece, whole = np.full(pool.count, transfer.access.tensor.dtype.bytes, float), np.ones(pool.count, bool)
    for axis in transfer.access.axes if transfer.access.contiguous else ():
        piece = np.where(whole, piece * np.minimum(pool[axis], pool.extent(axis)), piece)
        whole &= pool[axis] >= pool.extent(axis)
    return piece


def distinct_bytes(pool: Candidates, transfer: Transfer) -> np.ndarray:
    """The bytes that a transfer touches in the whole grid."""
    total = pool.product(map(pool.extent, transfer.axes)) * transfer.access.tensor.dtype.bytes
    total = total * (pool.summary.groups[0] if transfer.by_group else 1)
    return total if transfer.is_store else np.minimum(total, pool.summary.tensor_bytes(transfer))


def repeats(pool: Candidates, transfer: Transfer) -> np.ndarray:
    """How many blocks read each element."""
    program, axes = pool.summary.program, transfer.axes
    if program.split and program.split.axis in axes:
        axes |= {program.split.part}
    blocks = pool.product(pool.tiles(axis) for axis in program.grid if axis not in axes)
    return blocks / (pool.summary.groups[0] if transfer.by_group else 1)


def steps_of(pool: Candidates, phase: PhaseWork) -> tuple[np.ndarray, np.ndarray]:
    """Those of the average block, and of the longest."""
    full = pool.trips([phase.axis] if phase.axis else [])
    # A window's ends fall inside tiles, and move across the block's own.
    overhang: np.ndarray | float = 0.0
    if phase.loop and phase.share != 1:
        moving = (pool[own] for end in phase.loop.window or () for own in end.free)
        overhang = 0.5 + sum(moving) / (2 * pool[phase.loop.axis])
    skips = pool.volume(phase.by_data) == 1
    mean, most = (np.minimum(full, full * share + overhang) for share in (phase.share, phase.longest_share))
    return np.where(skips, mean, full), np.where(skips, most, full)


def traffic(
    pool: Candidates, device: Device, requested: np.ndarray, resident: np.ndarray, load: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The seconds of device memory and of L2, and the bytes that miss L2.

    A multiprocessor holds `resident` blocks at once, and the busiest does the work of `load` of them.
    """
    compulsory = _compulsory(pool)
    # What does not fit L2 comes again from memory, once for each patch of blocks that run together.
    overflows = compulsory > device.cache_bytes / 2
    missed = np.where(overflows, requested / np.sqrt(resident * device.processors), 0)
    # A block's second pass finds its rows in L2 only if that holds those of all the blocks that are running.
    running = requested * np.minimum(1, resident * device.processors / pool.blocks)
    evicted = np.clip(1 - device.cache_bytes / np.maximum(running, 1), 0, 1)
    from_memory = np.maximum(compulsory + evicted * _read_again(pool), missed)
    through_ports = load / (pool.blocks * L2_BYTES_PER_CYCLE * float(device.details["cycles_per_second"]))
    cache = requested * np.maximum(1 / device.cache_bandwidth, through_ports)
    return from_memory / (device.memory_bandwidth * _SUSTAINED_BANDWIDTH), cache, from_memory


class _Tally:
    """One block's demands. The units' are in cycles of a multiprocessor that has nothing else to do."""

    def __init__(self, pool: Candidates, device: Device, shares: dict[ReductionWork, Partition]) -> None:
        self.pool, self.device, self.shares = pool, device, shares
        self.clock = float(device.details["cycles_per_second"])
        self.cycles: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(pool.count))
        self.loaded, self.stored, self.round_trips, self.waits, self.barriers = np.zeros((5, pool.count))
        self.longest, self.steps = np.ones((2, pool.count))
        self.issue(_BLOCK_INSTRUCTIONS)
        if grouping := pool.summary.program.grouping:
            # The keys are read twice: to count a group's rows, and to list them.
            trips = 2 * np.ceil(pool.extent(grouping.rows) / (pool.threads * KEYS_AT_ONCE))
            self.issue(trips * KEYS_AT_ONCE * _STEP_INSTRUCTIONS)
            self.waits += trips
        for phase in pool.summary.phases:
            self.phase(phase)

    def issue(self, instructions: np.ndarray | float) -> None:
        """So many instructions from every thread."""
        self.cycles["issue"] += instructions * self.pool["warps"] / SCHEDULERS

    def phase(self, phase: PhaseWork) -> None:
        pool, axis = self.pool, phase.axis
        full, (steps, longest) = pool.trips([axis] if axis else []), steps_of(pool, phase)
        self.longest = np.maximum(self.longest, longest / steps)

        def times(axes: frozenset, varies: bool) -> np.ndarray:
            return pool.trips(axes - {axis}) * (steps if varies else 1)

        staged, (walks, turns) = np.zeros(pool.count, bool), np.zeros((2, pool.count))
        for transfer in phase.transfers:
            count = times(transfer.axes, transfer.streams) * resources.is_fresh(pool, transfer)
            share = steps / full if transfer.streams else np.ones(pool.count)
            if transfer.each_step and not transfer.streams:
                # What a walk within the step reads, it reads in every step.
                share = np.where(resources.is_walked(pool, transfer.axes), steps, 1)
                count = count * share
            is_copied = resources.is_staged(pool, phase, transfer)
            staged, turns = staged | is_copied, np.maximum(turns, count * is_copied)
            self.transfer(transfer, count, share, is_copied)
            if not transfer.is_store:
                found, size = transfer.access, transfer.access.tensor.dtype.bytes
                ahead = np.where(is_copied, np.maximum(pool["stages"] - 1, 0.8), 1)
                narrow = found.width * size < 4 and found.contiguous
                self.steps = np.maximum(self.steps, count)
                if axis and not found.contiguous and (density := pool.summary.density(transfer)) < 1:
                    # Steps that stay within a sector find it in L1.
                    count = count * np.minimum(1, pool[axis] * density * size / SECTOR_BYTES)
                walks = np.maximum(walks, np.maximum(count / (1 if narrow else ahead), np.minimum(count, 1)))
        # A few words that stay the same for the whole block are fetched when it starts.
        loads = [transfer for transfer in phase.transfers if not transfer.is_store]
        words = sum(np.maximum(1, resources.tile_bytes(pool, load) / (4 * pool.threads)) for load in loads)
        early = (words <= EARLY_WORDS) & (walks <= 1) & ~staged & (self.round_trips > 0)
        self.round_trips += np.minimum(walks, 1) * ~early
        self.waits += np.maximum(walks - 1, 0)
        self.barriers += np.where(staged, np.maximum(steps, turns), 0)
        self.issue(np.maximum(steps, turns) * _STEP_INSTRUCTIONS)
        for order in phase.orders:
            issued, stalls = order_model.cost(pool, order, times(order.axes, order.varies))
            self.issue(issued)
            self.barriers += stalls / _BARRIER_CYCLES
        for (axes, varies), instructions in phase.work.items():
            self.issue(instructions * np.maximum(1, pool.volume(axes) / pool.threads) * times(axes, varies))
        for reduction in phase.reductions:
            count = times(reduction.result | reduction.depth, reduction.varies)
            self.reduction(reduction, count, staged, steps)

    def transfer(
        self, transfer: Transfer, count: np.ndarray, share: np.ndarray, is_copied: np.ndarray
    ) -> None:
        pool, found = self.pool, transfer.access
        width = np.minimum(found.width, pool[found.axes[0]]) if found.contiguous else 1
        vectors = pool.volume(transfer.axes) / (pool.threads * width)
        density = 1 if found.contiguous else pool.summary.density(transfer)
        self.issue(2 * count * np.maximum(1, vectors * density))
        if transfer.slides and found.width * found.tensor.dtype.bytes < VECTOR_BYTES:
            # Each narrow piece of a window has its own test of the padding, and its own passes through L1.
            self.issue(_WINDOW_INSTRUCTIONS * count * vectors * is_copied)
            self.cycles["shared memory"] += _WINDOW_PASSES * count * vectors * is_copied * pool["warps"]
        piece = piece_bytes(pool, transfer) if found.contiguous else SECTOR_BYTES
        total = distinct_bytes(pool, transfer)
        if transfer.slides or transfer.gathers:
            # Copies pass L1 by, and it seldom holds a row that another index has brought.
            points = pool.product(map(pool.extent, transfer.axes)) * found.tensor.dtype.bytes
            total = np.where(is_copied | (found.contiguous and not transfer.slides), points, total)
        total = total * repeats(pool, transfer) * np.maximum(1, SECTOR_BYTES / piece)
        moved = total * share * (count > 0) / pool.blocks
        if transfer.is_store:
            self.stored += moved
        else:
            self.loaded += moved
        self.cycles["shared memory"] += moved / SHARED_BYTES_PER_CYCLE

    def reduction(
        self, reduction: ReductionWork, count: np.ndarray, staged: np.ndarray, steps: np.ndarray
    ) -> None:
        pool, found, device = self.pool, self.shares[reduction], self.device
        atom, instructions = reduction.atom, found.instructions * count
        rate, words = (atom.rate, atom.operand.bytes / 4) if atom else (1, 1)
        tensor_rate = device.tensor_flops * float(device.details["mma_share"]) * rate
        per_cycle = 2 * self.clock * device.processors
        products = found.on_cores * instructions * pool["warps"] * (16 * 8 * LEAST_DEPTH)
        self.cycles["tensor cores"] += products * per_cycle / tensor_rate
        self.cycles["fma"] += ~found.on_cores * instructions * pool.threads * per_cycle / device.flops
        sides = [found.batch * n * found.depth * count / found.lanes for n in (found.rows, found.columns)]
        operand_words = sum(sides) * np.where(found.on_cores, words, 1)
        is_product = bool(reduction.left or reduction.right)
        # A quarter of a warp reads at once, and lanes that want the same vector share it.
        reads = operand_words * np.where(found.on_cores, 1, 0.5) * is_product
        chained = found.on_cores & (reduction.is_fed or reduction.feeds)
        reads = reads * np.where(chained, sides[1] / sum(sides), 1)
        self.cycles["shared memory"] += reads * 4 * pool.threads / SHARED_BYTES_PER_CYCLE
        widening = ~found.on_cores * (words < 1) + found.on_cores * bool(atom and atom.rounding)
        if reduction.wide and reduction.wide.operand.is_f8:
            widening = widening + _F8_WIDENING / words
        repeated = sum(
            side * min(work, 4) * np.where(found.on_cores, 0.5, 1)
            for side, work in zip(sides, reduction.operand_work)
        )
        self.issue(instructions + operand_words * (0.25 + widening) * is_product + repeated)
        # Without a pipeline, each worker fetches its own operands, and waits for them.
        fetches = ~staged & is_product & reduction.varies
        self.waits += np.where(fetches, count * np.minimum(1, operand_words / count / 64), 0)
        folds = count / steps if reduction.accumulates else count
        lanes = np.where(found.on_cores, 0, np.log2(np.minimum(found.slices, 32)))
        warps = found.slices * found.lanes / 32
        self.issue(folds * found.accumulators * (3 * lanes + np.where(warps > 1, 3, 0)))
        # What follows in the same step must wait for the result.
        self.barriers += count * (_DEPENDENT_STALLS if reduction.feeds else 0)
        self.barriers += folds * (lanes / 2 + 2 * (warps > 1) + 2 * (~found.on_cores & reduction.feeds))


def predict(
    pool: Candidates, device: Device, registers: np.ndarray | None = None, shared: np.ndarray | None = None
) -> Prediction:
    """`registers` and `shared` replace the model's own estimates."""
    shares = resources.partition_all(pool)
    registers = resources.registers(pool, shares) if registers is None else registers
    shared = resources.shared_bytes(pool, shares) if shared is None else shared
    block, blocks = _Tally(pool, device, shares), pool.blocks
    queued = np.ceil(blocks * (cluster := pool["cluster"]) / device.processors)
    resident = np.minimum(occupancy(device, pool.block_threads, registers, shared), queued)
    waves = np.ceil(queued / resident)
    # Blocks of unequal length even out, but the longest cannot be shared.
    load = np.where(block.longest > 1, np.maximum(blocks / device.processors + 0.25, block.longest), queued)
    load = load / cluster

    warps = resident * pool["warps"] / cluster
    used = np.minimum(1, warps / SCHEDULERS) * (1 - 0.35 * np.minimum(1, SCHEDULERS / warps))
    units = {name: cycles * load / (used * block.clock) for name, cycles in block.cycles.items()}
    barriers = (block.barriers + (cluster > 1)) * np.where(
        cluster > 1, _CLUSTER_BARRIER_CYCLES, _BARRIER_CYCLES
    )
    stalls = barriers / block.clock * waves * block.longest

    requested = (block.loaded + block.stored) * blocks
    memory, cache, from_memory = traffic(pool, device, requested, resident / cluster, load)
    # While one block stalls the others on its multiprocessor can work, but it must sit the stall out.
    busy = np.maximum(overlapped(*units.values()), np.hypot(units["issue"], units.get("tensor cores", 0)))
    arithmetic = np.maximum(busy, busy / resident + stalls) / target.share(device, "warp_share")
    latency = float(device.details["memory_latency"])
    # A tile arrives after the latency, which is half for L2, and the time of its own bytes.
    arrival = latency * (0.5 + 0.5 * np.minimum(1, from_memory / requested))
    arrival = arrival + np.maximum(memory, cache) / (queued * block.steps)
    exposed = (block.waits * np.maximum(waves, block.longest) + block.round_trips * (waves - 1)) * arrival
    streaming = {"device memory": memory, "L2": cache, "arithmetic": arithmetic, "exposed latency": exposed}
    fixed = {
        "launch": np.full(pool.count, device.launch_seconds),
        "pipeline fill": block.round_trips * latency * (1 + (waves - 1) / resident**2),
        "pipeline drain": (np.minimum(arithmetic, np.maximum(memory, cache)) + 0.1 * memory)
        / (2 * waves * block.steps),
    }
    if pool.summary.program.split:
        # A combining kernel is too short to reach the full bandwidth.
        fixed["reading the parts back"] = 2 * block.stored * blocks / device.memory_bandwidth
    seconds = sum(fixed.values()) + overlapped(*streaming.values())
    # Between equals, take the one that leaves most room on a device that is not quite as described.
    seconds = seconds * (1 + 0.02 * shared / device.block_bytes + 0.01 * registers / 255)
    return Prediction(seconds, {**fixed, **streaming, **units}, block.loaded * blocks, registers, shared)


def _read_again(pool: Candidates) -> np.ndarray:
    """The bytes that blocks load in a later walk, having loaded them in an earlier one."""
    by_walk, once = dict[object, np.ndarray](), dict[object, np.ndarray]()
    for phase in pool.summary.phases:
        for load in (transfer for transfer in phase.transfers if not transfer.is_store):
            size, tensor = distinct_bytes(pool, load) * resources.is_fresh(pool, load), load.access.tensor
            for sums, key in ((by_walk, (tensor, phase.axis, load.again)), (once, tensor)):
                sums[key] = np.minimum(sums.get(key, 0) + size, pool.summary.tensor_bytes(load))
    return sum(by_walk.values(), np.zeros(pool.count)) - sum(once.values())


def _compulsory(pool: Candidates) -> np.ndarray:
    """The bytes' worth of time that device memory spends on touching every tensor once."""
    touched: dict[object, np.ndarray] = {}
    for phase, transfer in [(own, move) for own in pool.summary.phases for move in own.transfers]:
        piece = piece_bytes(pool, transfer) if transfer.access.contiguous else SECTOR_BYTES
        cost = distinct_bytes(pool, transfer) * (1 + _BURST_OVERHEAD / np.maximum(piece, 8))
        if transfer.streams and phase.by_data and phase.by_data <= transfer.axes:
            cost = cost * np.where(pool.volume(phase.by_data) == 1, phase.share, 1)
        tensor, whole = transfer.access.tensor, np.maximum(cost, pool.summary.tensor_bytes(transfer))
        if transfer.again is None:
            touched[tensor] = np.minimum(touched.get(tensor, 0) + cost, whole)
    return sum(touched.values(), np.zeros(pool.count))
