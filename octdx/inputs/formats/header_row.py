"""Finds the header among the first rows of a sheet or a text file, below any title."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.layout import TableLayout

ROWS_SEARCHED = 50
SURE = 2

# How like a header a row is: 0 not at all, 1 with a name for the person's id, SURE with another known name too.
HeaderScorer = Callable[[Sequence[str]], int]


class HeaderRow(NamedTuple):
    first_row: int  # from 0
    score: int


def find_header(rows: Iterable[Sequence[str]], layout: TableLayout, score_header: HeaderScorer) -> HeaderRow:
    """Find the header in `rows`, which are the first `rows_to_search` of the file, blank ones too."""
    seen: list[Sequence[str]] = []
    best = HeaderRow(0, 0)
    for row in rows:
        seen.append(row)
        start = len(seen) - layout.header_rows
        if start >= 0 and layout.header_row in (None, start + 1) and _filled(seen[start]):
            found = HeaderRow(start, score_header(join_header(seen[start:])))
            if layout.header_row:
                return found
            if (best := max(best, found, key=lambda each: each.score)).score == SURE:
                break
    widths = list(map(_filled, seen))
    if not any(widths):
        raise OctdxError("A file is empty. Export it again, or exclude it.")
    if layout.header_row:
        raise ConfigurationError(f"Row {layout.header_row}, which the layout's `header_row` names, is empty.")
    if not best.score:
        return HeaderRow(next(at for at, filled in enumerate(widths) if filled > max(widths) / 2), 0)
    # A row this full may be a record, in a file that was sorted with its header.
    width = widths[best.first_row]
    if any(filled > max(width / 2, min(width - 1, 2)) for filled in widths[: best.first_row]):
        raise ConfigurationError(
            f"Row {best.first_row + 1} names the columns, but a row above it is too full for a title. If nothing "
            f"above it is needed, add to the layout: header_row = {best.first_row + 1}. If two rows name the "
            "columns, add: header_rows = 2"
        )
    return best


def rows_to_search(layout: TableLayout) -> int:
    return (layout.header_row or ROWS_SEARCHED) + layout.header_rows - 1


def join_header(rows: Sequence[Sequence[str]], spread: bool = True) -> list[str]:
    """Join a header's rows into one name a column. With `spread`, a group's name covers the blanks to its right."""
    if len(rows) == 1:
        return list(rows[0])
    width = max(map(len, rows))
    grid = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in rows]
    for place in reversed(range(len(grid) - 1)) if spread else ():
        row, below = grid[place], grid[place + 1]
        for at in range(1, width):
            if not row[at] and below[at] and below[at - 1]:
                row[at] = row[at - 1]
    return [" ".join(filter(None, names)) for names in zip(*grid, strict=True)]


def refuse_other_header(row: Sequence[object], header: Sequence[str], record: int) -> None:
    """Refuse a row that is a header in another order, below which values would be in the wrong columns."""
    names = set(header) - {""}
    if row != header and sum(cell in names for cell in row if isinstance(cell, str)) > len(names) / 2:
        raise OctdxError(f"Record {record} is a second header, unlike the first. Save each export as its own file.")


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)
