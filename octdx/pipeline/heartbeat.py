"""Shows `octdx prune` that a cohort is being run. It is no lock: runs never wait for each other."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from octdx.errors import OctdxError
from octdx.pipeline.output import CohortOutput, new_run_id
from octdx.storage import STORE_ERRORS, Location

SUFFIX = ".running"
BEAT_SECONDS, SILENT_SECONDS = 60, 600


@contextmanager
def heartbeat(output: CohortOutput) -> Iterator[None]:
    """Keep a marker in `work/` fresh during the block. If the store fails, the run's own requests report that."""
    marker, done = output.work / f"{new_run_id()}{SUFFIX}", threading.Event()

    def beat() -> None:
        while True:
            with suppress(OctdxError, *STORE_ERRORS):
                own = {"host": socket.gethostname(), "pid": os.getpid(), "time": time.time()}
                marker.write(json.dumps(own).encode(), durable=False)
            if done.wait(BEAT_SECONDS):
                return

    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        with suppress(OctdxError, *STORE_ERRORS):
            marker.remove()


def is_alive(marker: Location) -> bool:
    """Tell whether a marker's run is still going. A killed run leaves its marker behind."""
    try:
        last = json.loads(marker.read())
    except FileNotFoundError, ValueError:
        return False
    if last["host"] == socket.gethostname() and not psutil.pid_exists(last["pid"]):
        return False
    return bool(time.time() - last["time"] < SILENT_SECONDS)
