"""The Dask cluster: the one that DASK_SCHEDULER_ADDRESS names, or else one worker process for each core.

Starting those takes seconds, so work begins on threads, and moves to processes only once it has proved long.
"""

import logging
import os
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import cached_property, partial
from io import BytesIO
from typing import TYPE_CHECKING, Any

from octdx.errors import ConfigurationError, OctdxError
from octdx.memory import release_memory, tune_memory
from octdx.pipeline.workers import Workers
from octdx.pipeline.workers.tasks import refuse_other_version, result_of, run_on_worker, version_checked_task
from octdx.pipeline.workers.threads import count_cores, on_threads

if TYPE_CHECKING:
    from distributed import Client, Future

logger = logging.getLogger(__name__)

# Processes share no GIL, and each has its own memory. After this long, their start-up is a small price for that.
THREAD_SECONDS = 10
WAIT_SECONDS = 60  # without any worker that can work
CHECK_SECONDS = 5  # between two looks at whether there is one
_LOCAL_SETTINGS = {
    "distributed.worker.profile.enabled": False,  # for the dashboard, which is off
    # A paused worker waits for Dask to spill results, and octdx leaves it none. Near its limit it is restarted instead.
    "distributed.worker.memory.pause": False,
    "distributed.nanny.pre-spawn-environ.POLARS_MAX_THREADS": 1,  # there is a process for each core already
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
    """Does the work on Dask workers, and connects only when it first needs them."""

    _failure: OctdxError | None = None

    @cached_property
    def _client(self) -> Client:
        address = os.environ.get("DASK_SCHEDULER_ADDRESS")
        return self._connect(address) if address else self._start_locally()

    def _connect(self, address: str) -> Client:
        import dask.config
        from distributed import Client

        if address.startswith("tls://") and not dask.config.get("distributed.comm.tls.client.cert"):
            raise ConfigurationError(
                "A tls:// scheduler needs a client certificate. docs/how-to/use-a-dask-cluster.md has the settings."
            )
        logger.info("Connecting to the Dask scheduler at %s.", address)
        client = self.enter_context(Client(address, set_as_default=False))
        for answer in client.run(version_checked_task(), on_error="ignore").values():
            refuse_other_version(answer)
        return client

    def _start_locally(self) -> Client:
        import dask.config
        from distributed import Client, LocalCluster

        logger.info("Starting %d Dask workers.", count_cores())
        self.enter_context(dask.config.set(_LOCAL_SETTINGS))
        # `silence_logs` quiets only Dask's own handlers, and Prefect's would print every connection.
        dask_logger = logging.getLogger("distributed")
        self.callback(dask_logger.setLevel, dask_logger.level)
        dask_logger.setLevel(logging.CRITICAL)
        local = LocalCluster(
            n_workers=count_cores(),
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        )
        client = self.enter_context(Client(self.enter_context(local), set_as_default=False))
        client.run(tune_memory)
        return client

    def _as_completed(self, work: Callable[..., Any], shared: Any, items: Sequence[Any]) -> Generator[tuple[int, Any]]:
        left = dict(enumerate(items))
        if "_client" not in vars(self) and not os.environ.get("DASK_SCHEDULER_ADDRESS"):
            with closing(on_threads(partial(work, shared), items, THREAD_SECONDS)) as completed:
                for number, result in completed:
                    del left[number]
                    yield number, result
        if left:
            release_memory()  # what the threads have left, which this process has no more use for
            yield from self._on_dask(work, shared, left)

    def _on_dask(self, work: Callable[..., Any], shared: Any, items: dict[int, Any]) -> Generator[tuple[int, Any]]:
        from distributed.protocol.pickle import dumps

        packed_work = BytesIO(dumps(partial(run_on_worker, work, shared)))
        packed_items = {number: BytesIO(dumps(item)) for number, item in items.items()}
        with closing(self._answers(work.__name__, packed_work, packed_items)) as answers:
            for number, answer in answers:
                yield number, result_of(answer)

    def _answers(self, name: str, work: BytesIO, items: dict[int, BytesIO]) -> Generator[tuple[int, Any]]:
        """Run a task for each item, and yield its number and answer. Dask reruns the tasks of a worker that dies."""
        from distributed import as_completed

        pending: dict[Future, int] = {}

        def submit(numbers: Sequence[int]) -> None:
            batch = uuid.uuid4().hex
            # `work` travels with each task, since as a dependency it would draw them all to one worker. It is not
            # passed by keyword, since Dask would store it under that word, for every run on the cluster to share.
            arguments = [work] * len(numbers), [items[number] for number in numbers]
            keys = [f"{name}-{batch}-{number}" for number in numbers]
            pending.update(zip(self._client.map(version_checked_task(), *arguments, key=keys), numbers, strict=True))

        def forget(future: Future) -> int:
            future.release()  # or else a worker's death would have it computed again
            return pending.pop(future)

        try:
            with self._explaining_failures():
                submit(list(items))
                while pending:
                    with suppress(TimeoutError):
                        finished = as_completed(pending, self._client.loop, with_results=True, timeout=CHECK_SECONDS)
                        for future, answer in finished:
                            if isinstance(answer, BaseException):  # the scheduler has gone
                                raise CancelledError
                            yield forget(future), answer
                    if pending and (stuck := self._wait_for_a_worker(pending)):
                        logger.info("Moving %d tasks from Dask workers that have paused.", len(stuck))
                        submit([forget(future) for future in stuck])
        finally:
            for future in pending:
                future.release()

    def _wait_for_a_worker(self, futures: Iterable[Future]) -> list[Future]:
        """Wait until some worker can work, and return the tasks that are stuck on workers that have paused.

        Dask alone would wait for ever for both. A worker pauses when it is short of memory, and may never resume.
        """
        client = self._client
        if not client.scheduler or client.status != "running":
            raise ConnectionError
        running = client.sync(client.scheduler.ncores_running, callback_timeout=WAIT_SECONDS)
        paused = {worker: keys for worker, keys in client.processing().items() if worker not in running}
        held = {key for keys in paused.values() for key in keys}
        stuck = [future for future in futures if future.key in held]
        if stuck and any(client.call_stack(keys=[future.key for future in stuck]).values()):
            return []  # a paused worker still finishes the task that it has started, which may free its memory
        if not running:
            try:
                client.wait_for_workers(1, timeout=WAIT_SECONDS)
            except TimeoutError:
                raise (_AllPaused if client.nthreads() else ConnectionError) from None
        return stuck

    @contextmanager
    def _explaining_failures(self) -> Iterator[None]:
        """Turn Dask's failures into OctdxErrors. A cluster stays lost, or else each cohort would wait for it again."""
        from distributed import KilledWorker

        if self._failure:
            raise self._failure
        try:
            yield
        except KilledWorker:
            raise OctdxError("Dask workers keep dying on one task. Give them more memory, and run again.") from None
        except _AllPaused:
            self._failure = OctdxError(
                f"Every Dask worker has been paused for {WAIT_SECONDS} s, because it is short of memory. Restart them, "
                "with more memory or with DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False, and run again."
            )
            raise self._failure from None
        except OSError, ValueError, CancelledError:
            address = os.environ.get("DASK_SCHEDULER_ADDRESS")
            self._failure = OctdxError(
                f"No Dask scheduler with a worker answers at {address}. Start them, or unset "
                "DASK_SCHEDULER_ADDRESS to run on this machine."
                if address
                else "The Dask workers on this machine failed. Check its free memory and disk, and run again."
            )
            raise self._failure from None


class _AllPaused(Exception):
    """The cluster has workers, and none of them takes tasks."""
