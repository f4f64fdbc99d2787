"""Ends a flow run that octdx has failed with one clear message, where Prefect would log a traceback at each level."""

import logging
import os
from collections.abc import Callable
from functools import wraps
from typing import cast

from prefect.states import Failed

from octdx.errors import OctdxError


def failing_plainly[**P, T](work: Callable[P, T]) -> Callable[P, T]:
    """Make an OctdxError's text the state's message. A caller in Python still gets the error."""

    @wraps(work)
    def run(*arguments: P.args, **options: P.kwargs) -> T:
        for name in ("prefect.flow_runs", "prefect.task_runs", "prefect.engine"):
            logging.getLogger(name).addFilter(_is_no_repeat)
        try:
            return work(*arguments, **options)
        except OctdxError as error:
            return cast(T, Failed(message=str(error), data=error))

    return run


def _is_no_repeat(record: logging.LogRecord) -> bool:
    """Drop the traceback of an OctdxError, whose text is logged with the failed state."""
    is_expected = record.exc_info and isinstance(record.exc_info[1], OctdxError)
    return not is_expected or bool(os.environ.get("OCTDX_TRACEBACK"))
