"""Keeps a fit the same on any number of cores. On one thread, sums keep their order."""

import importlib
import os
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

_MOST_THREADS = 2  # each holds a copy of its training data, and may start as many more
_WORTH_THREADS = 5000  # rows; with fewer, most of the time is Python's, which threads cannot share


def one_thread() -> threadpool_limits:
    """Hold the numerical libraries to one thread within a block."""
    importlib.import_module("sklearn")  # the limit reaches only what is loaded, and this loads SciPy's BLAS and OpenMP
    return threadpool_limits(1)


def side_by_side[Item, Result](fit: Callable[[Item], Result], items: Iterable[Item], rows: int) -> list[Result]:
    """Make separate fits on some `rows` at once, within `one_thread`. No result depends on the number of cores."""
    if rows < _WORTH_THREADS:
        return list(map(fit, items))
    threads = min(os.process_cpu_count() or 1, _MOST_THREADS)
    # OpenMP's limit is each thread's own. And threads that set scikit-learn's warning filters can leave them set.
    with warnings.catch_warnings(), ThreadPoolExecutor(threads, "octdx-fit", threadpool_limits, (1, "openmp")) as pool:
        return list(pool.map(fit, items))
