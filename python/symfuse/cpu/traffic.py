"""The cost model's memory side: how long a step's tiles of tensors take to reach a core."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from symfuse.algebra import Axis, Size, Tensor, Term, indices
from symfuse.cpu.core import LINE_BYTES, SECOND_LEVEL_BYTES_PER_CYCLE
from symfuse.cpu.orientation import largest_load
from symfuse.cpu.plan import Fold, Repeat, Sweep
from symfuse.sgraph.device import Device
from symfuse.tile.program import Load, Store, TileProgram, leaves, surface

_PAGE_BYTES = 4096
# How many pages a core's nearest address cache and its prefetchers keep track of.
_TRACKED_PAGES = 64
# Each run of consecutive bytes starts with a page walk and a cold prefetcher, worth this many more bytes.
_RUN_BYTES = 512
# What could arrive in the time of one trip to main memory.
_LATENCY_BYTES = 1024
_SHORT_STRIDE = 16


@dataclass(frozen=True)
class TransferTime:
    """Cycles for one run of a step. The share `fresh` of runs read their data first, and are `cold`."""

    cold: Any = 0.0
    warm: Any = 0.0
    fresh: Any = 1.0


class Traffic:
    """Steps must be given in order, since what one has read is near for the next."""

    def __init__(
        self, program: TileProgram, tiles: Mapping[Axis, Any], device: Device, value: Callable[[Size], int]
    ) -> None:
        self.tiles, self.device, self.value = tiles, device, value
        self.largest = largest_load(program)
        self.loaded: set[tuple[Term, int]] = set()
        self.seen: set[Tensor] = set()

    def of(self, step: Sweep | Fold, runs: Any, within: Repeat | None) -> TransferTime:
        """`runs` counts the step's runs over all blocks."""
        sweep = step if isinstance(step, Sweep) else step.panel
        writes = sweep.writes if sweep else ()
        folded = [*step.terms, *step.initials] if isinstance(step, Fold) else []
        read = leaves(*(term for _, term in writes), *folded)
        loads = [leaf for leaf in read if leaf.op == "load" and (leaf, id(within)) not in self.loaded]
        self.loaded.update((load, id(within)) for load in loads)
        moves = [(load.attr, Load.of(load).address, 1 + self.is_scattered(step, load)) for load in loads]
        # A line that is written is first read.
        moves += [(target.tensor, target.address, 2) for target, _ in writes if isinstance(target, Store)]
        if not moves:
            return TransferTime()
        moves.sort(key=lambda move: -self.size(move[0]))
        main, *others = (self.transfer(*move, runs) for move in moves)
        rest = sum(time.fresh * time.cold + (1 - time.fresh) * time.warm for time in others)
        return TransferTime(main.cold + rest, main.warm + rest, main.fresh)

    def is_scattered(self, step: Sweep | Fold, load: Term) -> Any:
        """Whether an inner loop walks down a strip of the load that spans more pages than a core tracks."""
        if not isinstance(step, Fold) or step.horizontal:
            return False
        stride = indices.stride(Load.of(load).address, step.depths[-1])
        step_bytes = 0 if stride is None else abs(self.value(stride)) * load.dtype.bytes
        pages = self.tiles[step.depths[-1]] * min(step_bytes / _PAGE_BYTES, 1)
        # Short rows are crossed in several strips, and the later ones should find their pages still near.
        limit = _TRACKED_PAGES if step_bytes > _PAGE_BYTES / 4 else _TRACKED_PAGES / 4
        return (pages > limit) & (step_bytes > 4 * LINE_BYTES)

    def size(self, tensor: Tensor) -> float:
        return max(1, math.prod(map(self.value, tensor.shape))) * tensor.dtype.bytes

    def transfer(self, tensor: Tensor, position: Term, factor: Any, runs: Any) -> TransferTime:
        device, whole = self.device, self.size(tensor)
        size = np.minimum(math.prod(self.tiles[axis] for axis in position.free) * tensor.dtype.bytes, whole)
        fresh = 0 if tensor in self.seen else np.minimum(whole / (size * runs), 1)
        self.seen.add(tensor)
        run = np.minimum(self.run_length(position) * tensor.dtype.bytes, size)
        wasted = (np.maximum(run, LINE_BYTES) - run + _RUN_BYTES) * (run < whole) * size / run
        if whole > device.block_bytes:
            # Too small a tile leaves too few requests in flight.
            wasted = wasted + _LATENCY_BYTES * (size < 16 * _LATENCY_BYTES)
        cycles = float(device.details["cycles_per_second"]) * device.processors
        shared, main = cycles / device.cache_bandwidth, cycles / device.memory_bandwidth
        # A small tensor was just written by an earlier kernel; a weight has been evicted since its last use.
        is_far = whole > device.cache_bytes / 16 or (tensor.constant and whole > _PAGE_BYTES)
        first = main if is_far else shared
        read_together = self.largest is not None and position.free == self.largest.free
        again = shared if whole <= device.cache_bytes / 2 or read_together else main
        if whole <= device.block_bytes / 3:
            again = 1 / SECOND_LEVEL_BYTES_PER_CYCLE
        if read_together:
            # The next block starts on the same tile at the same time, and waits for the same lines.
            fresh = np.minimum(2 * fresh, 1)
        moved = (size + wasted) * factor
        return TransferTime(moved * first, moved * again, fresh)

    def run_length(self, position: Term) -> Any:
        """How many consecutive elements a tile covers, with those that a short stride passes over."""
        # An axis that only picks an index from a list jumps about.
        direct = (part.attr for part in surface(position) if part.op == "axis")
        strides = {axis: indices.stride(position, axis) for axis in direct}
        known = {axis: 1 if step is None else abs(self.value(step)) for axis, step in strides.items()}
        run: Any = min((stride for stride in known.values() if 0 < stride <= _SHORT_STRIDE), default=1)
        for axis in sorted(known, key=lambda axis: (known[axis], axis.name)):
            run = np.where(run >= known[axis], np.maximum(run, known[axis] * self.tiles[axis]), run)
        return run
