"""Starts servers, waits for them, and leaves none behind."""

import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

HOST = "127.0.0.1"
START_SECONDS = 300
STOP_SECONDS = 5


class StackError(Exception):
    pass


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen
    log: Path

    def check(self) -> None:
        if self.process.poll() is not None:
            raise self._failure(f"stopped with status {self.process.returncode}")

    def wait_until(self, is_ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"did not start in {START_SECONDS} s")
            time.sleep(0.2)

    def _failure(self, what: str) -> StackError:
        last_lines = self.log.read_text(errors="replace").splitlines()[-10:]
        return StackError("\n".join([f"{self.log.stem} {what}. {self.log} ends with:", *last_lines]))


@contextmanager
def running(command: Sequence[str], log: Path, environment: Mapping[str, str] | None = None) -> Iterator[Server]:
    """Run a service beside its log. It gets its own session, so that Ctrl-C reaches only the process that stops it."""
    with log.open("a") as output:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            cwd=log.parent,
            env=environment,
            start_new_session=True,
        )
    try:
        yield Server(process, log)
    finally:
        _stop(process)


def _stop(leader: subprocess.Popen) -> None:
    """Stop a process and its children. Some outlive SIGTERM, and a flow run has a process group of its own."""
    family = psutil.Process(leader.pid).children(recursive=True) if leader.poll() is None else []
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(leader.pid, number)
        for each in family:
            with suppress(psutil.NoSuchProcess, ProcessLookupError):
                if os.getpgid(each.pid) != leader.pid:
                    each.send_signal(number)
        with suppress(subprocess.TimeoutExpired):
            leader.wait(STOP_SECONDS)


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True
