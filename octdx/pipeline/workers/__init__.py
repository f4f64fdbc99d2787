"""Runs a function on many items: in this process, or in `cluster.py` on all cores or on a Dask cluster."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

from octdx.pipeline.observer import Observer


class Workers:
    """Does the work in this process, for when it must not depend on a cluster."""

    def map[Shared, Item, Result](
        self, work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], observer: Observer
    ) -> list[Result]:
        """Return `work(shared, item)` for each item, in order, and report the progress."""
        results: dict[int, Result] = {}
        observer.progress(0, len(items))
        with closing(self._as_completed(work, shared, items)) as completed:
            for number, result in completed:
                results[number] = result
                observer.progress(len(results), len(items))
        return [results[number] for number in range(len(items))]

    def _as_completed(self, work: Callable[..., Any], shared: Any, items: Sequence[Any]) -> Generator[tuple[int, Any]]:
        """Yield each item's number and result, in any order."""
        return ((number, work(shared, item)) for number, item in enumerate(items))
