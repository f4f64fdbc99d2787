"""Shows the pipeline's steps to Prefect."""

from collections.abc import Callable

from prefect import get_run_logger, task
from prefect.cache_policies import NO_CACHE

from octdx.pipeline.failures import failing_safely
from octdx.pipeline.observer import Observer, T


class StepsAsTasks(Observer):
    def step(self, name: str, work: Callable[[], T]) -> T:
        # No parameters and no stored result: both would carry file names or data to the server.
        @task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)
        def run() -> None:
            with failing_safely():
                results.append(work())

        results: list[T] = []
        run()
        return results[0]

    def progress(self, done: int, total: int) -> None:
        if done and 10 * done // total > 10 * (done - 1) // total:
            get_run_logger().info("%d%% done", 100 * done // total)
