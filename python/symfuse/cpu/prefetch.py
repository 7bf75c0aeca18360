"""Software prefetch for the operand that a step streams from memory.

While one register tile is computed, the next one's lines are fetched to the second-level cache. The
hardware's prefetcher stops at every page, and has no lead at all while the core is busy with arithmetic.
"""

import math
from collections.abc import Sequence

from symfuse.algebra import Axis, Term, apply, index, indices, substitute
from symfuse.cpu import memory
from symfuse.cpu.access import density, is_large, length
from symfuse.cpu.core import LINE_BYTES
from symfuse.cpu.plan import Fold, Sweep
from symfuse.cpu.point import Point
from symfuse.lower.builder import as_value, select
from symfuse.tile.program import Load, leaves

# A prefetch of whole rows runs at least this far ahead of the load that it serves.
_LEAD_BYTES = 4096
_RUN_LEAD_BYTES = 2048
_STRIP_LEAD_BYTES = 384
_MOST_STEPS_AHEAD = 64
_LOOKUPS_AHEAD = 16


def _fetch(point: Point, load: Term, where: Term, level: int = 2) -> None:
    position = point.first(where) // (2 if load.dtype.bits == 4 else 1)
    memory.prefetch(point.block.entry.buffers[load.attr], position, level)


def _ahead(point: Point, load: Term, axis: Axis | None, distance: int) -> None:
    stride = None if axis is None else indices.stride(Load.of(load).address, axis)
    if stride is not None and stride != 0:
        _fetch(point, load, Load.of(load).address + stride * distance)


def _starts_line(fold: Fold, load: Term, point: Point, vector: int) -> bool:
    step_bytes = fold.step_bytes(load) if fold.horizontal else load.dtype.bytes
    vector_bytes = density(load, fold.lane) * point.width * step_bytes
    return vector_bytes > 0 and vector * vector_bytes % LINE_BYTES == 0


def _rows_ahead(fold: Fold, load: Term, point: Point, group: int) -> int:
    row_bytes = point.block.tiles[fold.depths[-1]] * fold.step_bytes(load)
    return group * max(1, int(_LEAD_BYTES // (group * row_bytes)))


def next_columns(fold: Fold, points: Sequence[Point], vector: int, group: int) -> None:
    """In a horizontal fold, at the `vector`-th step of a pass: the same depth of a later group of columns."""
    for load in fold.streams:
        for point in points:
            if _starts_line(fold, load, point, vector):
                _ahead(point, load, fold.column, _rows_ahead(fold, load, point, group))


def along_runs(fold: Fold, runs: Sequence[Term], points: Sequence[Point], vector: int) -> None:
    """As `next_columns`, where the rows follow one another. So short a lead fits the first-level cache."""
    for load in runs:
        for point in points:
            if _starts_line(fold, load, point, vector):
                _fetch(point, load, Load.of(load).address + int(_RUN_LEAD_BYTES / load.dtype.bytes), level=1)


def next_strip(fold: Fold, points: Sequence[Point], group: int) -> None:
    """In a vertical fold: the strip of columns after next, which may lie in the next tile of the depth.

    Many rows are then in flight, each a little ahead. A tile of few strips looks further down instead.
    """
    block, depth = points[0].block, fold.depths[-1]
    for load in fold.streams:
        lead = max(2 * group * points[0].width, int(_STRIP_LEAD_BYTES / load.dtype.bytes))
        for vector, point in enumerate(points):
            if not _starts_line(fold, load, point, vector):
                continue
            if block.tiles[fold.lane] < 2 * lead or indices.stride(Load.of(load).address, fold.lane) is None:
                _ahead(point, load, depth, min(block.tiles[depth], _MOST_STEPS_AHEAD))
                continue
            column, count = as_value(points[0].at[fold.lane] + lead), block.spans[fold.lane].count
            wraps = column >= count
            at = {
                fold.lane: select(wraps, column - count, column) + vector * point.width,
                depth: point.at[depth] + select(wraps, block.tiles[depth], 0),
            }
            _fetch(Point(block, {**point.at, **at}), load, Load.of(load).address)


def next_lookups(fold: Fold, points: Sequence[Point]) -> None:
    """In a vertical fold over rows that a list of indices names: the row that a later index names."""
    depth = fold.depths[-1]
    later = apply("minimum", depth + _LOOKUPS_AHEAD, index(depth.extent) - 1)
    for load in leaves(*fold.terms):
        lookups = leaves(*load.args) if load.op == "load" and is_large(load) else []
        if not lookups or not all(it.op == "load" and index(depth) in it.args for it in lookups):
            continue
        for vector, point in enumerate(points):
            if _starts_line(fold, load, point, vector):
                _fetch(point, load, substitute(Load.of(load).address, {depth: later}))


def broadcast_streams(fold: Fold) -> list[Term]:
    """The streams whose elements a vertical fold broadcasts, one after another along their rows."""
    if fold.row is None:
        return []
    if len(fold.depths) > 1 and length(fold.depths[-1]) < LINE_BYTES // 4:
        return []
    return [load for load in fold.streams if fold.lane not in load.free and density(load, fold.depths[-1])]


def next_rows(fold: Fold, points: Sequence[Point], group: int) -> None:
    """In a vertical fold, once for each cache line: the same depth of a later group of rows."""
    for load in broadcast_streams(fold):
        for point in points:
            _ahead(point, load, fold.row, _rows_ahead(fold, load, point, group))


def next_lines(sweep: Sweep, point: Point, terms: Sequence[Term]) -> None:
    """In a sweep: the same lanes of a later row, or later lanes if rows are long or there is only one."""
    lane, tiles = point.lane, point.block.tiles
    for load in leaves(*terms):
        if lane is None or not (is_large(load) and load.free == {*sweep.axes} and density(load, lane)):
            continue
        rows = [axis for axis in sweep.axes if axis != lane and tiles[axis] > 1]
        row_bytes = tiles[lane] * load.dtype.bytes
        if rows and row_bytes <= 4 * _LEAD_BYTES:
            group = point.width if sweep.across else 1
            _ahead(point, load, rows[-1], group * math.ceil(_LEAD_BYTES / (group * row_bytes)))
        else:
            _ahead(point, load, lane, int(_LEAD_BYTES / load.dtype.bytes))
