"""Finds the files that a cell names. A cell is someone's text, so it cannot send octdx just anywhere."""

import errno
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from octdx.schema.columns import BadImage, Image
from octdx.storage import STORE_ERRORS, Location, StoredFile, store_failure

_PAIR = re.compile(r"(?i)\.(hdr|img)((?:\.gz)?)$")
_BUCKET = re.compile(r"[\w.-]+", re.ASCII)  # and no ARN, which names a host of its own
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)


def locate_image(cell: str, column: Image, table: Location | None) -> Location:
    """Resolve a cell's path. `table` is the file that holds the cell, and None for a frame."""
    if not cell.lower().endswith(column.suffixes):
        raise BadImage(f"the name does not end in {', '.join(column.suffixes)}")
    text = cell.replace("\\", "/").removeprefix("file://")  # as Windows writes it
    file = _resolved(text, table.parent if table else Location.of("."))
    if text.startswith("//") or not _may_read(file, table):
        raise BadImage(
            "octdx does not read from there. Give a path from the cohort file, an s3:// URL, or in a local cohort "
            "file a local path"
        )
    return file


def files_of(image: Location) -> list[Location]:
    """List an image's files. Either half of a pair stands for its header and then its data."""
    if not (pair := _PAIR.search(image.url)):
        return [image]
    halves = ("HDR", "IMG") if pair[1].isupper() else ("hdr", "img")
    return [Location(f"{image.url[: pair.start()]}.{half}{pair[2]}") for half in halves]


def find_files(image: Location) -> tuple[StoredFile, ...]:
    """Return an image's files in their present versions, or none if one is missing."""
    with keeping_paths_private():
        found = [_stored(file) for file in files_of(image)]
    return tuple(filter(None, found)) if all(found) else ()


@contextmanager
def keeping_paths_private() -> Iterator[None]:
    """Take the image's path out of a store error, whose `file` is published in the status table."""
    try:
        yield
    except STORE_ERRORS as error:
        failure = store_failure(error)
        raise type(failure)(f"An image could not be fetched. {failure}") from None


def _resolved(text: str, folder: Location) -> Location:
    """Resolve a path. Unlike `Location.of`, this takes `~` for a character like any other."""
    if "://" in text or Path(text).is_absolute():
        return Location(text)
    path = posixpath.normpath(posixpath.join(folder.path, text))
    return Location(path if folder.is_local else f"{folder.protocol}://{path}")


def _may_read(file: Location, table: Location | None) -> bool:
    if file.is_local:
        return table is None or table.is_local
    root = file.path.partition("/")[0]
    if file.is_s3:
        return bool(_BUCKET.fullmatch(root))
    beside = table is not None and table.url.startswith(f"{file.protocol}://{root}/")
    return beside and not file.protocol.startswith("http")


def _stored(file: Location) -> StoredFile | None:
    try:
        if file.is_local:
            return StoredFile.at(file) if Path(file.path).is_file() else None
        info = file.fs.info(file.path)
        return StoredFile.at(file, info) if info["type"] == "file" else None
    except OSError as error:
        if isinstance(error, FileNotFoundError) or error.errno in _ABSENT:
            return None
        raise
