"""Shows the pipeline's steps to Prefect, and tries again when the store fails."""

from collections.abc import Callable, Sequence
from typing import Any

from prefect import State, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from octdx.errors import StoreError
from octdx.pipeline.failures import failing_safely
from octdx.pipeline.observer import Observer

from .artifacts import ProgressBar
from .disclosure import tenths_done

RETRY_SECONDS = (60, 300, 900)


def as_task[T](name: str, work: Callable[[], T], retry_seconds: Sequence[float] = ()) -> T:
    """Do some work as a Prefect task. Only after a StoreError is it retried, after each of `retry_seconds`."""

    # No parameters and no stored result: both would carry file names or data to the server.
    @task(
        name=name,
        task_run_name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(retry_seconds),
        retry_delay_seconds=list(retry_seconds) or 0,
        retry_condition_fn=_store_failed,
    )
    def run() -> None:
        with failing_safely():
            results.append(work())

    results: list[T] = []
    run()
    return results[0]


def _store_failed(task: Any, task_run: Any, state: State) -> bool:
    return isinstance(state.data, StoreError)


class StepsAsTasks(Observer):
    def step[T](self, name: str, work: Callable[[], T]) -> T:
        self._bar, self._tenths = ProgressBar(name), 0
        return as_task(name, work)

    def progress(self, done: int, total: int) -> None:
        if (tenths := tenths_done(done, total)) != self._tenths:
            self._tenths = tenths
            self._bar.show(10 * tenths)
            get_run_logger().info("%d%% done", 10 * tenths)
