"""Judges the last cell of a file without a final line break.

Such a file may still be being written, and `12` for `123.4` looks like a number.
"""

import re

import pyarrow as pa

from octdx.inputs.cells import type_cells
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import Category, Column, Date, Number

_ROWS_COMPARED = 1000
_ENOUGH_DECIMALS = 6  # more would change no result
_NUMBER = re.compile(r"[+-]?\d+(?:[.,](\d*))?")


def is_whole(cells: pa.Array, column: Column, layout: TableLayout) -> bool:
    """Return whether the last cell is finished, by what its column allows and how those above are written."""
    *above, last = (text or "" for text in cells[-_ROWS_COMPARED:].to_pylist())
    last, seen = last.strip(), {text.strip() for text in above}
    longer = [text for text in seen if text.startswith(last) and text != last]
    if not last:
        return seen == {""}
    if isinstance(column, Category):
        spellings = [
            *(text for texts in column.spellings.values() for text in texts),
            *layout.codes.get(column.name, ()),
        ]
        longer = longer if seen else [text for text in spellings if text.casefold().startswith(last.casefold())]
        return not _could_grow(last, longer, column, layout)
    with_digits = [last + digits for digits in (*"0123456789", "24")]
    if isinstance(column, Date):
        return not _could_grow(last, with_digits, column, layout)
    if isinstance(column, Number):
        if not (number := _NUMBER.fullmatch(last)):
            return not longer and (last in seen or last[-1].isalpha())  # such as NA
        decimals = [len(each[1] or "") for each in map(_NUMBER.fullmatch, seen) if each]
        if any(decimals):
            return len(number[1] or "") >= min(max(decimals), _ENOUGH_DECIMALS)
        return bool(decimals) and not _could_grow(last, [*with_digits, *longer], column, layout)
    return not longer and (last in seen or set(map(len, seen)) == {len(last)})


def _could_grow(last: str, longer: list[str], column: Column, layout: TableLayout) -> bool:
    """Return whether any of the longer texts is readable, and means something else."""
    values, rejections = type_cells(pa.array([last, *longer], pa.string()), column, layout)
    return any(
        value != values[0] and not any(rejection.mask[at] for rejection in rejections)
        for at, value in enumerate(values)
    )
