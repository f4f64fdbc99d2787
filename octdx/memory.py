"""How memory is managed in the processes that are octdx's own: the command, and its local workers."""

import atexit
import gc
import os

# Each library reads these when it is imported.
_ALLOCATORS = {
    # By default, freed memory is handed back so eagerly that Arrow and Polars spend their time faulting pages in.
    "MIMALLOC_PURGE_DELAY": "5000",
    "_RJEM_MALLOC_CONF": "dirty_decay_ms:5000",
}


def tune_memory() -> None:
    """Collect garbage and hand back memory less often. Imports, wide batches and exiting would waste time on it."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for name, value in _ALLOCATORS.items():
        os.environ.setdefault(name, value)
