"""Starts the worker, and sees that none of its processes or temporary files outlives the compiler.

The worker may be deep inside a solver when the compiler is interrupted or killed, so another process
watches. It stays in the compiler's process group, which lets job control reach everything.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys
import tempfile
from pathlib import Path

_CHANNEL = 0
_PR_SET_CHILD_SUBREAPER = 36
# A terminal sends these to the whole group. The compiler's death then arrives as a hang-up on the channel.
_GROUP_SIGNALS = (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM)


def main() -> None:
    signal.pthread_sigmask(signal.SIG_BLOCK, _GROUP_SIGNALS)
    # The worker's orphans become children of this process, where they can be found.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with tempfile.TemporaryDirectory(prefix="symfuse-") as folder:
        wake_reader, wake_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake_writer)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        worker = os.fork()
        if worker == 0:
            _become_worker(folder)
        status = _wait(worker, wake_reader)
        _kill_descendants()
    sys.exit(status)


def _become_worker(folder: str) -> None:
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _GROUP_SIGNALS)
        os.environ["TMPDIR"] = tempfile.tempdir = folder
        channel = os.dup(_CHANNEL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), _CHANNEL)

        from symfuse.passes.worker import serve

        serve(channel)
        os._exit(0)
    except Exception as failure:
        print(f"symfuse-worker: {type(failure).__name__}: {failure}", file=sys.stderr, flush=True)
    finally:
        os._exit(1)


def _wait(worker: int, wake_reader: int) -> int:
    """Wait until the worker ends or the compiler hangs up, and return an exit status as a shell would."""
    events = select.poll()
    events.register(_CHANNEL, select.POLLRDHUP)
    events.register(wake_reader, select.POLLIN)
    while True:
        ended, status = os.waitpid(worker, os.WNOHANG)
        if ended:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        if _CHANNEL in dict(events.poll()):
            return 0
        os.read(wake_reader, 4096)


def _kill_descendants() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            for child in _children():
                os.kill(child, signal.SIGKILL)
            os.wait()


def _children() -> list[int]:
    children = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError):
            # The line is `pid (name) state parent ...`, and the name may hold anything.
            parent = Path("/proc", process, "stat").read_bytes().rpartition(b")")[2].split()[1]
            if int(parent) == os.getpid():
                children.append(int(process))
    return children


if __name__ == "__main__":
    main()
