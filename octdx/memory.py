"""Says when freed memory is kept for reuse, and when it is handed back."""

import atexit
import ctypes
import gc
import os
import sys

lazy import pyarrow as pa

# Each library reads these when it is imported.
_ALLOCATORS = {
    # By default, freed memory is handed back so eagerly that Arrow and Polars spend their time faulting pages in.
    "MIMALLOC_PURGE_DELAY": "5000",
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:5000",
}


def tune_memory() -> None:
    """Collect garbage and hand back memory less often. This is only for the command and its local workers."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for name, value in _ALLOCATORS.items():
        os.environ.setdefault(name, value)


def release_memory() -> None:
    """Return what Arrow and NumPy have freed. Each keeps its own for later, and neither can use the other's."""
    pa.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):  # only glibc has it
        trim(0)
