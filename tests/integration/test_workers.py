"""Dask workers that run short of memory."""

import os
import time
from unittest.mock import patch

import dask.config
import psutil
import pytest
from distributed import Client, get_worker

from octdx import OctdxError
from octdx.pipeline.observer import Observer
from octdx.pipeline.workers import cluster as cluster_module
from octdx.pipeline.workers.cluster import Cluster
from tests.servers import dask_cluster

pytestmark = pytest.mark.slow


def fill_memory(seconds):
    """Lowers this worker's limit until it holds 90% of it, and gives its memory monitor time to notice."""
    get_worker().memory_manager.memory_limit = psutil.Process().memory_info().rss / 0.9
    time.sleep(seconds)


def pause_one(address, item):
    if get_worker().address == address:
        fill_memory(1)
    return item


def pause_each(seconds, item):
    fill_memory(seconds)
    return item, get_worker().status.name, os.environ.get("POLARS_MAX_THREADS")


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(cluster_module, "WAIT_SECONDS", 2)
    monkeypatch.setattr(cluster_module, "CHECK_SECONDS", 0.5)
    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS", raising=False)
    with dask.config.set({"distributed.scheduler.work-stealing": False}):  # which frees only some of the stuck tasks
        yield


def test_the_tasks_of_a_paused_worker_go_to_another(monkeypatch):
    with dask_cluster(workers=2) as given, Client(given, set_as_default=False) as client, Cluster() as cluster:
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", given.scheduler_address)
        short = min(client.nthreads())
        assert cluster.map(pause_one, short, range(8), Observer()) == list(range(8))
        assert client.run(lambda dask_worker: dask_worker.status.name)[short] == "paused"


def test_a_run_fails_when_every_worker_stays_paused_but_not_while_one_still_works(monkeypatch):
    with dask_cluster(workers=1) as given, Cluster() as cluster:
        monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", given.scheduler_address)
        assert cluster.map(pause_each, 5, ["a"], Observer())[0][:2] == ("a", "paused")
        for _ in range(2):
            with pytest.raises(OctdxError, match="Every Dask worker has been paused"):
                cluster.map(pause_each, 0, ["b"], Observer())


def test_the_workers_that_octdx_starts_never_pause(monkeypatch):
    monkeypatch.setattr(cluster_module, "count_cores", lambda: 1)
    monkeypatch.setattr(cluster_module, "on_threads", lambda *_: (each for each in ()))  # which leaves all the work
    with patch.dict(os.environ), Cluster() as cluster:  # since Dask sets the workers' variables in this process too
        assert cluster.map(pause_each, 1.5, "ab", Observer()) == [("a", "running", "1"), ("b", "running", "1")]
