"""Keeps a large fit's memory bounded, on any number of cores."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from octdx.memory import release_memory

_READERS = threading.Semaphore(3)


@contextmanager
def room_to_read() -> Iterator[None]:
    """Wait for a turn to read a piece, which takes a few hundred MB. The workers may be many threads of one process."""
    with _READERS:
        yield
        release_memory()
