"""Without a cluster, work runs on threads, and moves to Dask processes when it proves long."""

import os
import threading
import time
from unittest.mock import patch

import pytest

from octdx import OctdxError
from octdx.pipeline.observer import Observer
from octdx.pipeline.run import Options
from octdx.pipeline.workers import cluster as cluster_module
from octdx.pipeline.workers import threads
from octdx.pipeline.workers.cluster import Cluster
from tests.running import assert_same_results, score, write


@pytest.fixture
def two_threads(monkeypatch):
    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS")
    monkeypatch.setattr(threads, "count_cores", lambda: 2)


def process_of(seconds, item):
    time.sleep(seconds)
    return item, os.getpid()


def test_short_work_stays_in_this_process_and_runs_at_once(two_threads):
    def meet(barrier, item):
        barrier.wait(30)
        return item, os.getpid()

    with Cluster() as cluster:
        assert cluster.map(meet, threading.Barrier(2), range(6), Observer()) == [(n, os.getpid()) for n in range(6)]


def test_a_failure_drops_the_waiting_items_and_waits_for_the_running_ones(two_threads):
    started, ended, both = [], [], threading.Barrier(2)

    def work(_, item):
        started.append(item)
        if item < 2:
            both.wait(30)
        if item == 0:
            raise OctdxError("The first failed.")
        time.sleep(0.3)
        ended.append(item)

    with Cluster() as cluster, pytest.raises(OctdxError, match="The first failed"):
        cluster.map(work, None, range(100), Observer())
    assert len(started) < 100 and sorted(ended) == sorted(started)[1:]


@pytest.mark.slow
def test_long_work_moves_to_processes_and_stays_there(two_threads, monkeypatch):
    monkeypatch.setattr(cluster_module, "THREAD_SECONDS", 0)
    with patch.dict(os.environ), Cluster() as cluster:  # since Dask sets the workers' variables in this process too
        items, processes = zip(*cluster.map(process_of, 0.2, range(20), Observer()), strict=True)
        assert items == tuple(range(20))
        assert processes[0] == os.getpid() != processes[-1]
        assert cluster.map(process_of, 0, "a", Observer())[0][1] != os.getpid()


def test_threads_give_the_results_of_dask_workers(scans, model, tmp_path, request):
    for number in range(10):
        write(scans[number::10], tmp_path / f"exports/{number}.{'csv' if number % 2 else 'parquet'}")
    options = Options(piece_bytes=100, partition_rows=30)
    score(tmp_path / "exports", model, tmp_path / "dask", options=options)
    request.getfixturevalue("two_threads")
    score(tmp_path / "exports", model, tmp_path / "threads", options=options)
    tables = ("glaucoma", "rejects", "referrals", "strata", "performance", "drift")
    assert_same_results(tmp_path / "threads", tmp_path / "dask", tables)
