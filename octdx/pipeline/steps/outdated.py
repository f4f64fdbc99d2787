"""Input that changes during a run."""

from collections.abc import Iterator
from contextlib import contextmanager

from octdx.errors import OctdxError
from octdx.storage import StoredFile


class Outdated(OctdxError):
    """The plan no longer holds, and a new one may."""


@contextmanager
def unchanging(file: StoredFile) -> Iterator[None]:
    """Whether reading it works or fails, that says nothing of a file that is no longer the one listed."""
    try:
        yield
    finally:
        if file.has_changed():
            message = "A file changed while it was read. Run again when the export has finished."
            raise Outdated(message, file.location.url) from None
