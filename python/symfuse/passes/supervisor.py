"""Starts the worker, and sees that none of its processes or temporary files outlives the compiler.

The worker may be deep inside a solver when the compiler is interrupted or killed, so another process
watches. It stays in the compiler's process group, which lets job control reach everything.
"""

import os
import select
import signal
import sys
import tempfile

from symfuse.guardian import GROUP_SIGNALS, adopt_orphans, die_with_parent, kill_descendants

_CHANNEL = 0


def main() -> None:
    # The compiler's death arrives as a hang-up on the channel.
    signal.pthread_sigmask(signal.SIG_BLOCK, GROUP_SIGNALS)
    adopt_orphans()
    compiler, supervisor = os.getppid(), os.getpid()
    with tempfile.TemporaryDirectory(prefix="symfuse-") as folder:
        wake_reader, wake_writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake_writer)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        worker = os.fork()
        if worker == 0:
            die_with_parent(supervisor)
            _become_worker(folder, compiler)
        status = _wait(worker, wake_reader)
        kill_descendants()
    sys.exit(status)


def _become_worker(folder: str, compiler: int) -> None:
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGCHLD):
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, GROUP_SIGNALS)
        os.environ["TMPDIR"] = tempfile.tempdir = folder
        channel = os.dup(_CHANNEL)
        os.dup2(os.open(os.devnull, os.O_RDONLY), _CHANNEL)

        from symfuse.passes.host import note_inputs_of
        from symfuse.passes.worker import serve

        note_inputs_of(compiler)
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


if __name__ == "__main__":
    main()
