"""Things that go wrong, and a reader who watches the tables meanwhile."""

import multiprocessing
import os
import resource
import signal
import threading
from contextlib import contextmanager, suppress

import pyarrow as pa
import pyarrow.parquet as pq

from octdx.pipeline.observer import Observer
from octdx.pipeline.outcome import exit_status_of
from octdx.pipeline.run import Options, run_programme
from octdx.programme import Programme
from octdx.storage import Location
from tests.running import score

TABLES = ("glaucoma", "rejects", "referrals", "strata", "performance", "drift", "runs")


@contextmanager
def polled(output, fetch):
    """Fetches each table in one request, again and again. Each must be all of some run's table, and never be absent."""
    seen, failures, done = set(), [], threading.Event()

    def poll():
        try:
            while not done.wait(0.02):
                seen.update((name, fetch(f"{output}/tables/{name}/study.parquet")) for name in TABLES)
        except Exception as error:
            failures.append(error)

    (reader := threading.Thread(target=poll)).start()
    try:
        yield
    finally:
        done.set()
        reader.join()
    assert seen and not failures
    for name, data in seen:
        run_id = pq.read_table(pa.BufferReader(data))["run_id"][-1]
        assert data == fetch(f"{output}/runs/study/{run_id}/{name}.parquet")


def start_driver(arguments, **faults):
    """A process that scores a cohort or a programme. It exits with 0, an OctdxError's status, or minus a signal."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.faults", "s3fs"])  # so that only the first pays for the imports
    (process := context.Process(target=_drive, args=(arguments, dict(os.environ)), kwargs=faults)).start()
    return process


def exit_code(process):
    process.join(180)
    with suppress(ProcessLookupError):
        process.kill()
    return process.exitcode


def barrier(parties):
    return multiprocessing.get_context("forkserver").Barrier(parties)


def limit_file_size(size):
    """Writes past it fail, as they do on a full disk."""
    hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (size or hard, hard))


def _drive(arguments, environment, die_at=None, meet=None, file_size=None):
    """`die_at` counts the moments: each step's start, each task's end, and each write just before it shows."""
    os.environ.clear()
    os.environ.update(environment)
    moments = iter(range(10**6))
    meetings = [meet] if meet else []  # only one, since a run that loses the commit publishes again, alone

    def moment(*_):
        if next(moments) == die_at:
            os.kill(os.getpid(), signal.SIGKILL)

    class Faulty(Observer):
        progress = staticmethod(lambda done, total: done == 1 and moment())

        def step(self, name, work):
            moment()
            if meetings and name == "publish":
                meetings.pop().wait(120)
            return work()

    replacing = Location.replacing

    @contextmanager
    def dying_with_a_draft(*given, **named):
        with replacing(*given, **named) as draft:
            yield draft
            moment()

    Location.replacing = dying_with_a_draft
    limit_file_size(file_size)
    try:
        if isinstance(arguments, Programme):
            os._exit(exit_status_of(run_programme(arguments, None, Options(Faulty(), accept_loss=True))))
        score(*arguments, options=Options(Faulty(), piece_bytes=100))
    except Exception as error:
        os._exit(error.exit_status)
