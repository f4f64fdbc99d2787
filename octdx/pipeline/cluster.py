"""The Dask cluster: one worker process for each core, unless DASK_SCHEDULER_ADDRESS names another."""

import gc
import logging
import os
import uuid
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import cached_property
from typing import Any, TypeVar

import dask.config
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker, LocalCluster, as_completed

from octdx.errors import OctdxError
from octdx.pipeline.failures import failing_safely
from octdx.pipeline.observer import Observer

Shared = TypeVar("Shared")
Item = TypeVar("Item")
Result = TypeVar("Result")

WAIT_SECONDS = 60
_LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,  # for the dashboard, which is off
    # By default, freed memory is handed back so eagerly that NumPy and Arrow spend their time faulting pages in.
    "distributed.nanny.pre-spawn-environ.MIMALLOC_PURGE_DELAY": 5000,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 1 << 25,
}


class Cluster(ExitStack):
    """Connects on first use, so that a mistake in the configuration is reported without waiting for it."""

    @cached_property
    def _client(self) -> Client:
        if address := os.environ.get("DASK_SCHEDULER_ADDRESS"):
            try:
                client = self.enter_context(Client(address, set_as_default=False))
                client.wait_for_workers(1, timeout=WAIT_SECONDS)
            except (OSError, ValueError):
                raise OctdxError(
                    f"No Dask scheduler with a worker answers at {address}. Start them, or unset "
                    "DASK_SCHEDULER_ADDRESS to run on this machine."
                ) from None
            return client
        self.enter_context(dask.config.set(_LOCAL_SETTINGS))
        # `silence_logs` quiets only Dask's own handlers, and Prefect's would print every connection.
        log = logging.getLogger("distributed")
        self.callback(log.setLevel, log.level)
        log.setLevel(logging.CRITICAL)
        local = LocalCluster(
            n_workers=CPU_COUNT,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        client = self.enter_context(Client(self.enter_context(local), set_as_default=False))
        client.run(gc.set_threshold, 100_000)  # a wide batch's hundreds of columns would set off a collection
        return client

    def map(
        self,
        work: Callable[[Shared, Item], Result],
        shared: Shared,
        items: Sequence[Item],
        observer: Observer,
    ) -> list[Result]:
        """`work(shared, item)` for each item, in order."""
        client, batch = self._client, uuid.uuid4().hex
        keys = [f"{work.__name__}-{batch}-{number}" for number in range(len(items))]
        # `shared` is small, and travels with each task: as a dependency it would draw them all to one worker.
        futures = client.map(_guarded, [_Opaque(item) for item in items], key=keys, work=work, shared=_Opaque(shared))
        pending = as_completed(futures, loop=client.loop)
        results: dict[Any, Result] = {}
        observer.progress(0, len(items))
        try:
            for future in pending:
                if isinstance(result := future.result().open(), OctdxError):
                    raise result
                results[future.key] = result
                observer.progress(len(results), len(items))
        except KilledWorker:
            raise OctdxError("Dask workers keep dying on one task. Give them more memory, and run again.") from None
        finally:
            client.cancel(list(pending.futures))
        return [results[key] for key in keys]


class _Opaque:
    """Keeps a value out of what Dask prints, in logs and on its dashboard."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def open(self) -> Any:
        return self._value


def _guarded(item: _Opaque, work: Callable[[Any, Any], Any], shared: _Opaque) -> _Opaque:
    """A failure comes back as a value: a worker would log a raised one, with all that caused it."""
    try:
        with failing_safely():
            return _Opaque(work(shared.open(), item.open()))
    except OctdxError as error:
        return _Opaque(type(error)(str(error), error.file))
