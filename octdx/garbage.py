"""Python's garbage collector, in the processes that are octdx's own: the command, and its local workers."""

import atexit
import gc


def collect_rarely() -> None:
    """Collect garbage less often. Imports, wide batches and exiting would each set off needless searches."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
