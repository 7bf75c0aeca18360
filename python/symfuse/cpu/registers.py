"""The register tile of a fold: how many rows and columns of accumulators its inner loop keeps.

The emitter asks for one tile's shape, and the cost model for those of many tiles at once.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from symfuse.algebra import Axis
from symfuse.cpu.access import own_cost
from symfuse.cpu.core import SECOND_LEVEL_BYTES_PER_CYCLE, Core
from symfuse.cpu.plan import Fold, VectorPlan
from symfuse.tile.program import is_leaf, leaves, surface

# More rows than a first-level cache has ways evict one another when their stride is a power of two.
MOST_ROWS = 8
# Cycles from one use of an accumulator to the next.
_LATENCY = 4
# A body with more arithmetic than this needs registers of its own, and hides latency without help.
_COSTLY = 8
# With so few rows, a fold waits for memory. It then reads short rows of its stream one at a time, because
# the hardware's prefetcher loses track of several that share a page.
_STREAMING_ROWS = 2
_OWN_STREAM_BYTES = 4096
# Up to so many rows, and from so many steps of depth, a fold reads several long runs of its stream at once.
_SPREAD_ROWS, _SPREAD_STEPS = 4, 32
# What the prefetchers take to get ahead of new runs.
_SPREAD_START_CYCLES = 3000
_MOST_STEPS = 1 << 20


@dataclass(frozen=True)
class _Work:
    """One step of an inner loop: (arithmetic, loads) for each row, for each column, and for each pair.

    `streamed` is what each column reads of the fold's streams, in vectors. A step needs `spare` registers.
    """

    row: tuple[float, int]
    column: tuple[float, int]
    pair: tuple[float, int]
    horizontal: bool
    streamed: float
    spare: int


@dataclass(frozen=True)
class RegisterTile:
    """`columns` counts vectors, or points in a horizontal fold. The inner loop takes `unroll` steps a pass.

    `cycles` is what one step of depth takes over the whole tile, and `finish` what is spent on setting up
    and storing the accumulators. Each is a number, or an array with an entry for each tile.
    """

    rows: Any
    columns: Any
    unroll: Any
    cycles: Any
    finish: Any


@lru_cache(maxsize=1024)
def _work(fold: Fold) -> _Work:
    moving = [term for term in surface(*fold.factors or fold.terms) if fold.depths[-1] in term.free]

    def part(by_row: bool, by_column: bool) -> tuple[float, int]:
        along = (term for term in moving if (fold.row in term.free) == by_row)
        own = [term for term in along if (fold.column in term.free) == by_column]
        return sum(map(own_cost, own)), sum(map(is_leaf, own))

    row, column, pair = part(fold.row is not None, False), part(False, True), part(True, True)
    combine = fold.atom.cost if fold.atom else 1 if fold.factors else fold.node.reduction.cost
    streamed = sum(fold.step_bytes(load) / 4 for load in fold.streams) * fold.horizontal
    spare = max(row[0] + column[0] > 1, fold.atom.spare if fold.atom else 0)
    return _Work(row, column, (pair[0] + combine, pair[1]), fold.horizontal, streamed, spare)


def panel_vectors(vectors: Any, core: Core) -> Any:
    """The width of packed panels for a tile of so many vectors."""
    usual = 4 if core.registers > 16 else 2
    return np.minimum(vectors, np.where((vectors % usual > 0) & (vectors % 3 == 0), 3, usual))


@dataclass(frozen=True)
class _Tables:
    """The shapes that fit the registers. By shape: the unrolling, and cycles for a step and to finish.

    `cycles` is first indexed by how many operands are read again and again from the second-level cache.
    """

    shapes: np.ndarray
    unroll: np.ndarray
    cycles: np.ndarray
    finish: np.ndarray


@lru_cache(maxsize=256)
def _tables(work: _Work, core: Core) -> _Tables:
    rows, columns = np.indices((MOST_ROWS + 1, MOST_ROWS + 1))
    points, costly = rows * columns, work.column[0] + work.pair[0] > _COSTLY
    unrolled = work.horizontal & (columns * work.column[0] <= 3 * _COSTLY)
    unroll = np.where(unrolled & (points <= 8), np.where(points <= 4, 4, 2), 1)
    arithmetic = (rows * work.row[0] + columns * work.column[0] + points * work.pair[0]) / core.fma_rate
    row_rate = core.load_rate if work.horizontal else max(core.load_rate, 2)
    vector_loads = columns * (work.column[1] + work.streamed) + points * work.pair[1]
    loads = rows * work.row[1] / row_rate + vector_loads / core.load_rate
    slowest = np.maximum(np.maximum(arithmetic, loads), _LATENCY / unroll)
    near = slowest + 0.15 * np.minimum(arithmetic, loads) + 0.3
    again = rows * work.row[1] if work.horizontal else columns * work.column[1]
    vectors = np.stack([0 * again, again, again + columns * work.streamed])
    fetch = vectors * 4 * core.lanes / SECOND_LEVEL_BYTES_PER_CYCLE
    cycles = np.maximum(near, fetch) + 0.06 * np.minimum(near, fetch)
    if work.horizontal:
        # Each accumulator takes two shuffles and an addition. In a large tile nothing hides their latency.
        merges = rows * 2 ** np.ceil(np.log2(np.maximum(columns, 1)))
        finish = 20 + np.minimum(merges, 16) * 2 + 2 * rows + 3 * merges / core.fma_rate
    else:
        finish = 20 + points * 3 / core.load_rate
    spare = 1 + work.spare + 4 * costly
    widest = core.registers // 8 if costly else np.where(rows <= 2, 4 if work.horizontal else 8, 6)
    # One row uses each column's operand as it is loaded.
    held = points + np.where(rows > 1, columns, 1) + spare
    fits = (points > 0) & (columns <= widest) & ((held <= core.registers) | (points == 1))
    return _Tables(np.argwhere(fits), unroll, cycles * (points > 0), finish * (points > 0))


def tile_counts(fold: Fold, tiles: Mapping[Axis, Any], core: Core) -> tuple[Any, Any, Any]:
    """A fold's rows, columns and steps of depth, in the units of its register tile."""

    def count(axis: Axis | None) -> Any:
        return 1 if axis is None else -(-tiles[axis] // core.lanes) if axis == fold.lane else tiles[axis]

    return count(fold.row), count(fold.column), np.minimum(math.prod(map(count, fold.depths)), _MOST_STEPS)


def spreads(fold: Fold, rows: Any, steps: Any) -> Any:
    """Whether a register tile takes a column from each of several long runs, and no neighbouring ones.

    One run alone gets about half of what memory can give a core.
    """
    return (rows <= _SPREAD_ROWS) & (steps >= _SPREAD_STEPS) & (fold.horizontal and bool(fold.streams))


def register_tile(fold: Fold, plan: VectorPlan, tiles: Mapping[Axis, Any], core: Core) -> RegisterTile:
    """The fastest shape for a fold over tiles of the given sizes."""
    counts = np.broadcast_arrays(*tile_counts(fold, tiles, core))
    # Many tiles have the same three counts, which are packed into one key to find them.
    keys = (counts[0] << 42) + (counts[1] << 21) + counts[2]
    _, first, inverse = np.unique(keys.reshape(-1), return_index=True, return_inverse=True)
    rows, columns, depth = (count.reshape(-1, 1)[first] for count in counts)
    work = _work(fold)
    tables = _tables(work, core)
    height, width = tables.shapes.T
    capacity = 0.75 * core.first_level_bytes / (depth * 4 * core.lanes)
    spills = (rows if fold.horizontal else columns) > capacity
    # Each group of rows reads a strip of the stream, which stays near only if the two fit together.
    evicts = height + width * work.streamed > capacity
    far = spills * (1 + evicts)
    pieces = [
        (across * down, r, c)
        for down, r in ((rows // height, height), (1, rows % height))
        for across, c in ((columns // width, width), (1, columns % width))
    ]
    cycles = sum(count * tables.cycles[far, r, c] for count, r, c in pieces)
    finish = sum(count * tables.finish[r, c] for count, r, c in pieces)
    allowed = (height <= rows) & (width <= columns)
    if any(leaf.op == "state" and plan.buffers[leaf].panels for leaf in leaves(*fold.terms)):
        allowed &= width == panel_vectors(columns, core)
    if fold.horizontal and fold.streams:
        row_bytes = depth * core.lanes * min(map(fold.step_bytes, fold.streams))
        is_alone = (width == 1) | (rows > _STREAMING_ROWS) | (row_bytes >= _OWN_STREAM_BYTES)
        runs = np.minimum(np.minimum(columns, width.max()), np.where(rows > _STREAMING_ROWS, 2, 4))
        allowed &= np.where(is_spread := spreads(fold, rows, depth), width >= runs, is_alone)
        finish = finish + is_spread * _SPREAD_START_CYCLES
    best = np.argmin(np.where(allowed, cycles * depth + finish, np.inf), axis=1)
    picked = np.arange(len(best)), best
    unroll = np.minimum(tables.unroll[height[best], width[best]], depth[:, 0])
    chosen = height[best], width[best], unroll, np.asarray(cycles)[picked], np.asarray(finish)[picked]
    return RegisterTile(*(field[inverse] if keys.shape else field.item() for field in chosen))
