"""Runs jobs in another process, so that a kernel that crashes or hangs takes nothing else with it."""

import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

Result = TypeVar("Result")

_PR_SET_PDEATHSIG = 1
_parent: Connection | None = None


class JobFailed(Exception):
    """A job raised, crashed or ran out of time. `culprit` is the last name that it gave to `blame`."""

    def __init__(self, reason: str, culprit: str | None) -> None:
        super().__init__(reason)
        self.culprit = culprit


def blame(name: str) -> None:
    """Say who is about to run, in case the process does not survive it."""
    if _parent is not None:
        _parent.send(("blame", name))


class Worker:
    """A process that runs one job at a time. It starts with its first job, and again after a failure."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        # The worker imports what this process would, and nothing from the current folder besides.
        search = {"PYTHONPATH": os.pathsep.join(filter(None, sys.path)), "PYTHONSAFEPATH": "1"}
        self._environment = {**os.environ, **search, **(environment or {})}
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def run(self, job: Callable[..., Result], *arguments: object, timeout: float = 600) -> Result:
        process = self._process or self._start()
        deadline, culprit = time.monotonic() + timeout, None
        try:
            self._connection.send((job, arguments))
            while self._connection.poll(max(0, deadline - time.monotonic())):
                kind, content = self._connection.recv()
                if kind == "result":
                    return content
                if kind == "error":
                    reason = content
                    break
                culprit = content
            else:
                reason = f"no answer in {timeout:.0f} s"
        except (EOFError, ConnectionError):
            if process.wait() == -signal.SIGINT:
                # Ctrl-C reaches the workers too, and is no failure of their jobs.
                raise KeyboardInterrupt from None
            reason = self._cause_of_death(process.returncode)
        # An error can leave a device unusable, so the next job gets a fresh process.
        self.stop()
        raise JobFailed(reason, culprit)

    def stop(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._connection.close()
            self._log.close()
            self._process = None

    def _start(self) -> "subprocess.Popen[bytes]":
        self._connection, theirs = Pipe()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        arguments = f"{theirs.fileno()}, {os.getpid()}"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", f"from {__name__} import serve; serve({arguments})"],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                env=self._environment,
            )
        return self._process

    def _cause_of_death(self, status: int) -> str:
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return ": ".join([f"crashed ({cause})", *last_words])


def serve(descriptor: int, parent: int) -> None:
    global _parent
    # A hung kernel must not keep the device once the run is over.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        return
    _parent = Connection(descriptor)
    while True:
        try:
            job, arguments = _parent.recv()
        except EOFError:
            return
        try:
            answer: tuple[str, Any] = ("result", job(*arguments))
        except Exception as error:
            answer = ("error", f"{type(error).__name__}: {' '.join(str(error).split())[:600]}")
        _parent.send(answer)
