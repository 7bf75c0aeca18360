"""What the local executor and the cluster's have in common."""

import contextlib
import functools
import pickle
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from types import TracebackType
from typing import Any, Protocol, TypeVar

from symfuse.executor.process import Limits

Result = TypeVar("Result")


class Running(Protocol):
    """A submitted job, as `symfuse.executor.process.Job` defines it."""

    def run(self) -> bytes: ...
    def cancel(self) -> None: ...
    def close(self) -> object: ...


class JobExecutor(Executor, ABC):
    """Leaving its `with` block kills the jobs that have not finished."""

    def __init__(self, limits: Limits, watchers: int) -> None:
        self.limits = limits
        self._watchers = ThreadPoolExecutor(watchers, "symfuse-job")
        self._unfinished: dict[Future[Any], Running] = {}

    def submit(self, function: Callable[..., Result], /, *arguments: Any, **keywords: Any) -> Future[Result]:
        return self.submit_within(self.limits, functools.partial(function, *arguments, **keywords))

    def submit_within(
        self, limits: Limits, function: Callable[..., Result], *arguments: Any
    ) -> Future[Result]:
        """As `submit`, with the job's own limits."""
        future: Future[Result] = _PickledFuture()
        job = self._unfinished[future] = self._start(functools.partial(function, *arguments), limits)
        self._watchers.submit(self._watch, future, job, limits)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """With `cancel_futures`, the running jobs are killed too."""
        if cancel_futures:
            for future, job in self._unfinished.copy().items():
                future.cancel()
                job.cancel()
        self._watchers.shutdown(wait)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.shutdown(cancel_futures=True)

    @abstractmethod
    def _start(self, work: Callable[[], object], limits: Limits) -> Running: ...

    def _run(self, job: Running, limits: Limits) -> bytes:
        return job.run()

    def _watch(self, future: Future[Any], job: Running, limits: Limits) -> None:
        try:
            if future.set_running_or_notify_cancel():
                future.set_result(self._run(job, limits))
        except Exception as error:
            future.set_exception(error)
        finally:
            job.close()
            del self._unfinished[future]


class _PickledFuture(Future[Any]):
    """Unpickles in the thread that asks for the result, because interning a term is not thread-safe."""

    def result(self, timeout: float | None = None) -> Any:
        return pickle.loads(super().result(timeout))


class Turns:
    """Lets jobs run side by side on a worker, but for those that must be alone."""

    def __init__(self) -> None:
        self._entrance = threading.Lock()
        self._changed = threading.Condition()
        self._running = 0

    @contextlib.contextmanager
    def take(self, alone: bool) -> Iterator[None]:
        if alone:
            with self._entrance:
                with self._changed:
                    self._changed.wait_for(lambda: self._running == 0)
                yield
            return
        with self._entrance, self._changed:
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()
