"""The cost model: the time of every candidate of a plan in one vectorized pass, term by term.

Nothing in it is fitted. It walks the plan that the emitter would follow, counts instructions and bytes, and
divides them by the device's rates.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from symfuse.algebra import Axis, Size, Term, indices
from symfuse.cpu import scratch
from symfuse.cpu.access import cost, density, needs_gather, own_cost
from symfuse.cpu.core import LINE_BYTES, SECOND_LEVEL_BYTES_PER_CYCLE, Core
from symfuse.cpu.dots import in_words
from symfuse.cpu.plan import Best, Fold, Repeat, Running, Step, Sweep, VectorPlan
from symfuse.cpu.registers import register_tile, spreads, tile_counts
from symfuse.cpu.space import Candidates
from symfuse.cpu.traffic import Traffic
from symfuse.sgraph.device import Device
from symfuse.tile.program import Grouping, Loop, Store, TileProgram, leaves, surface

_WORK = ("contractions", "reductions", "element-wise", "transposes", "overhead", "memory")

# Cycles to enter and leave a loop, and to hand a block to a worker.
_LOOP_CYCLES = 4
_BLOCK_CYCLES = 200
# Cycles to scan one vector, and to take an element into the best few, with its mispredicted branches.
_SCAN_CYCLES = 8
_INSERTION_CYCLES = 60
_KEY_CYCLES = 4
_PANEL_DELAY = 2.5
_UNZIP_CYCLES = 3
_SCATTERED_BYTES_PER_CYCLE = 8
# Cores do not run in step, so on average the last finishes this share of a block after the others.
_STRAGGLE = 0.35
# Cores that only stream weights all go at the pace of the memory.
_STREAMING_STRAGGLE = 0.05
# The share of the shorter of arithmetic and memory time that fails to hide behind the longer.
_EXPOSED_PREFETCHED, _EXPOSED_OTHERWISE = 0.2, 0.6

Tiles = Mapping[Axis, Any]


def group_sizes(grouping: Grouping, value: Callable[[Size], int]) -> tuple[float, float]:
    """With keys at random: the rows of an average group that has any, and those of a large one."""
    rows = max(value(grouping.rows.extent), 1)
    usual = rows / (grouping.count * (1 - (1 - 1 / grouping.count) ** rows))
    return usual, min(usual + 2 * math.sqrt(usual), rows)


def _walks_taps(fold: Fold) -> bool:
    """Whether it reads a convolution's weights as vectors, straight from their tensor."""
    return (
        len(fold.depths) > 1 and bool(fold.factors) and any(fold.lane in load.free for load in fold.streams)
    )


class Model:
    """`value` gives the typical value of an extent, or of any other index without axes."""

    def __init__(
        self,
        program: TileProgram,
        plan: VectorPlan,
        found: Candidates,
        device: Device,
        value: Callable[[Size], int],
    ) -> None:
        self.program, self.plan, self.found, self.device, self.value = program, plan, found, device, value
        self.core = Core.of(device)
        self.hertz = float(device.details["cycles_per_second"])
        part, sizes = program.split and program.split.part, plan.with_joints(found.tiles)
        self.extents = {axis: found.parts if axis == part else max(1, value(axis.extent)) for axis in sizes}
        self.tiles = {axis: np.minimum(size, self.extents[axis]) for axis, size in sizes.items()}
        if grouping := program.grouping:
            usual, large = group_sizes(grouping, value)
            share = usual / np.ceil(math.ceil(large) / self.tiles[grouping.rows])
            self.tiles[grouping.rows] = np.rint(np.maximum(share, 1)).astype(np.int64)
        counts = [-(-self.extents[axis] // self.tiles[axis]) for axis in program.grid]
        self.blocks = math.prod(counts) * np.ones(len(found))
        self.fill = math.prod(self.extents[a] / (n * self.tiles[a]) for a, n in zip(program.grid, counts))
        self.cycles: dict[str, Any] = defaultdict(float)
        self.straggle: Any = _STRAGGLE
        self.traffic = Traffic(program, self.tiles, device, value)

    def predict(self) -> dict[str, np.ndarray]:
        """Seconds, term by term; they add up to the kernel's time."""
        self.cycles["overhead"] += _BLOCK_CYCLES
        if grouping := self.program.grouping:
            self.cycles["overhead"] += _KEY_CYCLES * self.extents[grouping.rows]
        self.steps(self.plan.steps, 1.0, None)
        cores = self.device.processors
        even = self.blocks * self.fill / cores
        uneven = any(loop.window for loop in self.program.loops)
        waves = np.maximum(even if uneven else np.ceil(self.blocks / cores) * self.fill, 1)
        waves = waves + self.straggle * (self.blocks > 1) * (1 + uneven)
        seconds = {name: self.cycles[name] * even / self.hertz for name in _WORK}
        seconds["imbalance"] = sum(self.cycles.values()) * (waves - even) / self.hertz
        seconds["launch"] = self.device.launch_seconds * np.where(self.blocks > 1, 1.5, 1)
        return seconds

    def steps(self, steps: Iterable[Step], times: Any, within: Repeat | None) -> None:
        for step in steps:
            if isinstance(step, Repeat):
                self.steps(step.steps, times * self.trips(step.loop), step)
                continue
            tiles = in_words(self.tiles, step.words)
            spent = self.fold(step, tiles) if isinstance(step, Fold) else self.sweep(step, tiles)
            busy, moved = sum(spent.values()), self.traffic.of(step, times * self.blocks * self.fill, within)
            exposed = _EXPOSED_PREFETCHED if isinstance(step, Fold) and step.streams else _EXPOSED_OTHERWISE
            if isinstance(step, Fold) and step.row and not step.horizontal and _walks_taps(step):
                # Only the first pass over the pixels reads the panels, so only that hides their time.
                # Each tap starts a new run, which no prefetch has seen.
                moved = replace(moved, cold=_PANEL_DELAY * moved.cold, warm=_PANEL_DELAY * moved.warm)
                busy = busy / np.ceil(self.vectors({*step.axes} - step.streams[0].free, None, tiles) / 6)
            spent["memory"] = sum(
                share * (np.maximum(waiting - busy, 0) + exposed * np.minimum(busy, waiting))
                for share, waiting in ((moved.fresh, moved.cold), (1 - moved.fresh, moved.warm))
            )
            for name, cycles in spent.items():
                self.cycles[name] = self.cycles[name] + cycles * times

    def trips(self, loop: Loop) -> Any:
        """The steps that an average block takes. A last, short step counts in part."""
        extent, size = self.extents[loop.axis], self.tiles[loop.axis]
        covered = extent
        if by_data := loop.looked_up_along:
            # Two moving ends cut the axis into runs, one for each row. A length alone is taken to leave most.
            rows = math.prod(self.extents[axis] for axis in by_data[0])
            is_run = all(end.free >= {*by_data[0]} for end in loop.window or ())
            own = extent / rows + size if is_run else 0.6 * extent + size / 2
            skips = math.prod(self.tiles[axis] for axis in by_data[0]) == 1
            covered = np.where(skips, np.minimum(own, extent), extent)
        elif loop.window and all(axis in self.tiles for end in loop.window for axis in end.free):
            (start, early), (stop, late) = (self.window_end(end, extent) for end in loop.window)
            slack = (early + late) / 2 + np.where(late % size == 0, 0, size / 2) * bool(loop.window[1].free)
            covered = np.minimum(max(stop - start, 1) + slack, extent)
        if loop.part:
            return np.ceil(np.ceil(extent / size) / self.found.parts) * covered / extent
        return np.maximum(0.8 * covered / size + 0.2 * np.ceil(covered / size), 1)

    def window_end(self, end: Term, extent: Any) -> tuple[float, Any]:
        """A window's end at the middle of the grid, and how far it moves within one block."""
        strides = {axis: indices.stride(end, axis) for axis in end.free}
        moving = {axis: stride for axis, stride in strides.items() if isinstance(stride, int)}
        origin = end - sum(stride * axis for axis, stride in moving.items())
        middle = self.value(origin) + sum(stride * self.extents[axis] / 2 for axis, stride in moving.items())
        reach = sum(abs(stride) * self.tiles[axis] for axis, stride in moving.items())
        return min(max(middle, 0), extent), reach

    def vectors(self, axes: Iterable[Axis], lane: Axis | None, tiles: Tiles) -> Any:
        return math.prod(-(-tiles[axis] // self.core.lanes) if axis == lane else tiles[axis] for axis in axes)

    def gathers(self, terms: Collection[Term], lane: Axis | None) -> float:
        """Cycles for the loads that fetch their lanes one by one, or pick every other element."""

        def strided(leaf: Term) -> bool:
            if lane is None or lane not in leaf.free:
                return False
            return (
                self.plan.buffers[leaf].step(lane) not in (1, 2)
                if leaf.op == "state"
                else needs_gather(leaf, lane)
            )

        alternate = (t for t in terms if t.op == "state" and lane and self.plan.buffers[t].step(lane) == 2)
        return 3.0 * self.core.lanes * sum(map(strided, terms)) + _UNZIP_CYCLES * len([*alternate])

    def sweep(self, sweep: Sweep, tiles: Tiles) -> dict[str, Any]:
        core, lane = self.core, sweep.axes[-1] if sweep.axes else None
        terms = tuple(term for _, term in sweep.writes)
        read, turned = leaves(*terms), set(leaves(*sweep.crossed))
        arithmetic = sum(own_cost(term) for term in surface(*terms) if lane is None or lane in term.free)
        moves = len(read) / core.load_rate + len(terms) * 2 / core.load_rate
        cycles = max(arithmetic / core.fma_rate, moves) + 0.5 + self.gathers(set(read) - turned, lane)
        for target, _ in sweep.writes:
            if isinstance(target, Store) and lane and indices.stride(target.address, lane) != 1:
                cycles += 3 * core.lanes
            elif isinstance(target, Term):
                size = scratch.buffer_bytes(target, self.plan.buffers[target], tiles, core)
                spills = size > core.first_level_bytes
                cycles = cycles + spills * 4 * core.lanes / SECOND_LEVEL_BYTES_PER_CYCLE
        if isinstance(sweep, Running | Best):
            cycles += _SCAN_CYCLES if isinstance(sweep, Running) else self.insertions(sweep)
        per_row = _LOOP_CYCLES + cost(*terms) - arithmetic
        spent = {
            "element-wise": cycles * self.vectors(sweep.axes, lane, tiles),
            "overhead": _LOOP_CYCLES + per_row * self.vectors(sweep.axes[:-1], None, tiles),
        }
        if sweep.across:
            padded = {**tiles, sweep.across: -(-tiles[sweep.across] // core.lanes) * core.lanes}
            # A square that is not full passes through scratch on both sides.
            ragged = sum(self.extents[axis] % core.lanes > 0 for axis in (sweep.axes[-1], sweep.across))
            shuffles = 1.5 * math.log2(core.lanes) + 4 * (1 + ragged) / core.load_rate
            spent["transposes"] = len(sweep.crossed) * shuffles * self.vectors(sweep.axes, lane, padded)
        return spent

    def edge(self, lane: Axis, columns: Any) -> Any:
        """By how much a short last tile slows a fold. It counts along an image's side, which has few tiles.

        Its length is known only at run time, so what fills no register tile is done a vector at a time.
        """
        lanes, (full, rest) = self.core.lanes, divmod(self.extents[lane], self.tiles[lane])
        each, last = -(-self.tiles[lane] // lanes), -(-rest // lanes)
        alone = last - rest // (columns * lanes) * columns
        return (full * each + last + 0.7 * alone) / (self.extents[lane] / self.tiles[lane] * each)

    def insertions(self, best: Best) -> float:
        """Cycles for each vector. In random order, the n-th element enters the best k once in n / k times."""
        length, count = self.extents[best.axes[-1]], self.extents[best.slot] if best.slot else 1
        share = min(count * (1 + math.log(max(length / count, 1))) / length, 1)
        return 2 + share * self.core.lanes * (_INSERTION_CYCLES + 6 * count / self.core.lanes)

    def fold(self, fold: Fold, tiles: Tiles) -> dict[str, Any]:
        core = self.core
        rows, columns, steps = tile_counts(fold, tiles, core)
        if fold.factors and not any(loop.window for loop in self.program.loops):
            is_streaming = spreads(fold, self.extents[fold.row] if fold.row else 1, steps)
            self.straggle = np.where(is_streaming, _STREAMING_STRAGGLE, self.straggle)
        shape = register_tile(fold, self.plan, tiles, core)
        row_passes = np.ceil(rows / shape.rows)
        cycles = shape.cycles + self.gathers(leaves(*fold.terms), fold.lane) * columns * row_passes
        for load in fold.streams:
            # Every later group of rows reads the strip again, slowly if even its pages have been forgotten.
            again = (row_passes - 1) * columns * core.lanes * load.dtype.bytes / _SCATTERED_BYTES_PER_CYCLE
            scattered = self.traffic.is_scattered(fold, load)
            if fold.lane not in load.free:
                scattered = scattered | (len(fold.depths) > 1 and not density(load, fold.depths[-1]))
                cycles = cycles + scattered * row_passes * LINE_BYTES / _SCATTERED_BYTES_PER_CYCLE
            elif not fold.horizontal:
                if _walks_taps(fold):
                    # A strip that the second-level cache cannot hold comes from afar in every pass.
                    vector = core.lanes * load.dtype.bytes
                    is_far = (
                        shape.columns * vector * self.vectors(fold.depths, None, tiles)
                        > core.scratch_bytes / 3
                    )
                    cycles = cycles + is_far * row_passes * columns * vector / _SCATTERED_BYTES_PER_CYCLE
                cycles = cycles + np.where(scattered, 1, 0.2) * again
        if self.plan.joints and not fold.horizontal:
            cycles = cycles * self.edge(fold.lane, shape.columns)
        outer = self.vectors((axis for axis in fold.axes if axis not in (fold.row, fold.column)), None, tiles)
        buffers = self.plan.buffers
        results = sum(scratch.buffer_bytes(leaf, buffers[leaf], tiles, core) for leaf in fold.targets)
        spill = (results > core.first_level_bytes) * results / SECOND_LEVEL_BYTES_PER_CYCLE
        passes = row_passes * np.ceil(columns / shape.columns)
        starts = passes * (self.vectors(fold.depths[:-1], None, tiles) - 1) * _LOOP_CYCLES
        kind = "contractions" if fold.factors else "reductions"
        spent = {
            kind: outer * cycles * self.vectors(fold.depths, fold.lane, tiles),
            "overhead": outer * (shape.finish + starts) + spill + _LOOP_CYCLES,
        }
        for name, more in self.sweep(fold.panel, tiles).items() if fold.panel else ():
            spent[name] = spent.get(name, 0) + more
        return spent
