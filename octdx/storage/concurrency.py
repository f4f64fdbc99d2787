"""Makes many requests at once, because each one to an object store takes 30 ms or more."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

MAX_REQUESTS = 64  # the number of threads, and of connections to S3


def concurrently[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Call `function` on each item in a pool of threads, and return the results in the items' order.

    If a call fails, those that have not started are dropped. The first failure in the items' order is raised once
    the running calls have ended, so that nothing is still being written afterwards.
    """
    items = list(items)
    if len(items) <= 1:
        return [function(item) for item in items]
    with ThreadPoolExecutor(MAX_REQUESTS, thread_name_prefix="octdx-store") as pool:
        return list(pool.map(function, items))
