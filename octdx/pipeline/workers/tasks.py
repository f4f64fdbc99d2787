"""Packs work for a Dask worker and unpacks its answer, so that Dask never sees, and so never logs, any data.

Both travel as pickles in a BytesIO, whose repr shows nothing, and which a scheduler without octdx can pass on.
"""

import pickle
from collections.abc import Callable
from io import BytesIO
from typing import Any

from octdx.errors import ConfigurationError, OctdxError
from octdx.pipeline.failures import failing_safely
from octdx.pipeline.workers.version import code_version
from octdx.storage import remembering_outages


def version_checked_task() -> Callable[..., BytesIO | str | None]:
    """Return the function that Dask runs. A worker with another octdx answers with its version, and unpacks nothing.

    Dask's own check compares only version numbers, and only of the workers that are there at the start.
    """
    wanted = code_version()

    # Being local, this is sent whole, so it runs whatever the worker has installed.
    def task(work: BytesIO | None = None, item: BytesIO | None = None) -> BytesIO | str | None:
        try:
            from octdx.pipeline.workers.version import code_version
        except ImportError:
            return "an older octdx, or none"
        if code_version() != wanted:
            return f"octdx {code_version()}"
        return work and item and pickle.loads(work.getvalue())(item.getvalue())

    return task


def run_on_worker(work: Callable[[Any, Any], Any], shared: Any, item: bytes) -> BytesIO:
    """Do the work. A failure comes back as a value, since a worker would log a raised one with all that caused it."""
    try:
        with failing_safely(), remembering_outages():
            result = work(shared, pickle.loads(item))
    except OctdxError as error:
        result = type(error)(str(error), error.file)
    return BytesIO(pickle.dumps(result))


def refuse_other_version(answer: object) -> None:
    if isinstance(answer, str):
        raise ConfigurationError(
            f"A Dask worker has {answer}, and this is octdx {code_version()}. "
            "Install the same on every worker, and restart them."
        )


def result_of(answer: Any) -> Any:
    """Unpack a worker's answer, and raise it if it is a failure."""
    refuse_other_version(answer)
    if isinstance(result := pickle.loads(answer.getvalue()), OctdxError):
        raise result
    return result
