"""Work that is done item by item, here or on other machines."""

import pickle
from collections.abc import Callable, Iterator, Sequence
from io import BytesIO
from typing import Any, TypeVar

from octdx.errors import ConfigurationError, OctdxError
from octdx.pipeline.failures import failing_safely
from octdx.pipeline.observer import Observer
from octdx.pipeline.workers.version import code_version
from octdx.storage.patience import waiting_once

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")


class Workers:
    """This process alone, for work that must not depend on a cluster."""

    def map(
        self, work: Callable[[Shared, Item], Result], shared: Shared, items: Sequence[Item], observer: Observer
    ) -> list[Result]:
        """`work(shared, item)` for each item, in order."""
        results: dict[int, Result] = {}
        observer.progress(0, len(items))
        for number, result in self._as_completed(work, shared, items):
            results[number] = result
            observer.progress(len(results), len(items))
        return [results[number] for number in range(len(items))]

    def if_started(self) -> "Workers":
        """For work that is not worth starting processes for."""
        return self

    def _as_completed(self, work: Callable[..., Any], shared: Any, items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        return enumerate(work(shared, item) for item in items)


def on_the_same_version() -> Callable[..., Any]:
    """Opens a parcel only on a worker with this octdx, even one that joins late. Any other answers with its own."""
    wanted = code_version()

    # Being local, this is sent whole, so it runs whatever the worker has installed.
    def run(item: BytesIO | None = None, common: BytesIO | None = None) -> BytesIO | str | None:
        try:
            from octdx.pipeline.workers.version import code_version
        except ImportError:
            return "an older octdx, or none"
        if code_version() != wanted:
            return f"octdx {code_version()}"
        return item and common and pickle.loads(common.getvalue())(item.getvalue())

    return run


def check_version(answer: object) -> None:
    if isinstance(answer, str):
        raise ConfigurationError(
            f"A Dask worker has {answer}, and this is octdx {code_version()}. "
            "Install the same on every worker, and restart them."
        )


def guarded(work: Callable[[Any, Any], Any], shared: Any, item: bytes) -> BytesIO:
    """A failure comes back as a value: a worker would log a raised one, with all that caused it."""
    try:
        with failing_safely(), waiting_once():
            result = work(shared, pickle.loads(item))
    except OctdxError as error:
        result = type(error)(str(error), error.file)
    return BytesIO(pickle.dumps(result))
