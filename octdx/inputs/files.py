"""Finds the input files that a user's paths, folders and globs name."""

from collections.abc import Iterable
from typing import NamedTuple

from octdx.errors import OctdxError
from octdx.inputs.formats import SUFFIXES, is_readable
from octdx.storage import Location, StoredFile, list_files


class InputFiles(NamedTuple):
    files: list[StoredFile]
    passed_over: int  # files of other formats


def find_inputs(patterns: Iterable[str], exclude: Iterable[str] = (), own: Iterable[Location] = ()) -> InputFiles:
    """Each file once, in order. Folders in `own` are octdx's own output, which may lie within an input folder."""
    excluded = {file.location for pattern in exclude for file in list_files(Location.of(pattern))}
    folders = tuple(f"{folder.url}/" for folder in own)
    found: dict[Location, StoredFile] = {}
    for pattern in map(Location.of, patterns):
        files = [file for file in list_files(pattern) if not file.location.url.startswith(folders)]
        if not any(is_readable(file.location) for file in files):
            what = f"no file that ends in {', '.join(SUFFIXES)}" if files else "no file"
            raise OctdxError(f"An input names {what}. Check its path, and that the export ran.", pattern.url)
        found |= {file.location: file for file in files if file.location not in excluded}
    readable = sorted(file for file in found.values() if is_readable(file.location))
    markers = sum(location.name in ("_SUCCESS", "_metadata", "_common_metadata") for location in found)
    return InputFiles(readable, len(found) - len(readable) - markers)
