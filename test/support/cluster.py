"""A Dask cluster on 127.0.0.1, whose workers are this test's own processes."""

import contextlib
import subprocess
import sys
import tempfile

from distributed import Client, LocalCluster


@contextlib.contextmanager
def dask_cluster(workers, threads):
    """Yields the scheduler's address and the workers' processes."""
    settings = {
        "host": "127.0.0.1",
        "scheduler_port": 0,
        "dashboard_address": "127.0.0.1:0",
        "protocol": "tcp",
    }
    with (
        LocalCluster(n_workers=0, **settings) as cluster,
        tempfile.TemporaryDirectory() as scratch,
        contextlib.ExitStack() as stack,
    ):
        command = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address]
        command += ["--host=127.0.0.1", "--dashboard-address=127.0.0.1:0", "--no-dashboard", "--no-nanny"]
        command += [f"--nthreads={threads}", f"--local-directory={scratch}"]
        processes = [stack.enter_context(subprocess.Popen(command)) for _ in range(workers)]
        for process in processes:
            stack.callback(process.kill)
        with Client(cluster, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield cluster.scheduler_address, processes
