"""The schedules worth ranking, built axis by axis from constraints rather than filtered from all of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from symfuse.algebra import Axis
from symfuse.cpu import scratch
from symfuse.cpu.access import length
from symfuse.cpu.core import Core
from symfuse.cpu.plan import Fold, Strategy, VectorPlan, flattened
from symfuse.sgraph.device import Device
from symfuse.tile.program import TileProgram

# The most parts of a split for each core; more only lengthen the combining kernel.
_PARTS_PER_CORE = 8
# The most blocks for each core, beyond those that the size of scratch forces.
_BLOCKS_PER_CORE = 64
_MOST_CANDIDATES = 4000
_SHORTEST_SKIPPED = 128


@dataclass(frozen=True)
class Candidates:
    """Schedules for one plan: entry i of every array belongs to the i-th."""

    tiles: Mapping[Axis, np.ndarray]
    parts: np.ndarray

    def __len__(self) -> int:
        return len(self.parts)

    def take(self, chosen: np.ndarray) -> "Candidates":
        return Candidates({axis: sizes[chosen] for axis, sizes in self.tiles.items()}, self.parts[chosen])


def tiled_axes(program: TileProgram) -> list[Axis]:
    axes = dict.fromkeys((*(loop.axis for loop in program.loops), *reversed(program.grid)))
    return [axis for axis in axes if not (program.split and axis == program.split.part)]


def strategies(program: TileProgram, chunk: int, atoms: Sequence[tuple[str, ...]] = ((),)) -> list[Strategy]:
    """Vectors may lie along any axis of a contraction's result. Other choices would change nothing."""
    own = {axis for node in program.contractions for axis in node.factors[0].free ^ node.factors[1].free}
    names = sorted({axis.name for axis in own} & {axis.name for axis in program.grid})
    packs = (False, True) if own else (False,)
    return [Strategy(name, pack, chunk, used) for used in atoms for name in ("", *names) for pack in packs]


def tile_sizes(extent: int, unit: int, exact: bool, cores: int) -> list[int]:
    """Tiles that cut an axis into nearly equal pieces: any other size only makes the last one emptier."""
    counts = {base << shift for base in (1, 3, cores) for shift in range(extent.bit_length())}
    sizes = {-(-extent // (count * unit)) * unit for count in counts}
    powers = (unit << shift for shift in range(6))
    sizes |= {size for size in powers if size < extent and (not exact or extent % size == 0)}
    return sorted({min(size, extent) if exact else size for size in sizes})


def _units(plan: VectorPlan, core: Core) -> dict[Axis, int]:
    """What each axis's tile should be a multiple of, so as not to waste lanes."""
    units: dict[Axis, int] = {}
    for step in flattened(plan.steps):
        lanes = [step.lane] if isinstance(step, Fold) else [*step.axes[-1:], step.across]
        units |= {axis: units.get(axis, core.lanes) for axis in lanes if axis is not None}
        units |= {step.words.axis: core.lanes * step.words.group} if step.words else {}
    return units


def _ragged(program: TileProgram) -> set[Axis]:
    """Rows with windows of their own are taken one at a time, unless they are too short to skip much."""
    loops = (loop for loop in program.loops if length(loop.axis) > _SHORTEST_SKIPPED)
    return {axis for loop in loops for axes in loop.looked_up_along for axis in axes}


def _blocks(
    program: TileProgram, tiles: Mapping[Axis, np.ndarray], extents: Mapping[Axis, int]
) -> np.ndarray:
    return np.asarray(math.prod(-(-extents[axis] // tiles[axis]) for axis in program.grid if axis in tiles))


def enumerate_candidates(
    program: TileProgram, plan: VectorPlan, extents: Mapping[Axis, int], device: Device
) -> tuple[Candidates, dict[str, int]]:
    """The survivors for one plan, and how many schedules each stage of pruning leaves."""
    core, cores = Core.of(device), device.processors
    axes, units = [axis for axis in tiled_axes(program) if axis not in plan.chunks], _units(plan, core)
    options, ragged = {}, _ragged(program)
    for axis in axes:
        extent, is_static = extents[axis], isinstance(axis.extent, int)
        # A short axis may be a vector's in one step and a batch in all that matter.
        few = (1, 2, 4, 8) if 1 < extent <= 4 * core.lanes else ()
        choices = {1} if axis in ragged else {*tile_sizes(extent, units.get(axis, 1), is_static, cores), *few}
        options[axis] = sorted(size for size in choices if size <= extent or not is_static)
    fixed = {**plan.chunks, **({program.split.part: 1} if program.split else {})}
    tiles: dict[Axis, np.ndarray] = {}
    count = 1
    for axis in axes:
        tiles = {known: np.repeat(sizes, len(options[axis])) for known, sizes in tiles.items()}
        tiles[axis] = np.tile(options[axis], count)
        # A choice that overflows scratch with the other tiles at their least would do so with any.
        least = {other: options[other][0] for other in axes}
        needed = scratch.total_bytes(plan, {**least, **fixed, **tiles}, core)
        fits = np.broadcast_to(needed <= core.scratch_bytes, len(tiles[axis]))
        kept = np.flatnonzero(fits)
        if len(kept) > _MOST_CANDIDATES:
            blocks = np.broadcast_to(_blocks(program, tiles, extents), len(fits))
            kept = kept[np.argsort(blocks[kept], kind="stable")[:_MOST_CANDIDATES]]
        tiles, count = {known: sizes[kept] for known, sizes in tiles.items()}, len(kept)
    if not axes and scratch.total_bytes(plan, fixed, core) > core.scratch_bytes:
        count = 0
    shares = sorted({2, 4, cores, 2 * cores, 4 * cores, _PARTS_PER_CORE * cores}) if program.split else [1]
    tiles = {axis: np.repeat(sizes, len(shares)) for axis, sizes in tiles.items()}
    parts = np.tile(shares, count)
    constant = {axis: np.full(len(parts), size) for axis, size in fixed.items()}
    distinct = Candidates(constant | tiles, parts)
    efficient = distinct.take(_efficient(program, Candidates(tiles, parts), extents, cores))
    space = math.prod(extents[axis] for axis in axes) * (shares[-1] if program.split else 1)
    valid = max(int(space * _fitting_share(plan, axes, fixed, extents, core)), len(distinct))
    counts = {"space": max(space, valid), "valid": valid, "distinct": len(distinct)}
    return efficient, {**counts, "efficient": len(efficient)}


def _fitting_share(
    plan: VectorPlan, axes: list[Axis], fixed: Mapping[Axis, int], extents: Mapping[Axis, int], core: Core
) -> float:
    """The share of all tile sizes that fit scratch, summed over a lattice, finer among small tiles."""
    if scratch.total_bytes(plan, {**extents, **fixed}, core) <= core.scratch_bytes:
        return 1.0
    points = max(2, int(_MOST_CANDIDATES ** (1 / max(len(axes), 2))))
    edges = [np.unique(np.geomspace(1, extents[axis], points).round().astype(np.int64)) for axis in axes]
    sizes = np.meshgrid(*edges, indexing="ij", sparse=True)
    widths = np.meshgrid(*(np.diff(edge, prepend=0) / edge[-1] for edge in edges), indexing="ij", sparse=True)
    fits = scratch.total_bytes(plan, {**fixed, **dict(zip(axes, sizes))}, core) <= core.scratch_bytes
    return min(1.0, float(np.sum(fits * math.prod(widths))))


def _efficient(
    program: TileProgram, found: Candidates, extents: Mapping[Axis, int], cores: int
) -> np.ndarray:
    """Drop schedules with crowds of tiny blocks, or with parts of a split that have nothing to do."""
    blocks = _blocks(program, found.tiles, extents) * found.parts
    if not len(found):
        return np.zeros(0, int)
    keep = blocks <= max(_BLOCKS_PER_CORE * cores, 8 * blocks.min())
    if program.split:
        busy = keep & (found.parts <= -(-extents[program.split.axis] // found.tiles[program.split.axis]))
        keep = busy if busy.any() else keep
    return np.flatnonzero(keep)
