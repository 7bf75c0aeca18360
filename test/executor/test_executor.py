"""Jobs that hang, crash or eat memory harm no other job, and none outlives its parent."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import as_completed

import psutil
import pytest

from support.cluster import dask_cluster
from symfuse.algebra import DType, apply, scalar
from symfuse.errors import Unsupported, UsageError
from symfuse.executor import JobFailed, Limits, open_executor
from symfuse.native import new_context


@pytest.fixture(scope="module")
def cluster():
    with dask_cluster(workers=1, threads=3) as (address, _):
        yield address


@pytest.fixture(params=["local", "cluster"])
def executor(request):
    address = request.getfixturevalue("cluster") if request.param == "cluster" else ""
    with open_executor(address, workers=3) as executor:
        yield executor


def test_bad_jobs_harm_no_others(executor):
    def refuse():
        raise Unsupported("no gathers", "model.mlir:1:2")

    def eat():
        meal = b"x" * (200 << 20)
        time.sleep(60)
        return meal

    hung = executor.submit_within(Limits(seconds=0.2), time.sleep, 60)
    greedy = executor.submit_within(Limits(bytes=50 << 20), eat)
    crashed = executor.submit(lambda: os.kill(os.getpid(), signal.SIGKILL))
    refused = executor.submit(refuse)
    assert list(executor.map(pow, range(40), [2] * 40)) == [number**2 for number in range(40)]
    for future, cause in (hung, "more than 0.2 s"), (greedy, "more than 50 MB"), (crashed, "crashed"):
        with pytest.raises(JobFailed, match=cause):
            future.result()
    assert isinstance(refused.exception(), Unsupported)
    assert str(refused.exception()) == "model.mlir:1:2: no gathers"


def test_a_deep_term_comes_back_as_itself(executor):
    term = scalar("x", DType.F32)
    for _ in range(1000):
        term = apply("tanh", term)
    assert executor.submit(apply, "exp", term).result() is apply("exp", term)


def test_a_timing_has_its_worker_to_itself(executor):
    def span():
        start = time.monotonic()
        time.sleep(0.05)
        return start, time.monotonic()

    alone = [False, True, False, True, True, False]
    futures = [executor.submit_within(Limits(alone=each), span) for each in alone]
    spans = [future.result() for future in futures]
    for timing in (span for span, each in zip(spans, alone) if each):
        assert all(other is timing or other[1] <= timing[0] or timing[1] <= other[0] for other in spans)


def test_a_job_may_run_jobs():
    def nested():
        with open_executor() as inner:
            return inner.submit(abs, -3).result()

    with open_executor() as executor:
        assert [future.result() for future in as_completed([executor.submit(nested)])] == [3]


def test_a_killed_job_takes_its_subprocess_along(tmp_path):
    def start():
        (tmp_path / "pid").write_text(str(subprocess.Popen(["sleep", "60"]).pid))
        time.sleep(60)

    with open_executor() as executor:
        executor.submit(start)
        wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        process = psutil.Process(int((tmp_path / "pid").read_text()))
    wait_until(lambda: has_ended(process))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_job_outlives_its_parent(number):
    script = """if True:
        import signal, time
        from symfuse.executor import open_executor
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with open_executor(workers=2) as executor:
            futures = [executor.submit(time.sleep, 60) for _ in range(4)]
            print(flush=True)
            futures[0].result()
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        jobs = psutil.Process(parent.pid).children()
        parent.send_signal(number)
        parent.wait(30)
    assert len(jobs) == 4
    wait_until(lambda: all(map(has_ended, jobs)))


def test_an_address_that_is_none_is_refused():
    with pytest.raises(UsageError, match="cannot reach the Dask scheduler"):
        open_executor("pigeon://127.0.0.1")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    for _ in range(1000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("timed out")


def _functions_in(text):
    from iree.compiler import ir

    return len(ir.Module.parse(text, new_context()).body.operations)


def test_a_job_parses_mlir_after_its_parent_has():
    text = "".join(f"func.func @f{number}() {{ return }}\n" for number in range(64))
    assert _functions_in(text) == 64
    with open_executor(limits=Limits(seconds=30)) as executor:
        assert executor.submit(_functions_in, text).result() == 64
