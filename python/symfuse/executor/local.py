"""Jobs on this machine."""

import os
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, wait

from symfuse.executor.base import JobExecutor, Running, Turns
from symfuse.executor.process import Job, Limits

# A job that waits for its turn is already a process, so beyond this many `submit` waits instead.
_MOST_WAITING = 32


class LocalExecutor(JobExecutor):
    """Forks a process for each job, so a job may be any callable; only its result is pickled."""

    def __init__(self, limits: Limits, workers: int | None) -> None:
        self._workers = workers or len(os.sched_getaffinity(0))
        self._turns = Turns()
        super().__init__(limits, self._workers)

    def _start(self, work: Callable[[], object], limits: Limits) -> Running:
        unfinished = [future for future in self._unfinished.copy() if not future.done()]
        if len(unfinished) >= self._workers + _MOST_WAITING:
            wait(unfinished, return_when=FIRST_COMPLETED)
        return Job(work, limits)

    def _run(self, job: Running, limits: Limits) -> bytes:
        with self._turns.take(limits.alone):
            return job.run()
