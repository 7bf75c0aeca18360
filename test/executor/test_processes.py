"""No program that we start, nor any that it starts, outlives us."""

import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from symfuse import processes

PARENT = """
import sys
from symfuse.processes import Child
Child(["sh", "-c", "setsid sleep 100 & echo $$ $!; wait"], leftovers=sys.argv[1:]).wait()
"""


def soon(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGHUP, signal.SIGTERM, signal.SIGUSR1])
def test_descendants_and_scratch_files_go_with_the_parent(number, tmp_path):
    (tmp_path / "folder").mkdir()
    for name in ("folder/inner", "scratch", "kept"):
        (tmp_path / name).touch()
    command = [sys.executable, "-c", PARENT, "folder", "scratch"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=tmp_path) as parent:
        started = list(map(int, parent.stdout.readline().split()))
        parent.send_signal(number)
    assert len(started) == 2 and soon(lambda: not any(map(psutil.pid_exists, started)))
    assert soon(lambda: [path.name for path in tmp_path.iterdir()] == ["kept"])


@pytest.mark.parametrize(("script", "status"), [("exit 3", 3), ("kill -SEGV $$", -11), ("kill -KILL $$", -9)])
def test_a_command_ends_as_it_would_alone(script, status):
    finished = processes.run(["sh", "-c", f"cat; echo no >&2; {script}"], input=b"yes")
    assert (finished.returncode, finished.stdout, finished.stderr) == (status, b"yes", b"no\n")


def test_a_time_limit_ends_the_descendants():
    with pytest.raises(subprocess.TimeoutExpired) as late:
        processes.run(["sh", "-c", "sleep 100 & echo $!; wait"], timeout=2)
    assert not psutil.pid_exists(int(late.value.stdout))


def test_a_child_survives_the_thread_that_started_it():
    children = []

    def start():
        children.append(processes.Child(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        children[0].stdin.write(b"first\n")
        children[0].stdin.flush()
        children[0].stdout.readline()

    thread = threading.Thread(target=start)
    thread.start()
    thread.join()
    time.sleep(0.1)
    assert children[0].communicate(b"second")[0] == b"second"


def test_a_missing_program_is_named():
    finished = processes.run(["./no-such-program"])
    assert finished.returncode == 127 and b"cannot run ./no-such-program" in finished.stderr
