"""The order in which a stretch of locations is compared, and over how many processes."""

import math
import os
import time
from concurrent.futures import as_completed
from dataclasses import dataclass

import numpy as np
import psutil

from symfuse.check.compare import Comparison, Stretch, Tally
from symfuse.check.execute.storage import Source
from symfuse.executor import JobFailed, Limits, open_executor
from symfuse.prove.context import TooLarge

_FEW = 256
_CHUNK_WORK = 1 << 23
_WORTH_SPREADING = 5.0


@dataclass(frozen=True)
class Coverage:
    """`sides` are the reference's values and the candidate's."""

    comparison: Comparison
    stretch: Stretch
    sides: tuple[Source, Source]

    def cover(self) -> None:
        """Corners come first, where bugs gather; then the rest, over several processes if it will take
        long."""
        stretch, count = self.stretch, len(self.stretch.positions)
        corners = np.linspace(0, count - 1, 4).astype(np.int64) if count > _FEW else np.arange(count)
        self._chunk(stretch.positions[corners])
        rest, workers = np.delete(stretch.positions, corners), len(os.sched_getaffinity(0))
        if len(rest := self._in_chunks(rest, _WORTH_SPREADING if workers > 1 else math.inf)):
            self._spread(np.array_split(rest, min(2 * workers, len(rest))))

    def _chunk(self, positions: np.ndarray) -> None:
        ids = [np.broadcast_to(side(positions, self.stretch.drift), positions.shape) for side in self.sides]
        self.comparison.tally.covered += (
            self.comparison.compare(self.stretch, positions, *ids) * self.comparison.bundle.count
        )
        self.comparison.graph.context.progress(self.comparison.tally.covered)

    def _in_chunks(self, rest: np.ndarray, patience: float) -> np.ndarray:
        """Go on in chunks that fit in memory.

        Returns what is left once that looks like `patience` seconds' work.
        """
        size = _FEW
        while len(rest):
            described = self.comparison.describers[0]
            started, work, positions, rest = time.process_time(), described.work, rest[:size], rest[size:]
            self._chunk(positions)
            seconds = time.process_time() - started
            if seconds > 0.5 and seconds * len(rest) / size > patience:
                break
            fitting = _CHUNK_WORK * size // (described.work - work + size)
            size = int(np.clip(fitting, 64, size * (256 if seconds < 5 else 1)))
        return rest

    def _spread(self, parts: list[np.ndarray]) -> None:
        context, tally = self.comparison.graph.context, self.comparison.tally

        def job(part: np.ndarray) -> tuple[Tally, set[str], bool]:
            self.comparison.tally, context.progress = Tally(hunts=tally.hunts), lambda covered: None
            self._in_chunks(part, math.inf)
            return self.comparison.tally, context.used, context.drops_domain

        limits = Limits(min(context.seconds_left + 5, 1e6), psutil.virtual_memory().total)
        with open_executor(limits=limits) as executor:
            for future in as_completed([executor.submit(job, part) for part in parts]):
                try:
                    done, used, drops_domain = future.result()
                except JobFailed as failure:
                    context.check_time()
                    raise TooLarge(f"a proof job failed: {failure.message}") from None
                tally.covered, tally.doubt = tally.covered + done.covered, tally.doubt or done.doubt
                tally.hints = tally.hints or done.hints
                context.used |= used
                context.drops_domain |= drops_domain
                context.progress(tally.covered)
