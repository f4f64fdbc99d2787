"""Reads Excel and OpenDocument workbooks. Cells are read as the text that a CSV file would hold."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    PasswordError,
    SheetVisibleEnum,
)

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.formats import limits
from octdx.inputs.formats.header_row import (
    HeaderRow,
    HeaderScorer,
    find_header,
    join_header,
    refuse_other_header,
    rows_to_search,
)
from octdx.inputs.formats.source import DAMAGED, Records, Source, batch_rows
from octdx.inputs.layout import TableLayout

_DIMENSION = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_EXACT = 1e15  # a spreadsheet keeps 15 digits


class _Sheet(NamedTuple):
    rows: list[list[Any]]
    merged: list[tuple[tuple[int, int], tuple[int, int]]]


class WorkbookSource(Source):
    def __init__(self, data: bytes, layout: TableLayout, score_header: HeaderScorer) -> None:
        self._decimal = layout.decimal
        sheets = _read_sheets(data, layout.sheet)

        def header_of(sheet: _Sheet) -> HeaderRow:
            return find_header(map(self._texts, sheet.rows[: rows_to_search(layout)]), layout, score_header)

        if len(sheets) > 1:
            # Notes and code lists beside the table need no setting.
            sheets = {
                at: sheet for at, sheet in sheets.items() if self._may_hold_table(sheet, layout, score_header)
            } or sheets
        if len(sheets) > 1:
            raise ConfigurationError(
                f"Sheets {', '.join(map(str, sheets))} of the workbook could each be the table. Add its number or "
                f"its name to the layout, like: sheet = {min(sheets)}"
            )
        rows, merged = sheet = next(iter(sheets.values()), _Sheet([], []))
        start = header_of(sheet).first_row
        end = start + layout.header_rows
        has_groups = False
        for (top, left), (bottom, right) in merged:
            if top >= end:  # such as an id that spans the rows of both eyes
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
            elif start <= top < end - 1 and left < len(rows[top]):
                rows[top][left : right + 1] = [rows[top][left]] * len(rows[top][left : right + 1])
                has_groups = True
        above = rows[start:end]
        self.header = join_header(list(map(self._texts, above)), spread=not has_groups)
        limits.refuse_wide(len(self.header))
        self._rows = [row for row in rows[end:] if row not in above and any(str(cell).strip() for cell in row)]
        for record, row in enumerate(self._rows, start=1):
            refuse_other_header(row, self.header, record)

    def batches(self, positions: Sequence[int]) -> Iterator[Records]:
        size = batch_rows(len(self._rows), len(positions))
        for start in range(0, len(self._rows), size):
            rows = self._rows[start : start + size]
            columns = {at: pa.array([self._text(row[at]) or None for row in rows], pa.string()) for at in positions}
            yield Records(columns, start + 1 + np.arange(len(rows)))

    def _may_hold_table(self, sheet: _Sheet, layout: TableLayout, score_header: HeaderScorer) -> bool:
        return any(score_header(self._texts(row)) for row in islice(sheet.rows, rows_to_search(layout)))

    def _texts(self, row: Sequence[Any]) -> list[str]:
        return list(map(self._text, row))

    def _text(self, cell: Any) -> str:
        if isinstance(cell, CellError):
            return cell.value
        if isinstance(cell, bool) or not isinstance(cell, int | float):
            return str(cell)
        # An id with an exponent is rejected, as it should be once it has lost digits.
        return (f"{cell:.15g}" if abs(cell) < _EXACT else f"{cell:.14e}").replace(".", self._decimal)


def _read_sheets(data: bytes, chosen: int | str | None) -> dict[int, _Sheet]:
    """Read the chosen sheet, or else all that are visible and not empty. They are keyed by number."""
    try:
        _check_size(data)
        with CalamineWorkbook.from_filelike(io.BytesIO(data)) as workbook:
            wanted = {
                number: about.name
                for number, about in enumerate(workbook.sheets_metadata, start=1)
                if chosen in (number, about.name) or (chosen is None and about.visible == SheetVisibleEnum.Visible)
            }
            if not wanted:
                raise ConfigurationError(f"The workbook has no sheet {chosen!r}. Correct the layout's `sheet`.")
            sheets = {number: _read_sheet(workbook, name) for number, name in wanted.items()}
    except PasswordError:
        raise OctdxError("A workbook has a password. Save a copy without one, or exclude it.") from None
    except (CalamineError, zipfile.BadZipFile):
        raise OctdxError(DAMAGED) from None
    return {number: sheet for number, sheet in sheets.items() if sheet.rows}


def _read_sheet(workbook: CalamineWorkbook, name: str) -> _Sheet:
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges or []
    except MergedCellsNotSupported:  # in OpenDocument
        sheet, merged = workbook.get_sheet_by_name(name, load_merged_cells=False), []
    # Without `preserve_errors`, a formula that failed would pass for an empty cell.
    return _Sheet(sheet.to_python(skip_empty_area=False, preserve_errors=True), merged)


def _check_size(data: bytes) -> None:
    """Refuse a workbook that is too large, before the library unpacks each sheet into a full grid."""
    if not data.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        limits.refuse_large(sum(part.file_size for part in archive.infolist()))
        for name in archive.namelist():
            with archive.open(name) as part:
                if corner := _DIMENSION.search(part.read(4096)):
                    columns = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(corner[1])))
                    way_out = "Delete the rows and columns beyond its table, or save it as CSV"
                    limits.refuse_past(columns * int(corner[2]), limits.WHOLE_CELLS, "cells in a sheet", way_out)
