"""One `concurrent.futures` executor for compile, proof and measurement jobs.

Each job runs in a process of its own, here or on a worker of a Dask cluster, so one that hangs, crashes or
eats memory is killed without harm to the others:

    with open_executor(limits=Limits(seconds=20)) as executor:
        futures = [executor.submit(prove, family) for family in families]
        proofs = [future.result() for future in futures if future.exception() is None]
"""

from symfuse.executor.base import JobExecutor
from symfuse.executor.local import LocalExecutor
from symfuse.executor.process import JobFailed, Limits

__all__ = ["JobExecutor", "JobFailed", "Limits", "open_executor"]


def open_executor(cluster: str = "", limits: Limits = Limits(), workers: int | None = None) -> JobExecutor:
    """An executor on the Dask scheduler at the address `cluster`, or else on `workers` local processes."""
    if cluster:
        from symfuse.executor.cluster import ClusterExecutor

        return ClusterExecutor(cluster, limits)
    return LocalExecutor(limits, workers)
