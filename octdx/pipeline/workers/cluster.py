"""The Dask cluster: one worker process for each core, unless DASK_SCHEDULER_ADDRESS names another."""

import logging
import os
import pickle
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, partial
from io import BytesIO
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from octdx.errors import ConfigurationError, OctdxError
from octdx.garbage import collect_rarely
from octdx.pipeline.workers import Workers, check_version, guarded, on_the_same_version

if TYPE_CHECKING:
    from distributed import Client, Future

WAIT_SECONDS = 60  # without any worker
_LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,  # for the dashboard, which is off
    # Waking up for these, many times a second in each process, would take a tenth of a core.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.worker.memory.monitor-interval": "500ms",
    # By default, freed memory is handed back so eagerly that NumPy and Arrow spend their time faulting pages in.
    "distributed.nanny.pre-spawn-environ.MIMALLOC_PURGE_DELAY": 5000,
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 1 << 25,
}


class Cluster(Workers, ExitStack):
    """Loads Dask on first use, so that a mistake, a small run or a night with nothing new does not wait."""

    _lost: OctdxError | None = None

    def if_started(self) -> Workers:
        return self if "_client" in vars(self) or os.environ.get("DASK_SCHEDULER_ADDRESS") else Workers()

    @cached_property
    def _client(self) -> "Client":
        import dask.config
        from dask.system import CPU_COUNT
        from distributed import Client, LocalCluster

        if address := os.environ.get("DASK_SCHEDULER_ADDRESS"):
            if address.startswith("tls://") and not dask.config.get("distributed.comm.tls.client.cert"):
                raise ConfigurationError(
                    "A tls:// scheduler needs a client certificate. docs/clusters.md has the settings."
                )
            client = self.enter_context(Client(address, set_as_default=False))
            for answer in client.run(on_the_same_version(), on_error="ignore").values():
                check_version(answer)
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
        client.run(collect_rarely)
        return client

    def _as_completed(self, work: Callable[..., Any], shared: Any, items: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        if len(items) == 1 and self.if_started() is not self:  # starting takes seconds, and one item cannot be shared
            yield from super()._as_completed(work, shared, items)
            return
        from distributed.protocol.pickle import dumps

        # BytesIO keeps the values out of what Dask prints, and lets a scheduler without octdx pass them on.
        # `shared` travels with each task: as a dependency it would draw them all to one worker.
        common, parcels = BytesIO(dumps(partial(guarded, work, shared))), [BytesIO(dumps(item)) for item in items]
        batch = uuid.uuid4().hex
        numbers = {f"{work.__name__}-{batch}-{number}": number for number in range(len(items))}
        done: SimpleQueue[Future] = SimpleQueue()
        with self._reaching():
            # Not by keyword: Dask would store a large one under that word, for every run on the cluster to share.
            futures = self._client.map(on_the_same_version(), parcels, [common] * len(parcels), key=list(numbers))
        try:
            for future in futures:
                future.add_done_callback(done.put)
            for _ in futures:
                with self._reaching():
                    future, answer = self._next_answer(done)
                    check_version(answer)
                future.release()  # or else a worker's death would have it computed again
                if isinstance(result := pickle.loads(answer.getvalue()), OctdxError):
                    raise result
                yield numbers[str(future.key)], result
        finally:
            for future in futures:
                future.release()

    def _next_answer(self, done: "SimpleQueue[Future]") -> "tuple[Future, Any]":
        """Dask alone would wait for ever when no worker is left."""
        client, last_seen = self._client, time.monotonic()
        while time.monotonic() - last_seen < WAIT_SECONDS:
            with suppress(Empty):
                future = done.get(timeout=min(5, WAIT_SECONDS))
                try:
                    return future, future.result(timeout=1)
                except TimeoutError:  # its worker died before handing it over
                    future.add_done_callback(done.put)
            if not client.scheduler or client.status != "running":
                break
            if client.sync(client.scheduler.ncores, callback_timeout=WAIT_SECONDS):
                last_seen = time.monotonic()
        raise ConnectionError

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        """A cluster that is lost stays so, or each cohort would wait for it again."""
        from distributed import KilledWorker

        if self._lost:
            raise self._lost
        try:
            yield
        except KilledWorker:
            raise OctdxError("Dask workers keep dying on one task. Give them more memory, and run again.") from None
        except (OSError, ValueError, CancelledError):
            address = os.environ.get("DASK_SCHEDULER_ADDRESS")
            self._lost = OctdxError(
                f"No Dask scheduler with a worker answers at {address}. Start them, or unset "
                "DASK_SCHEDULER_ADDRESS to run on this machine."
                if address
                else "The Dask workers on this machine failed. Check its free memory and disk, and run again."
            )
            raise self._lost from None
