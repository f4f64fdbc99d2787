"""Finds the input files that a user's paths, folders and globs name."""

from collections.abc import Iterable
from typing import NamedTuple

from octdx.errors import OctdxError
from octdx.inputs.formats import PARQUET, SUFFIXES, TEXT, is_readable
from octdx.schema.columns import Image
from octdx.storage import Location, StoredFile, concurrently, list_files

_EXPORTS = (*PARQUET, *TEXT)
_MARKERS = ("_SUCCESS", "_metadata", "_common_metadata")


class InputFiles(NamedTuple):
    """The files that an input names."""

    files: list[StoredFile]
    unread_files: int  # files of other formats


def find_inputs(
    patterns: Iterable[str], exclude: Iterable[str] = (), own: Iterable[Location] = (), images: Iterable[Image] = ()
) -> InputFiles:
    """List each input file once, in order. An input folder may also hold `images`, and octdx's `own` output."""
    inputs = [Location.of(pattern) for pattern in patterns]
    listings = concurrently(list_files, [*inputs, *map(Location.of, exclude)])
    excluded = {file.location for listing in listings[len(inputs) :] for file in listing}
    folders = tuple(f"{folder.url}/" for folder in own)
    found: set[Location] = set()
    readable: dict[Location, StoredFile] = {}
    for pattern, listing in zip(inputs, listings, strict=False):
        files = [file for file in listing if not file.location.url.startswith(folders)]
        if not any(is_readable(file.location) for file in files):
            what = f"no file that ends in {', '.join(SUFFIXES)}" if files else "no file"
            raise OctdxError(f"An input names {what}. Check its path, and that the export ran.", pattern.url)
        files = [file for file in files if file.location not in excluded]
        # A workbook or a study database beside the exports is far more often a copy, or notes, than other scans.
        has_exports = any(is_readable(file.location, _EXPORTS) for file in files)
        found |= {file.location for file in files}
        suffixes = _EXPORTS if has_exports else SUFFIXES
        readable |= {file.location: file for file in files if is_readable(file.location, suffixes)}
    endings = tuple(suffix for column in images for suffix in column.suffixes)
    expected = sum(location.name in _MARKERS or is_readable(location, endings) for location in found)
    return InputFiles(sorted(readable.values()), len(found) - len(readable) - expected)
