"""Makes any failure safe to log, and notices input that changes during a run."""

import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from octdx.errors import OctdxError, StoreError
from octdx.storage import StoredFile, explaining_store_errors


class OutdatedPlanError(OctdxError):
    """The plan no longer holds, and a new one may."""


def file_changed(file: StoredFile) -> OutdatedPlanError:
    message = "A file changed while it was read. Run again when the export has finished."
    return OutdatedPlanError(message, file.location.url)


@contextmanager
def expecting_no_change(file: StoredFile) -> Iterator[None]:
    """Raise an OutdatedPlanError if the file has changed by the end of the block, whether or not the block failed."""
    try:
        yield
    finally:
        if file.has_changed():
            raise file_changed(file) from None


@contextmanager
def catching_file_errors() -> Iterator[list[OctdxError]]:
    """Catch an error that is due to the file that the block reads, and not to an outage or a change under way."""
    caught: list[OctdxError] = []
    try:
        yield caught
    except OutdatedPlanError, StoreError:
        raise
    except OctdxError as error:
        caught.append(error)


@contextmanager
def failing_safely() -> Iterator[None]:
    """Turn any failure in the block into an OctdxError. A library's own text can quote a cell or a file's name."""
    try:
        with explaining_store_errors():
            yield
    except Exception as error:
        if os.environ.get("OCTDX_TRACEBACK"):
            raise
        raise (error if isinstance(error, OctdxError) else unexpected(error)) from None


def unexpected(error: Exception) -> OctdxError:
    """Describe an unexpected error by its type and place alone."""
    frames = traceback.extract_tb(error.__traceback__)
    place = [frame for frame in frames if Path(frame.filename).is_relative_to(Path(__file__).parents[1])][-1]
    return OctdxError(
        f"An unexpected {type(error).__name__} in {place.filename}, line {place.lineno}. "
        "Set OCTDX_TRACEBACK=1 to see its text, which may quote the data."
    )
