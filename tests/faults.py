"""Things that go wrong, and a reader who watches the tables meanwhile."""

import http.client
import multiprocessing
import os
import resource
import signal
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pyarrow as pa
import pyarrow.parquet as pq

from octdx.pipeline.observer import Observer
from octdx.pipeline.run import Options
from octdx.storage import Location
from tests.running import score
from tests.servers import HOST

TABLES = ("glaucoma", "rejects", "referrals", "strata", "performance", "drift", "runs")


class FlakyStore:
    """A proxy in front of the S3 server. It answers 503 while `refuses()` says so, and can stop and start."""

    def __init__(self, upstream):
        self.upstream, self.port, self.refuses, self.refused = upstream.removeprefix("http://"), 0, lambda: False, 0
        self.requests, self.latency = 0, 0
        self.start()
        self.url = f"http://{HOST}:{self.port}"

    def start(self):
        self._server = ThreadingHTTPServer((HOST, self.port), _Relay)
        self._server.store, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def relay(self):
        store, body = self.server.store, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        store.requests += 1
        time.sleep(store.latency)
        if store.refuses():
            store.refused += 1
            status, body = 503, b"<Error><Code>ServiceUnavailable</Code></Error>"
            headers = [("Content-Length", len(body))]
        else:
            upstream = http.client.HTTPConnection(store.upstream)
            upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            answer = upstream.getresponse()
            status, headers, body = answer.status, answer.getheaders(), answer.read()
            upstream.close()
        self.send_response_only(status)
        for header in (*headers, ("Connection", "close")):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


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
    """A process that scores one cohort. Its exit code is 0, an OctdxError's status, or minus a signal."""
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

    def moment(*_):
        if next(moments) == die_at:
            os.kill(os.getpid(), signal.SIGKILL)

    class Faulty(Observer):
        progress = staticmethod(lambda done, total: done == 1 and moment())

        def step(self, name, work):
            moment()
            if meet and name == "publish":
                meet.wait(120)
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
        score(*arguments, options=Options(Faulty(), piece_bytes=100))
    except Exception as error:
        os._exit(error.exit_status)
