"""Runs a function on many items: in this process, or in `cluster.py` on Dask workers."""

from collections.abc import Callable, Iterator, Sequence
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
        for number, result in self._as_completed(work, shared, items):
            results[number] = result
            observer.progress(len(results), len(items))
        return [results[number] for number in range(len(items))]

    def if_started(self) -> Workers:
        """Return the workers to use for work that is not worth starting processes for."""
        return self

    def _as_completed(self, work: Callable[..., Any], shared: Any, items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Yield each item's number and result, in any order."""
        return enumerate(work(shared, item) for item in items)
