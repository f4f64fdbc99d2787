"""What spreadsheets do to a table is undone, or else refused."""

import os
import zipfile
from datetime import date, datetime, time

import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from octdx.errors import ConfigurationError
from octdx.inputs.files import find_inputs
from octdx.inputs.formats.workbook_archive import repack
from tests.unit.inputs.reading import frame, outcomes, pick, read, reader_of
from tests.unit.inputs.test_whole_files import ROWS, TEXT, workbook

UNREADABLE = "unreadable_value"


def cells_of(tmp_path, name, cells, **layout):
    rows = frame(**{name: pd.Series(cells, dtype=object)})
    file = workbook(tmp_path / "a.xlsx", data=[list(rows), *rows.to_numpy().tolist()])
    return [row["reason"] or row[name] for row in read(file, **layout)]


def test_an_id_that_became_a_date_or_a_time_is_rejected(tmp_path):
    ids = [date(2025, 3, 4), datetime(1975, 3, 1), time(3, 4), "2025-03-04", "3-40", "MAR-04"]
    assert cells_of(tmp_path, "person_id", ids) == [*[UNREADABLE] * 3, *ids[3:]]
    assert outcomes("person_id", ["4-Mar", "Mar-75"]) == [UNREADABLE] * 2  # as such a sheet is saved as CSV
    assert outcomes("person_id", pd.array([date(2025, 3, 4)], "date32[pyarrow]")) == [UNREADABLE]


@pytest.mark.parametrize(("typed", "pattern"), [("23/04/2025", "%d/%m/%Y"), ("4/23/25", "%m/%d/%y")])
def test_half_converted_dates_are_refused(tmp_path, typed, pattern):
    cells, days = [datetime(2025, 9, 4), typed], [date(2025, 9, 4), date(2025, 4, 23)]
    with pytest.raises(ConfigurationError, match="swapped day and month"):
        cells_of(tmp_path, "exam_date", cells, date_format=pattern)
    with pytest.raises(ConfigurationError, match="swapped day and month"):
        outcomes("exam_date", cells, date_format=pattern)
    assert cells_of(tmp_path, "exam_date", cells, date_format=pattern, as_measured="exam_date") == days
    assert cells_of(tmp_path, "exam_date", [*cells, datetime(2025, 9, 24)], date_format=pattern)[:2] == days


def test_a_number_in_a_workbooks_dates_is_a_day_unless_it_may_be_a_year_or_a_code(tmp_path):
    day = date(2023, 3, 15)
    expected = [day, day, day, UNREADABLE, None]
    assert cells_of(tmp_path, "exam_date", [45000, 45000.9, 20230315, 2023, 66666], missing=66666) == expected


def test_a_workbook_may_count_from_1904(tmp_path):
    book = openpyxl.Workbook()
    book.epoch = CALENDAR_MAC_1904
    for row in (["person_id", "eye", "exam_date"], ["a", "OD", 45000 - 1462]):
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    assert pick(read(tmp_path / "a.xlsx"), "exam_date") == [date(2023, 3, 15)]


@pytest.mark.parametrize(("system", "number"), [("excel", "45000.5"), ("stata", "23084"), ("r", "19431")])
def test_numbers_of_days_in_other_formats_need_their_system(system, number):
    assert f'"{system}"' in read(frame(exam_date=[number]))[0]["detail"]
    assert outcomes("exam_date", [number, "2023-03-15"], date_format=system) == [date(2023, 3, 15)] * 2


@pytest.mark.parametrize("corner", ["XFD1048576", "CA1048576", "XFD900"])
def test_a_stray_cell_costs_no_grid(tmp_path, corner):
    book = openpyxl.load_workbook(file := workbook(tmp_path / "a.xlsx", ["A2:A3"], data=ROWS))
    expected = read(file)
    book["data"][corner] = "x"
    book.save(file)
    (small := tmp_path / "small.xlsx").write_bytes(repack(file.read_bytes())[0])
    sheet = openpyxl.load_workbook(small)["data"]
    assert sheet.max_row * sheet.max_column < 10_000
    assert [row for row in read(file) if row["person_id"]] == expected


def test_a_workbook_whose_zip_times_differ_is_read(tmp_path):
    data = bytearray((file := workbook(tmp_path / "a.xlsx", data=ROWS)).read_bytes())
    for part in zipfile.ZipFile(file).infolist():
        data[part.header_offset + 10] ^= 1
    file.write_bytes(data)
    assert read(file) == read(TEXT)


@pytest.mark.parametrize("name", ["a.txt", "a.TAB", "a.xls", os.fsdecode(b"M\xfcller.csv")], ids=ascii)
def test_text_is_read_under_other_names(tmp_path, name):
    (tmp_path / name).write_text(TEXT.replace(",", "\t"))
    (file,) = find_inputs([str(tmp_path / name)]).files
    (scans,) = reader_of().read_file(file.location)
    assert scans.table["person_id"].to_pylist() == ["007", "8"]


def test_formulas_that_keep_leading_zeros_are_their_text():
    rows = read('person_id,eye,age\n="007",OD,="50"\n"=""008""",OS,60\n')
    assert [(row["person_id"], row["age"]) for row in rows] == [("007", 50), ("008", 60)]
