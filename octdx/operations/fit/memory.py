"""Hands freed memory back between the stages of a large fit."""

import ctypes
import sys

import pyarrow as pa


def release_memory() -> None:
    """Return what Arrow and NumPy have freed. Each keeps its own for later, and neither can use the other's."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):  # only glibc has it
        trim(0)
