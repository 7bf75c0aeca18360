"""Hazards of the asynchronous proxy, through which bulk copies and `wgmma` reach shared memory.

Such an access lasts from its instruction to its completion. It is ordered after an ordinary write only by a
proxy fence, and nothing is ordered after it but what knows of its completion.
"""

from dataclasses import dataclass

import numpy as np

from symfuse.ptx.addresses import Region
from symfuse.ptx.batch import Batch
from symfuse.ptx.causality import Completion, parties
from symfuse.ptx.hazards import IN_FLIGHT
from symfuse.ptx.syntax import WARP, WARPGROUP

CELL = 16


@dataclass(frozen=True)
class _Transfer:
    completion: Completion
    lane: int
    site: int


class AsyncProxy:
    """For each cell of a region, the number of the last transfer that wrote it, and that of the last which
    read it for each warpgroup and opcode. Number 0 is none."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.transfers: dict[int, _Transfer] = {}
        self.writers: dict[Region, np.ndarray] = {}
        self.readers: dict[Region, dict[tuple[int, str], np.ndarray]] = {}

    def check(self, region: Region, offsets: np.ndarray, lanes: np.ndarray, kind: str) -> None:
        """An ordinary access, with a lane for each offset."""
        if region not in self.writers:
            return
        for verb, table in self._conflicting(region, kind):
            numbers = table[offsets // CELL]
            for number, where in parties(numbers) if numbers.any() else ():
                if number and not (known := self.transfers[number].completion.is_known(lanes[where])).all():
                    first = where[known.argmin()]
                    self._report_early(region, offsets[first], lanes[first], kind, number, verb)

    def start(
        self, region: Region, offsets: np.ndarray, lanes: np.ndarray, kind: str, completion: Completion
    ) -> None:
        """An asynchronous access to whole cells, which `lanes` make together."""
        if region.hazards is None:
            return
        batch, cells = self.batch, offsets // CELL
        if region not in self.writers:
            self.writers[region] = np.zeros(-(-region.hazards.size // CELL), np.int32)
        for verb, table in self._conflicting(region, kind):
            for number, where in parties(table[cells]):
                if number and not (known := self.transfers[number].completion.is_known(lanes)).all():
                    self._report_early(region, offsets[where[0]], lanes[known.argmin()], kind, number, verb)
        self._check_ordinary(region, offsets, lanes, kind)
        number = len(self.transfers) + 1
        self.transfers[number] = _Transfer(completion, int(lanes[0]), batch.index)
        readers = self.readers.setdefault(region, {})
        if kind == "write":
            self.writers[region][cells] = number
            region.hazards.forget(offsets, CELL)
            for table in readers.values():
                table[cells] = 0
            return
        party = int(lanes[0]) % batch.stride // WARPGROUP, batch.instruction.opcode
        if party not in readers:
            readers[party] = np.zeros_like(self.writers[region])
        readers[party][cells] = number

    def _conflicting(self, region: Region, kind: str) -> list[tuple[str, np.ndarray]]:
        readers = self.readers.get(region, {}).values() if kind != "read" else ()
        return [("writes", self.writers[region]), *(("reads", table) for table in readers)]

    def _check_ordinary(self, region: Region, offsets: np.ndarray, lanes: np.ndarray, kind: str) -> None:
        assert region.hazards is not None
        batch, clock, leaders = self.batch, self.batch.vector_clock, lanes[::WARP, None]
        for earlier, where, (time, sites, lowest, highest) in region.hazards.earlier(offsets, CELL, kind):
            verb = "reads" if earlier == "read" else "writes"
            for threads in (lowest, highest, *clock.between(lowest, highest)):
                racing = ~clock.ordered(threads, time, leaders)
                wrong = racing if racing.any() or earlier == "read" else ~clock.fenced(threads, time, leaders)
                if not wrong.any():
                    continue
                warp, first = np.argwhere(wrong)[0]
                other = batch.describe_thread(int(threads[first]) - clock.first)
                what, site = _touch(region, offsets[where[first]], kind), self._locate(sites[first])
                if time[first] == IN_FLIGHT:
                    fault = "async-read" if kind == "read" else "race"
                    why = f" before the asynchronous copy of {other} at {site} has landed"
                else:
                    fault, lacking = ("race", "barrier") if racing.any() else ("missing-fence", "proxy fence")
                    why = f", which {other} {verb} at {site}, with no {lacking} between them"
                batch.report(fault, leaders[warp, 0], what + why)

    def _report_early(
        self, region: Region, offset: int, lane: int, kind: str, number: int, verb: str
    ) -> None:
        batch, transfer = self.batch, self.transfers[number]
        name = "wgmma" if batch.kernel.instructions[transfer.site].opcode == "wgmma" else "bulk copy"
        other = f"the {name} of {batch.describe_thread(transfer.lane)} at {self._locate(transfer.site)}"
        message = f"{_touch(region, offset, kind)} before {other}, which {verb} it, is known to have ended"
        batch.report("async-read" if kind == "read" else "race", lane, message)

    def _locate(self, site: int) -> str:
        return self.batch.kernel.locate(self.batch.kernel.instructions[site])


def _touch(region: Region, offset: int, kind: str) -> str:
    verb = "reads" if kind == "read" else "writes"
    return f"{verb} byte {offset % region.stride - region.lead} of {region.name}"
