"""Race detection by happens-before, whatever order the interpreter happens to run threads in.

Two accesses by different threads are ordered only by a block barrier or by `bar.warp.sync` between them.
Threads of one warp are not assumed to run in step. Which lane of `wmma` moves which element is open, so its
accesses count as those of the whole warp.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from symfuse.ptx.pages import Pages, grown
from symfuse.ptx.syntax import WARP

IN_FLIGHT = np.iinfo(np.int32).max
_LANES = np.arange(WARP)


class Clock:
    """When each thread of the batch last synchronized. `first` numbers lane 0 among all of the launch's.

    `warp_sync` is for whole warps. After a sync with a partial mask, `heard[lane, other]` is the time before
    which the accesses of lane `other` of the same warp are ordered for `lane`. `has_masks` says that the
    kernel may have such a sync.
    """

    def __init__(self, first: int, blocks: int, stride: int, has_masks: bool) -> None:
        self.first, self.stride, self.has_masks, self.now = first, stride, has_masks, 1
        self.barrier = np.zeros(blocks, np.int32)
        self.warp_sync: np.ndarray | None = None
        self.heard: np.ndarray | None = None

    def pass_barrier(self, lanes: np.ndarray) -> None:
        self.now += 1
        self.barrier[lanes // self.stride] = self.now

    def pass_warp_sync(self, lanes: np.ndarray) -> None:
        self.now += 1
        if self.warp_sync is None:
            self.warp_sync = np.zeros(len(self.barrier) * self.stride, np.int32)
        self.warp_sync[lanes] = self.now

    def pass_masked_sync(self, lanes: np.ndarray, masks: np.ndarray) -> None:
        """Order each lane with those of its warp that give the same mask, and with what they have heard."""
        self.now += 1
        if self.heard is None:
            self.heard = np.zeros((len(self.barrier) * self.stride, WARP), np.int32)
        self.heard[lanes, lanes % WARP] = self.now
        parties, party = np.unique(lanes // WARP << WARP | masks.astype(np.int64), return_inverse=True)
        joined = np.zeros((len(parties), WARP), np.int32)
        np.maximum.at(joined, party, self.heard[lanes])
        self.heard[lanes] = joined[party]

    def ordered(self, earlier: np.ndarray, time: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        """Whether what threads `earlier` did at `time` happens before what `lanes` do now."""
        other, block = earlier - self.first, lanes // self.stride
        found = (other == lanes) & (time != IN_FLIGHT)
        found |= (other // self.stride == block) & (time < self.barrier[block])
        if self.warp_sync is not None:
            same_warp = other // WARP == lanes // WARP
            synced = np.minimum(self.warp_sync[lanes], self.warp_sync[np.where(same_warp, other, lanes)])
            found |= same_warp & (time < synced)
        if self.heard is not None:
            found |= (other // WARP == lanes // WARP) & (time < self.heard[lanes, other % WARP])
        return found

    def ordered_with_warp(
        self, earlier: np.ndarray, time: np.ndarray, lanes: np.ndarray, by_warp: tuple[bool, bool]
    ) -> np.ndarray:
        """As `ordered`, where the earlier accesses, the later ones or both are those of a whole warp."""
        other, block = earlier - self.first, lanes // self.stride
        same_warp = other // WARP == lanes // WARP
        found = (other // self.stride == block) & (time < self.barrier[block])
        if all(by_warp):
            return found | same_warp
        if self.warp_sync is not None:
            # A warp is whole when it acts as one, so only the single thread may have missed the sync.
            found |= same_warp & (
                time < self.warp_sync[lanes if by_warp[0] else np.where(same_warp, other, 0)]
            )
        if self.heard is not None:
            everyone = (lanes // WARP * WARP)[:, None] + _LANES
            heard = self.heard[lanes] if by_warp[0] else self.heard[everyone, other[:, None] % WARP]
            found |= same_warp & (time < heard.min(axis=1))
        return found

    def between(self, lowest: np.ndarray, highest: np.ndarray) -> list[np.ndarray]:
        """Threads that must stand for the warps between two, since those may have synchronized apart."""
        return []


class Use(NamedTuple):
    """A way to access memory. Any `kind` but read and write is atomic.

    Warpgroups that signal each other read at their own times, so each is a `party` with a record of its own.
    """

    kind: str
    by_warp: bool = False
    party: int = 0


@dataclass
class Conflict:
    """Accesses, by position among the lanes, that race with earlier ones of one `kind`."""

    positions: np.ndarray
    kind: str
    threads: np.ndarray
    sites: np.ndarray
    in_flight: np.ndarray


class _Record:
    """The accesses of one use that nothing has ordered yet.

    For each cell, `table` has the latest time and site, and the lowest and highest thread. Those two stand
    for the threads between them, unless a masked sync picks among the lanes of a warp. A kernel that has one
    gets a row of `lane_times` for each cell that several threads touch; the table's last entry numbers it.
    """

    def __init__(self, cells: int, has_masks: bool) -> None:
        self.table = np.zeros((4 + has_masks, cells), np.int32)
        self.lane_times, self.rows = np.zeros((WARP, 1), np.int32), 1

    def split_cells(self, parts: int) -> None:
        self.table = np.repeat(self.table, parts, axis=1)
        if self.rows > 1:
            cells = np.flatnonzero(self.table[4])
            held = self.lane_times[:, self.table[4, cells]]
            self.rows = 1
            self._add_rows(cells)
            self.lane_times[:, 1 : self.rows] = held

    def _add_rows(self, cells: np.ndarray) -> None:
        self.table[4, cells] = self.rows + np.arange(len(cells))
        self.rows += len(cells)
        self.lane_times = grown(self.lane_times, self.rows)

    def note_lanes(
        self, cells: np.ndarray, threads: np.ndarray, now: int, kept: np.ndarray, held: np.ndarray
    ) -> None:
        """Once the table has been updated for an access. `held` is what it had in the `kept` cells."""
        _, _, lowest, highest, row = self.table
        several = lowest[cells] != highest[cells]
        self._add_rows(np.unique(cells[several & (row[cells] == 0)]))
        earlier = self.lane_times[:, row[kept]]
        if (alone := held[2] == held[3]).any():
            earlier[:, alone] = np.where(_LANES[:, None] == held[2, alone] % WARP, held[0, alone], 0)
        self.lane_times[:, row[cells[several]]] = 0
        self.lane_times[:, row[kept]] = earlier
        self.lane_times[threads[several] % WARP, row[cells[several]]] = now

    def retime(self, cells: np.ndarray, time: int) -> None:
        self.table[0, cells] = time
        if self.rows > 1:
            rows = self.table[4, cells]
            self.lane_times[:, rows] = np.where(self.lane_times[:, rows], time, 0)


class Hazards:
    """A record for each use of a region. Cells shrink to the smallest access seen."""

    def __init__(self, size: int, is_shared: bool) -> None:
        self.is_shared = is_shared
        # A batch is sized so that its shared memory is small, and nearly all of it is used.
        self.pages, self.size = (None if is_shared else Pages(size)), size
        self.cell = 16
        self.records: dict[Use, _Record] = {}

    @property
    def _length(self) -> int:
        return -(-(self.pages.size if self.pages else self.size) // 16) * 16 // self.cell

    def _cells(self, offsets: np.ndarray, size: int) -> tuple[np.ndarray, int]:
        if size < self.cell:
            for record in self.records.values():
                record.split_cells(self.cell // size)
            self.cell = size
        if self.pages:
            offsets = self.pages.claim(offsets)
            for record in self.records.values():
                record.table = grown(record.table, self._length)
        first, count = offsets // self.cell, size // self.cell
        return (first if count == 1 else (first[:, None] + np.arange(count)).reshape(-1)), count

    def access(
        self, use: Use, offsets: np.ndarray, size: int, lanes: np.ndarray, clock: Clock, site: int
    ) -> list[Conflict]:
        """Record an access, and return what it races with. Accesses of one kind commute, unless they are
        writes."""
        cells, count = self._cells(offsets, size)
        lanes = np.repeat(lanes, count) if count > 1 else lanes
        # Shared memory belongs to one block, so whatever precedes its last barrier needs no closer look.
        horizon = clock.barrier[lanes // clock.stride] if self.is_shared else 1
        conflicts = []
        for other, record in self.records.items():
            if other.kind != use.kind or use.kind == "write":
                where, threads = self._unordered(other, use, cells, lanes, horizon, clock)
                if len(where):
                    time, sites = record.table[:2, cells[where]]
                    conflicts.append(Conflict(where // count, other.kind, threads, sites, time == IN_FLIGHT))
        by_lane = clock.has_masks and not use.by_warp
        if use not in self.records:
            self.records[use] = _Record(self._length, by_lane)
        record = self.records[use]
        time, sites, lowest, highest = record.table[:4]
        kept = cells[self._unordered(use, use, cells, lanes, horizon, clock)[0]]
        kept_lowest, kept_highest = lowest[kept], highest[kept]
        held = record.table[:, kept] if by_lane else None
        threads = (lanes + clock.first).astype(np.int32)
        # Lanes ascend and the last assignment to a cell wins.
        highest[cells] = threads
        lowest[cells[::-1].copy()] = threads[::-1].copy()
        lowest[kept] = np.minimum(lowest[kept], kept_lowest)
        if use.kind == "write" and len(where := np.flatnonzero(highest[cells] != threads)):
            here = np.full(len(where), site)
            conflicts.append(Conflict(where // count, "same", highest[cells[where]], here, here < 0))
        highest[kept] = np.maximum(highest[kept], kept_highest)
        time[cells], sites[cells] = clock.now, site
        if held is not None:
            record.note_lanes(cells, threads, clock.now, kept, held)
        return conflicts

    def _unordered(
        self,
        earlier: Use,
        use: Use,
        cells: np.ndarray,
        lanes: np.ndarray,
        horizon: np.ndarray | int,
        clock: Clock,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which accesses are not ordered after the `earlier` ones, and whose those are."""
        record = self.records[earlier]
        time = record.table[0][cells]
        where = np.flatnonzero((time >= horizon) & (time > 0))
        if not len(where):
            return where, where
        cells, lanes, time = cells[where], lanes[where], time[where]
        low, high = record.table[2][cells], record.table[3][cells]
        by_warp = earlier.by_warp, use.by_warp
        ordered = partial(clock.ordered_with_warp, by_warp=by_warp) if any(by_warp) else clock.ordered
        low_ordered = ordered(low, time, lanes)
        racing, threads = ~(low_ordered & ordered(high, time, lanes)), np.where(low_ordered, high, low)
        for middle in clock.between(low, high) if self.is_shared else ():
            late = ~racing & ~ordered(middle, time, lanes)
            racing, threads = racing | late, np.where(late, middle, threads)
        # Until a masked sync has happened, all the lanes of a warp have passed the same ones.
        is_exact = record.rows > 1 and clock.heard is not None
        if is_exact and len(close := np.flatnonzero((low != high) & (low // WARP == high // WARP))):
            times = record.lane_times[:, record.table[4, cells[close]]]
            members, column = np.nonzero(times)
            others = low[close[column]] // WARP * WARP + members
            late = ~ordered(others, times[members, column], lanes[close[column]])
            racing[close] = False
            racing[close[column[late]]], threads[close[column[late]]] = True, others[late]
        return where[racing], threads[racing]

    def written(self, offsets: np.ndarray, size: int) -> np.ndarray:
        """The positions of the accesses to places that the launch has changed."""
        cells, count = self._cells(offsets, size)
        times = [record.table[0, cells] for use, record in self.records.items() if use.kind != "read"]
        return np.flatnonzero(np.any(times, axis=0)) // count

    def earlier(
        self, offsets: np.ndarray, size: int, kind: str
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """The accesses that one of this kind must follow: their kind, positions and rows."""
        cells, count = self._cells(offsets, size)
        for use, record in self.records.items():
            if (use.kind, kind) != ("read", "read") and len(where := np.flatnonzero(record.table[0][cells])):
                yield use.kind, where // count, record.table[:4, cells[where]]

    def forget(self, offsets: np.ndarray, size: int) -> None:
        cells = self._cells(offsets, size)[0]
        for record in self.records.values():
            record.table[0][cells] = 0

    @property
    def has_writes(self) -> bool:
        return Use("write") in self.records

    def retime(self, offsets: np.ndarray, size: int, time: int) -> None:
        """Move the last writes to these places in time: an asynchronous copy starts, or lands."""
        self.records[Use("write")].retime(self._cells(offsets, size)[0], time)
