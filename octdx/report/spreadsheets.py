"""Writes tables as a workbook or as CSV. Users' text stays text: a spreadsheet never runs it as a formula."""

import io
from collections.abc import Mapping
from datetime import date

import polars as pl
import polars.selectors as cs
lazy import xlsxwriter

from octdx.errors import OctdxError

MOST_ROWS = 1_048_575  # of a sheet, below its headings
_WIDEST_COLUMN = 70  # characters; longer text wraps
_FORMULA = r"^\s*[=+\-@＝＋－＠]|^[\t\r]"
_NUMBER = r"^[+-]?\d+([.,]\d+)?$"


def to_workbook(sheets: Mapping[str, pl.DataFrame]) -> bytes:
    """Write a sheet for each table. Numbers and dates keep their types, and all text is stored as text."""
    options = {"in_memory": True, "remove_timezone": True}
    with xlsxwriter.Workbook(file := io.BytesIO(), options | {"nan_inf_to_errors": True}) as workbook:
        heading = workbook.add_format({"bold": True, "bottom": 1, "num_format": "@"})
        # With the format for text, a cell that someone edits does not turn into a formula either.
        text = workbook.add_format({"num_format": "@", "text_wrap": True, "valign": "top"})
        number, day = (workbook.add_format({"num_format": each, "valign": "top"}) for each in ("General", "yyyy-mm-dd"))
        for name, table in sheets.items():
            if len(table) > MOST_ROWS:
                raise OctdxError(f"The table {name} has more rows than a workbook can hold. Write it as CSV.")
            sheet = workbook.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            if table.width > 1:
                sheet.autofilter(0, 0, len(table), table.width - 1)
            for place, column in enumerate(_without_nan(table)):
                sheet.set_column(place, place, _width(column))
                sheet.write_string(0, place, column.name, heading)
                for row, value in enumerate(column, start=1):
                    if isinstance(value, str):
                        sheet.write_string(row, place, value, text)
                    else:
                        sheet.write(row, place, value, day if isinstance(value, date) else number)
    return file.getvalue()


def to_csv(table: pl.DataFrame) -> bytes:
    """Write UTF-8 text. CSV has no types, so text that a spreadsheet would run gets an apostrophe in front."""
    headings = pl.DataFrame({"name": table.columns}).select(_defused(pl.col("name"))).to_series()
    table = _without_nan(table).with_columns(_defused(cs.string()).name.keep())
    text = table.rename(dict(zip(table.columns, headings, strict=True))).write_csv()
    return text.encode("ascii" if text.isascii() else "utf-8-sig")  # Excel reads UTF-8 only after its mark


def _defused(text: pl.Expr) -> pl.Expr:
    would_run = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return pl.when(would_run).then("'" + text).otherwise(text)


def _without_nan(table: pl.DataFrame) -> pl.DataFrame:
    return table.with_columns(cs.float().fill_nan(None), (cs.categorical() | cs.enum()).cast(pl.String))


def _width(column: pl.Series) -> int:
    longest = max(column.str.len_chars().drop_nulls(), default=0) if column.dtype == pl.String else 10
    return min(max(longest, len(column.name) + 2) + 2, _WIDEST_COLUMN)
