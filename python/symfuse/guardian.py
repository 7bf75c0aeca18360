"""Runs one command, and kills it and all that it started once the parent is gone or asks for that.

    python guardian.py PARENT COUNT LEFTOVER... COMMAND...

The kernel can signal a child when its parent dies, but not a grandchild, and SIGKILL lets no parent clean
up. The guardian stays in the parent's process group, so job control reaches everything, and it ends as the
command ended. It runs for every tool, so it imports little, and nothing of symfuse.
"""

import contextlib
import ctypes
import os
import signal
import sys

STOP = signal.SIGUSR2
# A terminal sends these to the whole group, so the command gets its own.
GROUP_SIGNALS = (signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGTERM)
_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 1, 4, 36
_NOT_STARTED = 127

_prctl = ctypes.CDLL(None).prctl


def die_with_parent(parent: int) -> None:
    """Have this process killed when the thread of `parent` that started it ends."""
    _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    """Make orphaned descendants children of this process, where `kill_descendants` finds them."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_descendants() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                for child in _children():
                    os.kill(child, signal.SIGKILL)
                os.wait()


def _children() -> list[int]:
    children = []
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError), open(f"/proc/{process}/stat", "rb") as status:
            # The line is `pid (name) state parent ...`, and the name may hold anything.
            if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(process))
    return children


def main(parent: int, leftovers: list[str], command: list[str]) -> None:
    awaited = {STOP, signal.SIGCHLD, signal.SIGUSR1}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*awaited, *GROUP_SIGNALS})
    adopt_orphans()
    # This also arrives when one thread of the parent ends, so it is only a reason to look.
    _prctl(_PR_SET_PDEATHSIG, int(signal.SIGUSR1), 0, 0, 0)
    guardian, code = os.getpid(), -int(signal.SIGKILL)
    if (child := os.fork()) == 0:
        die_with_parent(guardian)
        _execute(command, mask)
    # Whoever reads a pipe of the command's must see it close.
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    while os.getppid() == parent and signal.sigwait(awaited) != STOP:
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            code = os.waitstatus_to_exitcode(status)
            break
    kill_descendants()
    if os.getppid() != parent:
        _remove(leftovers)
    _end(code)


def _execute(command: list[str], mask: set[int | signal.Signals]) -> None:
    # Python ignores these two.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"error: cannot run {command[0]}: {error.strerror}", file=sys.stderr, flush=True)
    finally:
        os._exit(_NOT_STARTED)


def _remove(paths: list[str]) -> None:
    import shutil

    for path in paths:
        shutil.rmtree(path, ignore_errors=True)
        with contextlib.suppress(OSError):
            os.unlink(path)


def _end(code: int) -> None:
    if code < 0:
        _prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        os.kill(os.getpid(), -code)
    os._exit(code)


if __name__ == "__main__":
    _count = int(sys.argv[2])
    main(int(sys.argv[1]), sys.argv[3 : 3 + _count], sys.argv[3 + _count :])
