"""Real servers for the tests, each a process of its own on a loopback port."""

import socket
import sys
from contextlib import contextmanager
from functools import partial

from distributed import LocalCluster

from deploy.stack.processes import HOST, listens, running


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


@contextmanager
def serving(module, *arguments, log, environment=None):
    """Runs `python -m module arguments --host ... --port ...`, and gives its URL once it listens."""
    port = free_port()
    command = [sys.executable, "-m", module, *arguments, "--host", HOST, "--port", str(port)]
    with running(command, log, environment) as server:
        server.wait_until(partial(listens, port))
        yield f"http://{HOST}:{port}"


def dask_cluster(workers):
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=True,
        host=HOST,
        dashboard_address=f"{HOST}:0",
        scheduler_kwargs={"dashboard": False},
    )
