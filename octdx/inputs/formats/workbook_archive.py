"""Packs a workbook's zip archive again, so that the library can open it in little memory.

The library holds each sheet as a full grid, so one stray cell in a far corner would cost gigabytes. It also refuses
an archive whose two copies of a file's time differ, which Excel itself opens.
"""

import io
import re
import zipfile
from bisect import bisect_right
from collections.abc import Iterable
from functools import cache
from itertools import accumulate, pairwise

from octdx.inputs.formats import limits

_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]{1,3})(\d+)""")
_PLACES = re.compile(rb"""(<(?:\w+:)?(?:c|row|mergeCell|dimension)\s[^>]*?\b(?:r|ref)=["'])([A-Z\d:]+)""")
_REPEATED_ROWS = re.compile(rb'number-rows-repeated="\d{4,}"')  # how OpenDocument writes a gap
_FROM_1904 = re.compile(rb"""date1904=["'](1|true)|null-date[^>]*"1904""")
_WIDEST_GAP = 1000  # rows; far more than are searched for a header
_SMALL_GRID = 2_000_000  # cells
_GRID_PER_CELL = 50  # of a sheet's grid, for each cell that is written


def repack(data: bytes) -> tuple[bytes, bool]:
    """Return the workbook with its sheets' large gaps closed, and whether its days are counted from 1904."""
    packed, is_from_1904 = io.BytesIO(), False
    with zipfile.ZipFile(io.BytesIO(data)) as archive, zipfile.ZipFile(packed, "w") as copy:
        limits.refuse_large(sum(part.file_size for part in archive.infolist()))
        for name in dict.fromkeys(archive.namelist()):
            part = archive.read(name)
            if name.endswith(("workbook.xml", "content.xml")):
                is_from_1904 |= bool(_FROM_1904.search(part))
            if name == "content.xml":
                part = _REPEATED_ROWS.sub(b'number-rows-repeated="%d"' % _WIDEST_GAP, part)
            elif name.endswith(".xml"):
                part = _without_gaps(part)
            copy.writestr(name, part)
    return packed.getvalue(), is_from_1904


def _without_gaps(sheet: bytes) -> bytes:
    """Move far-off cells towards the table. Blank rows are never counted, and columns are found by name."""
    letters, digits, cells = {b"A"}, {b"1"}, 0
    for cell in _CELL.finditer(sheet):
        letters.add(cell[1])
        digits.add(cell[2])
        cells += 1
    columns, rows = sorted(map(_column_number, letters)), sorted(map(int, digits))
    most = min(max(_SMALL_GRID, _GRID_PER_CELL * cells), limits.WHOLE_CELLS)
    if columns[-1] * rows[-1] <= most:
        return sheet
    new_columns, new_rows = _closer(columns, 2), _closer(rows, _WIDEST_GAP)
    way_out = "Delete the rows and columns beyond its table, or save it as CSV"
    limits.refuse_past(new_columns[-1] * new_rows[-1], most, "cells in a sheet, with the empty ones", way_out)

    @cache
    def moved(part: bytes) -> bytes:
        is_row = part.isdigit()
        old, new, number = (rows, new_rows, int(part)) if is_row else (columns, new_columns, _column_number(part))
        before = max(bisect_right(old, number) - 1, 0)
        number = min([new[before] + number - old[before], *(each - 1 for each in new[before + 1 : before + 2])])
        return b"%d" % number if is_row else _column_letters(min(number, new[-1] + 1))

    return _PLACES.sub(lambda place: place[1] + re.sub(rb"[A-Z]+|\d+", lambda part: moved(part[0]), place[2]), sheet)


def _closer(numbers: Iterable[int], widest: int) -> list[int]:
    """Renumber rising numbers from 1, with no step wider than `widest`."""
    return list(accumulate((min(high - low, widest) for low, high in pairwise(numbers)), initial=1))


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _column_letters(number: int) -> bytes:
    return _column_letters((number - 1) // 26) + bytes([65 + (number - 1) % 26]) if number else b""
