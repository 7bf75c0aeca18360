"""A job in a forked process, under a time limit and a memory cap."""

import contextlib
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import psutil

from symfuse.errors import CompileError
from symfuse.guardian import die_with_parent

_WATCH_SECONDS = 0.05
# A longer gap between two looks at a job means that the whole build was suspended, as by Ctrl-Z.
_LONGEST_GAP_SECONDS = 0.5
# Pickling recurses through a term, and a long chain of operators is deep.
_PICKLE_DEPTH = 20_000

# A child must not inherit another child's end of a pipe, or it would hide that child's death.
_forking = threading.Lock()


@dataclass(frozen=True)
class Limits:
    """`bytes` caps what a job adds to its memory. With `alone`, its worker runs nothing else meanwhile."""

    seconds: float = 600
    bytes: int = 2 << 30
    alone: bool = False


class JobFailed(CompileError):
    """A job was killed or lost. An exception that it raised arrives as itself instead."""


def pickled(value: object, dumps: Callable[[object], bytes] = pickle.dumps) -> bytes:
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _PICKLE_DEPTH))
    try:
        return dumps(value)
    finally:
        sys.setrecursionlimit(limit)


class Job:
    """A process that is forked at once, and waits for `run`.

    The thread that has the work forks, not the one that later watches. So the job sees the caller's data as
    it is now, and no solver is in the middle of a call, with its locks held.
    """

    def __init__(self, work: Callable[[], object], limits: Limits) -> None:
        self._limits = limits
        self._cancelled = False
        parent = os.getpid()
        with _forking, warnings.catch_warnings():
            # The watching threads hold nothing that a job needs.
            warnings.filterwarnings("ignore", ".*multi-?threaded")
            self._connection, theirs = Pipe()
            self._pid = os.fork()
            if self._pid:
                theirs.close()
        if self._pid == 0:
            _serve(work, theirs, parent)

    def run(self) -> bytes:
        """The pickled result. Raises what the job raised, or `JobFailed`."""
        try:
            succeeded, answer = self._watch()
        except (EOFError, OSError, psutil.Error):
            raise JobFailed(_cause_of_death(self.close())) from None
        finally:
            self.close()
        if not succeeded:
            raise pickle.loads(answer)
        return bytes(answer)

    def cancel(self) -> None:
        """Make `run` give up, from any thread."""
        self._cancelled = True

    def close(self) -> int:
        """Kill the job and what it started, and return its wait status."""
        if self._connection.closed:
            return 0
        self._connection.close()
        descendants = []
        with contextlib.suppress(psutil.Error):
            descendants = psutil.Process(self._pid).children(recursive=True)
        os.kill(self._pid, signal.SIGKILL)
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.kill()
        return os.waitpid(self._pid, 0)[1]

    def _watch(self) -> Any:
        process = psutil.Process(self._pid)
        inherited, spent, last_look = process.memory_info().rss, 0.0, time.monotonic()
        self._connection.send_bytes(b"")
        while not self._connection.poll(_WATCH_SECONDS):
            spent += min(time.monotonic() - last_look, _LONGEST_GAP_SECONDS)
            last_look = time.monotonic()
            if self._cancelled:
                raise JobFailed("was cancelled")
            if spent > self._limits.seconds:
                raise JobFailed(f"took more than {self._limits.seconds:g} s")
            if process.memory_info().rss - inherited > self._limits.bytes:
                raise JobFailed(f"took more than {self._limits.bytes >> 20} MB")
        return self._connection.recv()


def _serve(work: Callable[[], object], connection: Connection, parent: int) -> NoReturn:
    try:
        die_with_parent(parent)
        # The parent's handlers would unwind the parent's stack, and could not interrupt a solver.
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        connection.recv_bytes()
        try:
            answer = True, pickled(work())
        except BaseException as error:
            # A panic inside egglog is a BaseException.
            answer = False, _pickled_error(error)
        connection.send(answer)
        os._exit(0)
    finally:
        os._exit(1)


def _pickled_error(error: BaseException) -> bytes:
    if isinstance(error, Exception):
        error.add_note("".join(traceback.format_tb(error.__traceback__)))
        with contextlib.suppress(Exception):
            pickle.loads(data := pickle.dumps(error))
            return data
    return pickle.dumps(JobFailed(f"raised {type(error).__name__}: {error}"))


def _cause_of_death(status: int) -> str:
    code = os.waitstatus_to_exitcode(status)
    return f"crashed ({signal.strsignal(-code) if code < 0 else f'exit status {code}'})"
