"""Shows `octdx prune` that a cohort is being run. It is no lock: runs never wait for each other."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from octdx.pipeline.job import new_run_id
from octdx.pipeline.output import CohortOutput
from octdx.storage import STORE_ERRORS, Location

SUFFIX = ".running"
BEAT_SECONDS, SILENT_SECONDS = 60, 600


@contextmanager
def present_in(output: CohortOutput) -> Iterator[None]:
    marker, done = output.work / f"{new_run_id()}{SUFFIX}", threading.Event()

    def beat() -> None:
        marker.write(json.dumps({"host": socket.gethostname(), "pid": os.getpid(), "time": time.time()}).encode())

    def keep_beating() -> None:
        while not done.wait(BEAT_SECONDS):
            with suppress(*STORE_ERRORS):
                beat()

    beat()
    (heart := threading.Thread(target=keep_beating, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        heart.join()
        with suppress(*STORE_ERRORS):
            marker.remove()


def is_alive(marker: Location) -> bool:
    """A killed run leaves its marker behind."""
    try:
        last = json.loads(marker.read())
    except (FileNotFoundError, ValueError):
        return False
    if last["host"] == socket.gethostname() and not psutil.pid_exists(last["pid"]):
        return False
    return bool(time.time() - last["time"] < SILENT_SECONDS)
