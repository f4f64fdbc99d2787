"""After any fault the tables are an undisturbed run's, and a reader meanwhile sees only whole ones."""

import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import dask.config
import pytest
import s3fs
from distributed import Client

from octdx import ConfigurationError, OctdxError
from octdx.errors import StoreError
from octdx.operations.prune import plan_pruning, prune
from octdx.pipeline.observer import Observer
from octdx.pipeline.run import Options
from octdx.pipeline.workers import cluster as cluster_module
from octdx.programme import Programme
from octdx.storage import outages
from tests.faults import TABLES, barrier, exit_code, limit_file_size, polled, start_driver
from tests.proxy import FlakyStore
from tests.running import OCTDX, Before, assert_same_results, files_in, published, run_all, score, write
from tests.servers import HOST, dask_cluster, free_port

slow = pytest.mark.slow


class Nights:
    """An output with one night in it, and new input for a second."""

    def __init__(self, root, output, model, scans, s3):
        self.arguments, self.output, self.s3 = (root / "exports", model, output), output, s3
        scans.loc[::50, "quality"] = 3
        write(scans[:80], root / "exports/a.csv")
        self.run()
        for number in range(4):
            write(scans[80 + 30 * number :][:30], root / f"exports/b{number}.csv")
        self.expected = root / "undisturbed"
        score(root / "exports", model, self.expected)

    def run(self, observer=None, **options):
        return score(*self.arguments, options=Options(observer or Observer(), piece_bytes=100, **options))

    def programme(self, *names):
        cohorts = {name: {"input": str(self.arguments[0]), "model": str(self.arguments[1])} for name in names}
        return Programme.parse({"output": str(self.output), "cohorts": cohorts}, "the test")

    def polled(self):
        on_s3 = str(self.output).startswith("s3://")
        return polled(self.output, lambda url: self.s3.cat_file(url, start=0) if on_s3 else Path(url).read_bytes())

    def assert_finished(self):
        assert_same_results(self.output, self.expected)
        assert len({published(self.output, table).run_id.iloc[-1] for table in (*TABLES, "status")}) == 1
        assert published(self.output, "runs").run_id.is_unique


@pytest.fixture
def nights(tmp_path, output, model, scans, s3):
    return Nights(tmp_path, output, model, scans, s3)


@pytest.fixture(scope="module")
def _behind_a_proxy(s3):
    s3.ls("")  # so that it keeps its direct connection
    store = FlakyStore(os.environ["AWS_ENDPOINT_URL"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", store.url)
        cluster = dask_cluster(workers=2)
    with cluster:
        yield store, cluster
    store.stop()


@pytest.fixture
def store(_behind_a_proxy, workers, monkeypatch):
    store, cluster = _behind_a_proxy
    store.refuses, store.refused = lambda: False, 0
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", cluster.scheduler_address)
    s3fs.S3FileSystem.clear_instance_cache()
    yield store
    s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def nights_on_s3(store, tmp_path, bucket, model, scans, s3):
    return Nights(tmp_path, f"{bucket}/output", model, scans, s3)


@slow
def test_the_driver_is_killed_at_any_moment(nights, output, tmp_path):
    shutil.copytree(output, first_night := tmp_path / "first night")
    between_tables = 0
    for moment in itertools.count():
        nights.output = shutil.copytree(first_night, tmp_path / f"killed at {moment}")
        nights.arguments = (*nights.arguments[:2], nights.output)
        with nights.polled():
            if (code := exit_code(start_driver(nights.arguments, die_at=moment))) == 0:
                break
            assert code == -signal.SIGKILL
            between_tables += len({published(nights.output, table).run_id.iloc[-1] for table in TABLES}) > 1
            nights.run()
        nights.assert_finished()
        assert len(published(nights.output, "runs")) == 2
        programme = nights.programme("study")
        assert prune(programme, plan_pruning(programme)).left == {}
        assert not [file for file in files_in(nights.output) if file.endswith((".tmp", ".running")) or "s-0" in file]
    assert between_tables >= len(TABLES) - 1  # other tables are copied among these


class Killing(Observer):
    def __init__(self, step, kill):
        self.wanted, self.kill, self.killed = step, kill, False

    def step(self, name, work):
        self.name = name
        return work()

    def progress(self, done, total):
        if self.name == self.wanted and done == 1 and not self.killed:
            self.killed = True
            self.kill()


@slow
def test_workers_are_killed_with_tasks_in_hand(nights_on_s3, _behind_a_proxy):
    with Client(_behind_a_proxy[1], set_as_default=False) as client:
        before = set(client.run(os.getpid).values())
        with nights_on_s3.polled():
            nights_on_s3.run(Killing("score", lambda: [os.kill(pid, signal.SIGKILL) for pid in before]))
        client.wait_for_workers(2, timeout=120)
        assert not before & set(client.run(os.getpid).values())
    nights_on_s3.assert_finished()


@slow
def test_the_store_answers_a_fifth_of_the_requests_with_503(nights_on_s3, store):
    dice = random.Random(0)
    store.refuses = lambda: dice.random() < 0.2
    with nights_on_s3.polled():
        nights_on_s3.run(partition_rows=50)
    store.refuses = lambda: False
    assert store.refused > 10
    nights_on_s3.assert_finished()


@slow
@pytest.mark.parametrize("step", ["score", "publish"])
def test_the_store_restarts(step, nights_on_s3, store):
    def restart():
        store.stop()
        threading.Timer(4, store.start).start()

    with nights_on_s3.polled():
        nights_on_s3.run(Before(step, restart))
    nights_on_s3.assert_finished()


@slow
def test_a_store_that_stays_down_is_waited_for_once_and_the_next_run_finishes(nights_on_s3, store, monkeypatch):
    monkeypatch.setattr(outages, "RETRY_SECONDS", 3)
    refused = []
    observer = Before("publish", lambda: setattr(store, "refuses", lambda: True))
    with nights_on_s3.polled():
        for _, outcome in run_all(nights_on_s3.programme("study", "other"), None, Options(observer)):
            assert isinstance(outcome, StoreError) and "503" in str(outcome)
            refused.append(store.refused)
        store.refuses = lambda: False
        nights_on_s3.run()
    assert refused[0] == refused[1] > 1
    nights_on_s3.assert_finished()


@slow
@pytest.mark.parametrize("where", ["nights", "nights_on_s3"])
def test_two_runs_at_once(where, request):
    nights, meet = request.getfixturevalue(where), barrier(2)
    with nights.polled():
        drivers = [start_driver(nights.arguments, meet=meet) for _ in range(2)]
        assert list(map(exit_code, drivers)) == [0, 0]
    nights.assert_finished()
    history = published(nights.output, "runs").run_id
    assert history.is_monotonic_increasing
    assert history.iloc[-1] == max(files_in(f"{nights.output}/runs/study")).split("/")[0]


@slow
def test_the_drivers_disk_fills(nights):
    with nights.polled():
        assert exit_code(start_driver(nights.arguments, file_size=12_000)) == 1  # too little to copy the results
        assert "free space" in published(nights.output, "status").detail.item()
        nights.run()
    nights.assert_finished()


def test_the_workers_disk_fills(nights, shared_cluster):
    with nights.polled(), Client(shared_cluster, set_as_default=False) as client:
        client.run(limit_file_size, 12_000)
        try:
            with pytest.raises(OctdxError, match="free space") as failure:
                nights.run()
        finally:
            client.run(limit_file_size, None)
        nights.run()
    assert not isinstance(failure.value, StoreError)
    nights.assert_finished()


def pose_as(version):
    import octdx.pipeline.workers.version as module

    module.own = getattr(module, "own", module.code_version)
    module.code_version = (lambda: version) if version else module.own


@pytest.mark.parametrize("step", ["plan", "assemble"], ids=["from the start", "joining late"])
def test_a_worker_with_another_version_is_refused(step, nights, shared_cluster):
    with Client(shared_cluster, set_as_default=False) as client:
        try:
            with pytest.raises(ConfigurationError, match=r"A Dask worker has octdx 0\.0\.1, and this is"):
                nights.run(Before(step, lambda: client.run(pose_as, "0.0.1")))
        finally:
            client.run(pose_as, None)
    assert len(published(nights.output, "runs")) == 1


@slow
@pytest.mark.parametrize("lost", ["workers", "scheduler"])
def test_a_cluster_that_is_lost_in_mid_run_fails_every_cohort(lost, nights, monkeypatch):
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "5s"})
    with dask_cluster(workers=1) as cluster, monkeypatch.context() as patch, impatient:
        patch.setenv("DASK_SCHEDULER_ADDRESS", cluster.scheduler_address)

        def lose():
            patch.setattr(cluster_module, "WAIT_SECONDS", 2)
            cluster.sync((cluster.workers[0] if lost == "workers" else cluster.scheduler).close)

        outcomes = dict(run_all(nights.programme("study", "other"), None, Options(Before("assemble", lose))))
    assert ["No Dask scheduler with a worker" in str(each) for each in outcomes.values()] == [True, True]
    nights.run()
    nights.assert_finished()


@slow
def test_what_does_not_answer_fails_a_whole_programme_within_two_minutes(scans, model, tmp_path):
    write(scans, tmp_path / "scans.csv")
    cohorts = "".join(f'[cohorts.c{number}]\ninput = "scans.csv"\nmodel = "{model}"\n' for number in range(5))
    with ExitStack() as stack:
        silent = stack.enter_context(socket.create_server((HOST, 0)))  # accepts, and never answers
        empty = stack.enter_context(dask_cluster(workers=0))
        cases = [
            ("s3://results", "AWS_ENDPOINT_URL", f"http://{HOST}:{free_port()}", "the store cannot be reached"),
            ("s3://results", "AWS_ENDPOINT_URL", f"http://{HOST}:{silent.getsockname()[1]}", "cannot be reached"),
            ("no scheduler", "DASK_SCHEDULER_ADDRESS", f"{HOST}:{free_port()}", "No Dask scheduler"),
            ("no workers", "DASK_SCHEDULER_ADDRESS", empty.scheduler_address, "No Dask scheduler with a worker"),
        ]
        processes = []
        for number, (output, name, value, _) in enumerate(cases):
            (file := tmp_path / f"{number}.toml").write_text(f'output = "{output}"\n{cohorts}')
            environment = os.environ | {name: value}
            processes.append(subprocess.Popen([OCTDX, "run", file], env=environment, stderr=subprocess.PIPE, text=True))
            stack.callback(processes[-1].kill)
        (limit := threading.Timer(120, lambda: [process.kill() for process in processes])).start()
        stack.callback(limit.cancel)
        for process, (*_, message) in zip(processes, cases, strict=True):
            errors = process.communicate()[1]
            assert (process.returncode, errors.count(message)) == (1, 5), errors
            assert "Traceback" not in errors


@slow
def test_status_shows_a_command_that_was_terminated(nights, output):
    exports, model, _ = nights.arguments
    with dask_cluster(workers=0) as idle:  # at which the run waits
        arguments = [OCTDX, "score", exports, "--model", model, "--output", output, "--cohort", "study"]
        environment = os.environ | {"DASK_SCHEDULER_ADDRESS": idle.scheduler_address, "OCTDX_LOG": "1"}
        with subprocess.Popen(arguments, env=environment, stderr=subprocess.PIPE, text=True) as process:
            assert "Step plan took" in process.stderr.readline()
            process.terminate()
            process.communicate(timeout=60)
    status = published(output, "status").iloc[0]
    assert (process.returncode, status.outcome) == (128 + signal.SIGTERM, "failed") and "cancelled" in status.detail
