"""Finds octdx's columns among a file's, whatever their case, spaces and punctuation."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches
from functools import lru_cache

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.layout import Layout
from octdx.schema.columns import Series


@lru_cache(maxsize=8192)
def plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold().replace("μ", "u"))


class Header:
    """Errors here never quote the file's own names: in a file without a header they are a person's data."""

    def __init__(self, names: Sequence[str], layout: Layout) -> None:
        self._names, self._layout = names, layout
        self._positions: dict[str, list[int]] = defaultdict(list)
        for position, name in enumerate(names):
            self._positions[plain(name)].append(position)
        self._claimed = set(map(plain, layout.columns.values()))

    def find(self, name: str, aliases: Sequence[str] = ()) -> int | None:
        """A column's position: under the layout's name for it, else its own, else an alias."""
        mapped = self._layout.columns.get(name)
        if mapped is not None:
            exact = [position for position, own in enumerate(self._names) if own == mapped]
            if found := exact or self._positions.get(plain(mapped)):
                return self._only(name, found)
        found = self._unclaimed([name]) or self._unclaimed(aliases)
        # A cohort may mix exports with and without the layout's name, but a misspelling must not pick another column.
        if mapped is not None and (not found or self._resembles(mapped, found[0])):
            raise ConfigurationError(f"The layout reads {name} from {mapped!r}, but the file has no such column.")
        return self._only(name, found) if found else None

    def find_carried(self, name: str) -> int | None:
        """The position of a column that is only carried through, under the file's own name."""
        found = self._positions.get(plain(name))
        return self._only(name, found) if found else None

    def find_series(self, series: Series) -> list[int] | int | None:
        """The positions of a series' numbered columns in order, or the position of its list column."""
        numbered = re.compile(re.escape(plain(self._layout.columns.get(series.name, series.prefix))) + r"(\d+)")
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

    def _unclaimed(self, names: Sequence[str]) -> list[int]:
        return sorted(at for name in set(map(plain, names)) - self._claimed for at in self._positions.get(name, ()))

    def _resembles(self, name: str, besides: int) -> bool:
        others = self._positions.keys() - self._claimed - {plain(self._names[besides])}
        return bool(get_close_matches(plain(name), others, cutoff=0.75))

    def _only(self, name: str, positions: list[int]) -> int:
        if len(positions) > 1:
            raise ConfigurationError(
                f"Columns {positions[0] + 1} and {positions[1] + 1} of the file could both be {name}. Remove one, "
                f'or if their names differ, add to the layout: columns = {{ {name} = "the right one" }}'
            )
        return positions[0]
