"""A run on a GPU. The steps come in order of worth, since the time may run out."""

import os
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from .. import calls
from ..isolation import JobFailed, Worker
from ..manifest import BundleError, Case, Contender
from ..session import Session
from . import ceilings, jobs
from .driver import environment_for_iree

# Each holds a CUDA context and a set of inputs.
_MOST_PROCESSES = 12
# Far more than loading and running a module takes, and short enough that a hung kernel leaves time.
_JOB_SECONDS = 120


def run(session: Session) -> None:
    session.job_seconds = _JOB_SECONDS
    with tempfile.TemporaryDirectory(prefix="symfuse-") as scratch:
        environment = environment_for_iree(Path(scratch))
        environment |= {**calls.thread_environment(1), "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        _measure_ceilings(session, environment)
        _check_values(session, environment)
        with Worker(environment) as worker:
            _time_graphs(session, worker)
        with Worker(environment) as worker:
            _time_whole_calls(session, worker)


def _measure_ceilings(session: Session, environment: Mapping[str, str]) -> None:
    session.progress("measuring the device")
    with Worker(environment) as worker:
        machine = session.run(worker, ceilings.measure, session.seconds)
        target, actual = session.results.data["target"], "sm_{}{}".format(*machine["capability"])
        if int(actual[3:]) < int(target[3:]):
            raise BundleError(f"the bundle is for {target}, and {machine['name']} is {actual}")
        session.results.update(machine=machine)
        if not any(each.is_peer for case in session.cases for each in case.contenders):
            return
        try:
            rates = session.run(worker, ceilings.measure_cublas, session.seconds)
        except JobFailed as failure:
            rates, machine["cublas_failure"] = {}, str(failure)
    session.use_peers = bool(rates)
    flops = {dtype: max(rate, rates.get(dtype, 0)) for dtype, rate in machine["flops"].items()}
    session.results.update(machine=machine | {"flops": flops, "cublas_flops": rates})


def _check_values(session: Session, environment: Mapping[str, str]) -> None:
    """Each module runs through IREE in a process of its own: a fault ruins a whole CUDA context.

    torch.compile runs here too, so that its compiles go side by side and fill its cache for the timing.
    """

    def check(job: Callable[..., float | None], case: Case, contender: Contender) -> None:
        with Worker(environment) as worker:
            session.check(worker, job, case, contender)

    pairs = [(case, each) for case in session.cases for each in session.runnable(case)]
    modules = [(calls.check, *pair) for pair in pairs if not pair[1].is_peer]
    compiled = {
        (each.file, each.entry, each.problem): (jobs.check_peer, case, each)
        for case, each in pairs
        if each.name == "torch.compile"
    }
    session.progress(f"checking the values of {len(modules)} modules")
    pool = ThreadPoolExecutor(min(_MOST_PROCESSES, len(os.sched_getaffinity(0))))
    try:
        for future in [pool.submit(check, *each) for each in (*modules, *compiled.values())]:
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _time_graphs(session: Session, worker: Worker) -> None:
    results = session.results
    for case in session.cases:
        session.progress(f"timing {case.name}")
        alive = [each for each in session.runnable(case) if "failure" not in results.entry(case, each)]
        contenders = [each for each in alive if each.plan or each.is_peer]
        for contender, found in session.measure(worker, jobs.time_graphs, case, contenders):
            results.record_error(case, contender, found.pop("error"))
            results.record(case, contender, **found)


def _time_whole_calls(session: Session, worker: Worker) -> None:
    """What a caller of IREE waits for: allocation, submission and the fence, as well as the kernels."""
    for case in session.cases:
        session.progress(f"timing whole calls of {case.name}")
        contenders = [
            each for each in session.results.survivors(case) if each.role in ("ours", "stock", "other")
        ]
        for contender, timing in session.measure(worker, calls.time_calls, case, contenders):
            session.results.record(case, contender, call_seconds=timing.seconds)
