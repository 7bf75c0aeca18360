"""Software prefetch for the operand that a fold streams from memory.

While one register tile is computed, the next one's lines are fetched to the second-level cache. The
hardware's prefetcher stops at every page, and has no lead at all while the core is busy with arithmetic.
"""

from collections.abc import Sequence

from symfuse.algebra import Axis, Term, indices
from symfuse.lower.cpu import memory
from symfuse.lower.cpu.access import address, density
from symfuse.lower.cpu.machine import LINE_BYTES
from symfuse.lower.cpu.plan import Fold
from symfuse.lower.cpu.point import Point

# A prefetch of whole rows runs at least this far ahead of the load that it serves.
_LEAD_BYTES = 4096
_MOST_STEPS_AHEAD = 64


def _ahead(point: Point, load: Term, axis: Axis | None, distance: int) -> None:
    stride = None if axis is None else indices.stride(address(load), axis)
    if stride is not None and stride != 0:
        position = point.first(address(load) + stride * distance)
        memory.prefetch(point.block.entry.buffers[load.attr], position // (2 if load.dtype.bits == 4 else 1))


def _starts_line(fold: Fold, load: Term, point: Point, vector: int) -> bool:
    vector_bytes = density(load, fold.lane) * point.width * load.dtype.bytes
    return vector_bytes > 0 and vector * vector_bytes % LINE_BYTES == 0


def _rows_ahead(fold: Fold, load: Term, point: Point, group: int) -> int:
    row_bytes = point.block.tiles[fold.depths[-1]] * load.dtype.bytes
    return group * max(1, int(_LEAD_BYTES // (group * row_bytes)))


def next_columns(fold: Fold, points: Sequence[Point], vector: int, group: int) -> None:
    """In a horizontal fold, at the `vector`-th step of a pass: the same depth of a later group of columns."""
    for load in fold.streams:
        for point in points:
            if _starts_line(fold, load, point, vector):
                _ahead(point, load, fold.column, _rows_ahead(fold, load, point, group))


def next_depths(fold: Fold, points: Sequence[Point]) -> None:
    """In a vertical fold: the same vectors at a later depth."""
    for load in fold.streams:
        for vector, point in enumerate(points):
            if _starts_line(fold, load, point, vector):
                _ahead(
                    point, load, fold.depths[-1], min(point.block.tiles[fold.depths[-1]], _MOST_STEPS_AHEAD)
                )


def broadcast_streams(fold: Fold) -> list[Term]:
    """The streams whose elements a vertical fold broadcasts, one after another along their rows."""
    if fold.row is None:
        return []
    return [load for load in fold.streams if fold.lane not in load.free and density(load, fold.depths[-1])]


def next_rows(fold: Fold, points: Sequence[Point], group: int) -> None:
    """In a vertical fold, once for each cache line: the same depth of a later group of rows."""
    for load in broadcast_streams(fold):
        for point in points:
            _ahead(point, load, fold.row, _rows_ahead(fold, load, point, group))
