"""Finds the input files that a user's paths, folders and globs name."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from octdx.errors import OctdxError
from octdx.inputs.formats import OTHER_TEXT, PARQUET, SUFFIXES, TEXT, is_readable
from octdx.schema.columns import Image
from octdx.storage import Location, StoredFile, concurrently, list_files

_EXPORTS = (*PARQUET, *TEXT)
_MARKERS = ("_SUCCESS", "_metadata", "_common_metadata")


class LeftOut(NamedTuple):
    """Why a file that an input names is not read, as the `files` table has it."""

    state: str
    detail: str


class InputFiles(NamedTuple):
    """The files that an input names."""

    files: list[StoredFile]
    unread_files: int  # files of other formats


def find_inputs(
    patterns: Iterable[str],
    exclude: Iterable[str] = (),
    own: Iterable[Location] = (),
    images: Iterable[Image] = (),
    side_inputs: Iterable[str] = (),
) -> InputFiles:
    """List each input file once, in order. An input folder may also hold `images`, and octdx's `own` output.

    Side tables' files are left out too, unless there are no others: then the scans are their own side table.
    """
    inputs, excludes, sides = ([Location.of(each) for each in given] for given in (patterns, exclude, side_inputs))
    everything = [*inputs, *excludes, *sides]
    listings = dict(zip(everything, concurrently(list_files, everything), strict=True))
    folders = tuple(f"{folder.url}/" for folder in own)
    listed = {each: [file for file in listings[each] if not file.location.url.startswith(folders)] for each in inputs}
    for pattern, files in listed.items():
        if not any(is_readable(file.location, _suffixes_for(pattern)) for file in files):
            what = f"no file that ends in {', '.join(SUFFIXES)}" if files else "no file"
            hint = " For text that ends in .txt, .tab or .dat, name the file or a glob like *.txt." if files else ""
            raise OctdxError(f"An input names {what}. Check its path, and that the export ran.{hint}", pattern.url)

    def without(unwanted: list[Location]) -> InputFiles:
        return _choose(listed, {file.location for each in unwanted for file in listings[each]}, images)

    found = without([*excludes, *sides])
    return found if found.files else without(excludes)


def _choose(
    listed: Mapping[Location, list[StoredFile]], excluded: set[Location], images: Iterable[Image]
) -> InputFiles:
    """Choose the files to read among those of each input."""
    found: set[Location] = set()
    readable: dict[Location, StoredFile] = {}
    for pattern, listing in listed.items():
        files = [file for file in listing if file.location not in excluded]
        # A workbook or a study database beside the exports is far more often a copy, or notes, than other scans.
        has_exports = any(is_readable(file.location, _EXPORTS) for file in files)
        found |= {file.location for file in files}
        suffixes = _EXPORTS if has_exports else _suffixes_for(pattern)
        readable |= {file.location: file for file in files if is_readable(file.location, suffixes)}
    endings = tuple(suffix for column in images for suffix in column.suffixes)
    expected = sum(location.name in _MARKERS or is_readable(location, endings) for location in found)
    return InputFiles(sorted(readable.values()), len(found) - len(readable) - expected)


def _suffixes_for(pattern: Location) -> tuple[str, ...]:
    return (*SUFFIXES, *OTHER_TEXT) if is_readable(pattern, OTHER_TEXT) else SUFFIXES
