"""Keeps a large fit's memory bounded, on any number of cores."""

import ctypes
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

_READERS = threading.Semaphore(3)


@contextmanager
def room_to_read() -> Iterator[None]:
    """Wait for a turn to read a piece, which takes a few hundred MB. The workers may be many threads of one process."""
    with _READERS:
        yield
        release_memory()


def release_memory() -> None:
    """Return what Arrow and NumPy have freed. Each keeps its own for later, and neither can use the other's."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):  # only glibc has it
        trim(0)
