"""Jobs on an existing Dask cluster, whose workers have symfuse installed and hold the devices.

Dask runs a job again when its worker is lost. It cannot stop one, so on a worker too a job is a process.
"""

import pickle
import time
from collections.abc import Callable
from typing import Any

from symfuse.errors import UsageError
from symfuse.executor.base import JobExecutor, Running, Turns
from symfuse.executor.process import Job, JobFailed, Limits, pickled

_WATCHERS = 128
_CONNECT_SECONDS = 10
_WATCH_SECONDS = 0.1
# Long enough for a worker to restart.
# A result that is lost with its worker is computed again before it can be fetched.
_SECONDS_TO_FETCH = 1800
_SECONDS_WITHOUT_WORKERS = 60

_turns_on_this_worker = Turns()


class ClusterExecutor(JobExecutor):
    def __init__(self, address: str, limits: Limits) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise UsageError("a cluster needs Dask; install symfuse[dask]") from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot reach the Dask scheduler at '{address}': {error}") from None
        super().__init__(limits, _WATCHERS)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Always waits, because the results come through the connection that it closes."""
        super().shutdown(cancel_futures=cancel_futures)
        self._client.close()

    def _start(self, work: Callable[[], object], limits: Limits) -> Running:
        import cloudpickle

        return _Task(
            self._client.submit(_run_on_worker, pickled(work, cloudpickle.dumps), limits, pure=False)
        )


class _Task:
    def __init__(self, task: Any) -> None:
        self._task = task
        self._cancelled = False

    def run(self) -> bytes:
        waited = 0.0
        while waited < _SECONDS_WITHOUT_WORKERS:
            if self._cancelled:
                raise JobFailed("was cancelled")
            if self._task.done():
                return self._answer()
            # Polled, because a short time-out of Dask's `result` can race with the result's arrival.
            time.sleep(_WATCH_SECONDS)
            waited = 0 if self._task.client.nthreads() else waited + _WATCH_SECONDS
        raise JobFailed("found no worker in the cluster")

    def _answer(self) -> bytes:
        try:
            succeeded, answer = self._task.result(timeout=_SECONDS_TO_FETCH)
        except Exception as error:
            raise JobFailed(f"was lost by the cluster ({type(error).__name__}: {error})") from None
        if not succeeded:
            raise answer
        return bytes(answer)

    def cancel(self) -> None:
        self._cancelled = True

    def close(self) -> None:
        self._task.release()


def _run_on_worker(work: bytes, limits: Limits) -> tuple[bool, bytes | Exception]:
    """The job's own failure is returned, to keep it apart from the cluster's."""
    with _turns_on_this_worker.take(limits.alone):
        try:
            return True, Job(lambda: pickle.loads(work)(), limits).run()
        except Exception as error:
            return False, error
