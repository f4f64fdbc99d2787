"""Finds the input files that a user's paths, folders and globs name."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from octdx.errors import OctdxError
from octdx.inputs.formats import OTHER_TEXT, PARQUET, SUFFIXES, TEXT, is_readable
from octdx.schema.columns import Image
from octdx.schema.tables import EXCLUDED, SKIPPED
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
    left_out: dict[str, LeftOut]  # by URL

    @property
    def unread_files(self) -> int:
        return sum(why == _UNREAD for why in self.left_out.values())


_EXCLUDED = LeftOut(EXCLUDED, "The programme's `exclude`, or --exclude, names it.")
_OTHER_USE = LeftOut(SKIPPED, "It is read as a side table or a list, and not for scans.")
_UNREAD = LeftOut(
    SKIPPED,
    "Its format is unknown, or it lies beside CSV or Parquet files. To read it, name it in an input of its own.",
)


def find_inputs(
    patterns: Iterable[str],
    exclude: Iterable[str] = (),
    own: Iterable[Location] = (),
    images: Iterable[Image] = (),
    side_inputs: Iterable[str] = (),
    lists: Iterable[str] = (),
) -> InputFiles:
    """List each input file once, in order. An input folder may also hold `images`, `lists`, and octdx's `own` output.

    Side tables' files are left out too, unless there are no others: then the scans are their own side table.
    """
    inputs, excludes, sides, others = (list(map(Location.of, own)) for own in (patterns, exclude, side_inputs, lists))
    everything = [*inputs, *excludes, *sides, *others]
    listings = dict(zip(everything, concurrently(list_files, everything), strict=True))
    folders = tuple(f"{folder.url}/" for folder in own)
    listed = {each: [file for file in listings[each] if not file.location.url.startswith(folders)] for each in inputs}
    for pattern, files in listed.items():
        if not any(is_readable(file.location, _suffixes_for(pattern)) for file in files):
            what = f"no file that ends in {', '.join(SUFFIXES)}" if files else "no file"
            hint = " For text that ends in .txt, .tab or .dat, name the file or a glob like *.txt." if files else ""
            raise OctdxError(f"An input names {what}. Check its path, and that the export ran.{hint}", pattern.url)

    def without(other_uses: list[Location]) -> InputFiles:
        reasons = ((other_uses, _OTHER_USE), (excludes, _EXCLUDED))
        unwanted = {file.location: why for own, why in reasons for each in own for file in listings[each]}
        return _choose(listed, unwanted, images)

    found = without([*others, *sides])
    return found if found.files else without(others)


def _choose(
    listed: Mapping[Location, list[StoredFile]], unwanted: Mapping[Location, LeftOut], images: Iterable[Image]
) -> InputFiles:
    """Choose the files to read among those of each input."""
    readable: dict[Location, StoredFile] = {}
    for pattern, listing in listed.items():
        files = [file for file in listing if file.location not in unwanted]
        # A workbook or a study database beside the exports is far more often a copy, or notes, than other scans.
        has_exports = any(is_readable(file.location, _EXPORTS) for file in files)
        suffixes = _EXPORTS if has_exports else _suffixes_for(pattern)
        readable |= {file.location: file for file in files if is_readable(file.location, suffixes)}
    endings = tuple(suffix for column in images for suffix in column.suffixes)
    rest = {file.location for listing in listed.values() for file in listing} - readable.keys()
    left_out = {
        file.url: unwanted.get(file, _UNREAD)
        for file in rest
        if file.name not in _MARKERS and not is_readable(file, endings)
    }
    return InputFiles(sorted(readable.values()), left_out)


def _suffixes_for(pattern: Location) -> tuple[str, ...]:
    return (*SUFFIXES, *OTHER_TEXT) if is_readable(pattern, OTHER_TEXT) else SUFFIXES
