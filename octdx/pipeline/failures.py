"""Makes any failure safe to log. A library's own text can quote a cell or a file's name."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from octdx.errors import OctdxError
from octdx.storage import explaining_store_errors


@contextmanager
def failing_safely() -> Iterator[None]:
    """Whatever fails in the block comes out as an OctdxError, without the chain of what caused it."""
    try:
        with explaining_store_errors():
            yield
    except Exception as error:
        if os.environ.get("OCTDX_TRACEBACK"):
            raise
        raise (error if isinstance(error, OctdxError) else unexpected(error)) from None


def unexpected(error: Exception) -> OctdxError:
    frames = traceback.extract_tb(error.__traceback__)
    place = [frame for frame in frames if Path(frame.filename).is_relative_to(Path(__file__).parents[1])][-1]
    return OctdxError(
        f"An unexpected {type(error).__name__} in {place.filename}, line {place.lineno}. "
        "Set OCTDX_TRACEBACK=1 to see its text, which may quote the data."
    )
