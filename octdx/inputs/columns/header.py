"""Finds octdx's columns among a file's, whatever their case, spaces and punctuation."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache, partial

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.formats.header_row import SURE, HeaderScorer
from octdx.inputs.layout import ANY_VISIT, Layout, TableLayout
from octdx.inputs.marks import IF_LACKING
from octdx.schema.columns import PERSON_ID, Column, Series
from octdx.schema.names import plain

EYES = ("OD", "OS")
_MARK = re.compile(r"(?i)(?<![^\W_])(?:(od|r|re|right)|(os|l|le|left))(?:[\W_]?eye)?(?![^\W_])")
_NTH = re.compile(r"(.*) #([1-9]\d*)", re.DOTALL)


class AbsentColumnError(ConfigurationError):
    """The layout names a column that the file lacks."""


class Header:
    """Finds columns in a file's header.

    Errors here never quote the file's own names, which in a file without a header are a person's data.
    """

    def __init__(
        self, names: Sequence[str], layout: TableLayout, eye: str | None = None, visit: str | None = None
    ) -> None:
        """See the header as one eye and visit does: its eye's names without their mark, and no name of the other's."""
        self._layout, self._mapped = layout, layout.columns_for(eye, visit)
        if eye:
            given = {plain(own) for name, own in self._mapped.items() if not isinstance(layout.columns[name], str)}
            names = [
                name if plain(name) in given else rest if mark in (eye, None) else ""
                for name, (mark, rest) in zip(names, map(split_eye, names), strict=True)
            ]
        self._names = names
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(names):
            self._positions[plain(name)].append(position)
        self._claimed = {
            plain(_NTH.sub(r"\1", name))
            for name in (*self._mapped.values(), *layout.columns_for(other_eye(eye), visit).values())
        }

    def find(self, name: str, aliases: Sequence[str] = ()) -> int | None:
        """Find a column's position: under the layout's name for it, else its own, the preset's or an alias."""
        mapped = self._mapped.get(name)
        if mapped is not None and (found := self._named(mapped)):
            return self._only(name, found)
        of_device = self._layout.preset.names.get(name, ()) if self._layout.preset else ()
        found = self._unclaimed([name]) or self._unclaimed(of_device) or self._unclaimed(aliases)
        if mapped is not None and not self._may_do_without(name, mapped, found):
            may_lack = name in IF_LACKING and isinstance(self._layout, Layout) and name not in self._layout.may_be_empty
            way_out = f' If only some files have it, add: may_be_empty = ["{name}"]' if may_lack else ""
            raise AbsentColumnError(
                f"The layout reads {name} from {mapped!r}, but the file has no such column.{way_out}"
            )
        return self._only(name, found) if found else None

    def find_by_own_name(self, name: str) -> int | None:
        """Find the position of a column that is known only by the file's own name, such as a kept one."""
        found = self._positions.get(plain(name))
        return self._only(name, found) if found else None

    def find_series(self, series: Series) -> list[int] | int | None:
        """Find the positions of a series' numbered columns in order, or the position of its list column."""
        numbered = re.compile(re.escape(plain(self._mapped.get(series.name, series.prefix))) + r"(\d+)")
        points: dict[int, list[int]] = defaultdict(list)
        for name, positions in self._positions.items():
            if name not in self._claimed and (match := numbered.fullmatch(name)):
                points[int(match[1])] += positions
        if not points:
            return self.find(series.name)
        first = min(points)
        if first > 1 or max(points) - first + 1 != len(points) or len(points) not in series.lengths:
            raise OctdxError(
                f"The file has {len(points)} numbered {series.prefix} columns, from {first} to {max(points)}. "
                f"A whole profile has {series.describe_lengths()} points, numbered from 0 or 1 without a gap. "
                f'Export it again, or if they are no profile, add to the layout: ignore = ["{series.name}"]'
            )
        return [self._only(f"{series.prefix}_{number:03d}", points[number]) for number in sorted(points)]

    def _named(self, name: str) -> list[int]:
        if exact := [position for position, own in enumerate(self._names) if own == name]:
            return exact
        if nth := _NTH.fullmatch(name):
            return self._positions.get(plain(nth[1]), [])[int(nth[2]) - 1 : int(nth[2])]
        return self._positions.get(plain(name), []) if plain(name) else []

    def _unclaimed(self, names: Sequence[str]) -> list[int]:
        return sorted(at for name in set(map(plain, names)) - self._claimed for at in self._positions.get(name, ()))

    def _may_do_without(self, name: str, mapped: str, found: list[int]) -> bool:
        """Tell whether a file may lack the layout's name for a column, since a cohort may mix kinds of export.

        A misspelling must not pass. Nor may another id stand in: one person would be two, and a withdrawal miss one.
        """
        may_be_absent = name in IF_LACKING and isinstance(self._layout, Layout) and name in self._layout.may_be_empty
        return name != PERSON_ID.name and bool(found or may_be_absent) and not self._resembles(mapped, found[:1])

    def _resembles(self, name: str, besides: list[int]) -> bool:
        others = self._positions.keys() - self._claimed - {plain(self._names[at]) for at in besides}
        return bool(get_close_matches(plain(name), others, cutoff=0.75))

    def _only(self, name: str, positions: list[int]) -> int:
        if len(positions) > 1:
            raise ConfigurationError(
                f"Columns {positions[0] + 1} and {positions[1] + 1} of the file could both be {name}. Remove one, "
                f'or add to the layout: columns = {{ {name} = "the right one" }}. The second of one name is "name #2".'
            )
        return positions[0]


@lru_cache(maxsize=8192)
def split_eye(name: str) -> tuple[str | None, str]:
    """Return the eye that a name is marked with, as in `AL_R` or `AL left (mm)`, and the name without the mark."""
    marks = list(_MARK.finditer(name))
    if not marks:
        return None, name
    # Of several, as in OD_thickness_OS, the one that begins or ends the name.
    mark = marks[0] if marks[0].start() == 0 else marks[-1]
    rest = f"{name[: mark.start()]} {name[mark.end() :]}".strip(" _.-")
    return ("OD" if mark[1] else "OS", rest) if re.search(r"[^\W_]", rest) else (None, name)


def visits_in(names: Sequence[str], layout: TableLayout) -> list[str]:
    """Return the visits' numbers, as the header writes them where the layout's names have `{visit}`."""
    templates = [own for name in layout.columns for own in layout.names_of(name) if ANY_VISIT in own]
    # A profile's points have their own numbers after the name.
    patterns = [r"(\d+)".join(map(re.escape, each.split(ANY_VISIT, 1))) + r"(?:[\W_]*\d+)?" for each in templates]
    found = (
        re.fullmatch(pattern, each.strip(), re.IGNORECASE)
        for pattern in patterns
        for name in names
        for each in (name, split_eye(name)[1])
    )
    return sorted({match[1] for match in found if match}, key=int)


def other_eye(eye: str | None) -> str | None:
    return next((each for each in EYES if each != eye), None) if eye else None


def header_scorer(columns: Sequence[Column], layout: TableLayout) -> HeaderScorer:
    """Return a function that tells a row that names these columns from a title above it."""

    def names_of(column: Column) -> set[str]:
        of_device = layout.preset.names.get(column.name, ()) if layout.preset else ()
        mapped = (_NTH.sub(r"\1", name) for name in layout.names_of(column.name))
        return set(map(plain, (column.name, *column.aliases, *of_device, *mapped)))

    ids = names_of(PERSON_ID)
    return partial(_score_header, ids, {name for column in columns for name in names_of(column)} - ids)


def _score_header(ids: set[str], others: set[str], row: Sequence[str]) -> int:
    if ids.isdisjoint(map(plain, row)):
        return 0
    return SURE if any(plain(name) in others or plain(split_eye(name)[1]) in others for name in row) else 1
