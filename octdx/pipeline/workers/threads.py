"""Works on one thread for each core. Threads start at once, and the kernels, Arrow and Polars all release the GIL."""

import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

import polars as pl
from threadpoolctl import threadpool_limits


def count_cores() -> int:
    """Count the cores that this process may use. Unlike Python, Polars allows for a container's quota."""
    return pl.thread_pool_size()


def on_threads[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item], seconds: float
) -> Generator[tuple[int, Result]]:
    """Yield each item's number and result, in any order.

    After `seconds`, the items that have not been started are left out, unless one more round would finish them.
    """
    cores, deadline = count_cores(), time.monotonic() + seconds
    with threadpool_limits(1), ThreadPoolExecutor(cores, thread_name_prefix="octdx-worker") as pool:
        pending = {pool.submit(work, item): number for number, item in enumerate(items)}
        try:
            while pending:
                for future in wait(pending, return_when=FIRST_COMPLETED).done:
                    yield pending.pop(future), future.result()
                if time.monotonic() > deadline and len(pending) > 2 * cores:
                    pending = {future: number for future, number in pending.items() if not future.cancel()}
        finally:
            pool.shutdown(cancel_futures=True)  # which waits, so that nothing is still being written after a failure
