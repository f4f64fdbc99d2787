import csv
import io
from datetime import date

import openpyxl
import polars as pl

from octdx.report.spreadsheets import to_csv, to_workbook

TEXTS = ["=1+1", "{=SUM(A1)}", " +cmd", "-A1", "@x", "007", "-3.5", "https://127.0.0.1/", 'Müller, "Jo"']
TABLE = pl.DataFrame({"=name": TEXTS, "number": [-1.5, float("nan"), *[None] * 7], "day": [date(2026, 1, 2)] * 9})


def test_a_workbook_keeps_text_as_text_and_numbers_as_numbers():
    sheet = openpyxl.load_workbook(io.BytesIO(to_workbook({"people": TABLE})))["people"]
    assert [(cell.value, cell.data_type, cell.hyperlink) for cell in sheet["A"]] == [
        (text, "s", None) for text in ["=name", *TEXTS]
    ]
    assert [sheet["B2"].value, sheet["B3"].value, sheet["C2"].value.date()] == [-1.5, None, date(2026, 1, 2)]


def test_csv_defuses_only_what_a_spreadsheet_would_run():
    names, numbers, _ = zip(*csv.reader(io.StringIO(to_csv(TABLE).decode("utf-8-sig"))), strict=True)
    assert names == ("'=name", "'=1+1", "{=SUM(A1)}", "' +cmd", "'-A1", "'@x", *TEXTS[5:])
    assert numbers[1:3] == ("-1.5", "")
    assert to_csv(TABLE).startswith(b"\xef\xbb\xbf") and to_csv(TABLE.select("day")).startswith(b"day\n")
