"""Workbooks, study databases and raw scans."""

import struct
import sys
import zipfile
from datetime import date

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.formats import limits
from tests.unit.inputs.reading import pick, read

TEXT = "person_id,eye,exam_date,age,al\n007,OD,2024-02-01,50,23.45\n8,OS,,,24\n"
ROWS = [
    ["person_id", "eye", "exam_date", "age", "al"],
    ["007", "OD", date(2024, 2, 1), 50, 23.45],
    [8, "OS", None, "NA", 24],
]


def workbook(file, merged=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(file)
    return file


def test_a_workbook_with_a_title_and_notes_reads_like_text(tmp_path):
    file = workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=[["Study"], [], *ROWS[:2], [], ROWS[2]])
    assert read(file) == read(file, decimal=",") == read(TEXT)


def test_an_opendocument_sheet_reads_like_text(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, line.split(',')))}</table:table-row>" for line in TEXT.split()
    )
    with zipfile.ZipFile(file := tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="data">{rows}</table:table>')
    assert read(file) == read(TEXT)


def test_one_of_two_tables_must_be_chosen(tmp_path):
    file = workbook(tmp_path / "a.xlsx", first=ROWS, second=ROWS[:2])
    with pytest.raises(ConfigurationError, match=r"Sheets 2, 3 .* sheet = 2"):
        read(file)
    assert (len(read(file, sheet=2)), len(read(file, sheet="second"))) == (2, 1)
    with pytest.raises(ConfigurationError, match="no sheet 'third'"):
        read(file, sheet="third")


def test_a_second_header_in_another_order_fails_the_workbook(tmp_path):
    assert len(read(workbook(tmp_path / "a.xlsx", data=ROWS * 2))) == 4
    with pytest.raises(OctdxError, match="Record 3 is a second header"):
        read(workbook(tmp_path / "a.xlsx", data=[*ROWS, ROWS[0][::-1], ROWS[1][::-1]]))


def test_merged_cells_cover_their_columns_and_rows(tmp_path):
    rows = [
        ["person_id", "eye", "RNFL", None, None],
        [None, None, "T", "S", "age"],
        [7, "R", 70, 120, 50],
        [None, "L", 80],
    ]
    found = read(workbook(tmp_path / "a.xlsx", ["A1:A2", "C1:D1", "A3:A4"], data=rows), header_rows=2)
    assert [(row["person_id"], row["rnfl_s_um"], row["age"]) for row in found] == [("7", 120, 50), ("7", None, None)]


def test_failed_formulas_and_rounded_ids_reject_their_rows(tmp_path):
    rows = [
        ["person_id", "eye", "age"],
        [1, "R", "#DIV/0!"],
        [1234567890123456789, "R", 5],
        [123456789012345, "R", "#N/A"],
    ]
    found = read(workbook(tmp_path / "a.xlsx", data=rows))
    assert [row["reason"] or row["person_id"] for row in found] == [*["unreadable_value"] * 2, "123456789012345"]


def test_a_workbook_past_a_limit_is_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    for at in range(1, 2000):
        book.active.cell(at * 50, at, 1)
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(OctdxError, match="cells in a sheet"):
        read(tmp_path / "far.xlsx")
    file = workbook(tmp_path / "a.xlsx", data=ROWS)
    monkeypatch.setattr(limits, "WHOLE_BYTES", file.stat().st_size)
    with pytest.raises(OctdxError, match="decompressed"):
        read(file)


@pytest.mark.parametrize(("suffix", "writer"), [("sav", "write_sav"), ("dta", "write_dta"), ("xpt", "write_xport")])
def test_study_databases_read_like_text(tmp_path, suffix, writer):
    rows = pd.DataFrame([ROWS[1], ["8", "OS", None, None, 24]], columns=ROWS[0])
    getattr(pyreadstat, writer)(rows, file := tmp_path / f"a.{suffix}")
    assert read(file) == read(TEXT)


def test_a_databases_own_labels_and_missing_codes_are_used(tmp_path):
    labels = {"eye": {1: "left", 2: "right"}, "label": {0: "control", 1: "case"}, "age": {99: "refused"}}
    rows = pd.DataFrame({"person_id": [1, 2], "eye": [1, 2], "label": [0, 1], "age": [50, 99]})
    pyreadstat.write_sav(rows, file := tmp_path / "a.sav", variable_value_labels=labels, missing_ranges={"age": [99]})
    assert read(file) == read("person_id,eye,label,age\n1,OS,0,50\n2,OD,1,\n")
    assert pick(read(file, codes={"eye": {1: "OD", 2: "OS"}}), "eye") == ["OD", "OS"]


def raw_scan(pattern, radii, number=0, patient=b"007"):
    """128 points whose RNFL is 25 pixels of 4 µm, apart from a missing first one."""
    header = struct.pack(
        "<12s3I3d2I2dId4sQiI16s16sI24sdI24sd",
        *(b"HSF-OCT-103", 128, len(radii), 1, 0.01, 0, 0.004, 1, 1, 0.01, 0.01, 30, 0, b"OS", 0, pattern, 256 + 1536),
        *(b"", b"", number, patient, 23408, 0, b"", 45323),
    )
    layers = np.repeat(np.float32([10, 99, 35]), 128)
    layers[0] = np.finfo(np.float32).max
    scans = (struct.pack("<12sI4d2If", b"", 1792, 4 - radius, 4, 4, 4, 3, 256, 28) for radius in radii)
    return header.ljust(2049, b"\0") + b"".join(
        each.ljust(256, b"\0") + layers.tobytes() + bytes(512) for each in scans
    )


@pytest.mark.slow
def test_raw_scans_give_their_circles(tmp_path):
    (file := tmp_path / "a.vol").write_bytes(raw_scan(6, [9, 1.75, 2.05, 2.35]))
    rows = read(file)
    assert pick(rows, "scan_diameter_mm") == pytest.approx([3.5, 4.1, 4.7])
    assert [rows[0][name] for name in ("person_id", "eye", "age", "quality")] == ["007", "OS", 60, 28]
    assert rows[0]["series"] == [None, *[pytest.approx(100)] * 127]
    for number, expected in ((52, "HEYEX-52"), (0, "a")):
        file.write_bytes(raw_scan(2, [1.75], number, patient=b""))
        assert pick(read(file), "person_id") == [expected]
    file.write_bytes(raw_scan(3, [1, 1]))
    assert pick(read(file), "reason") == ["not_scanned"]
    file.write_bytes(raw_scan(2, [1.75])[:-9])
    with pytest.raises(OctdxError, match="damaged"):
        read(file)


@pytest.mark.parametrize("suffix", ["xlsx", "xls", "ods", "sav", "dta", "sas7bdat", "xpt"])
@pytest.mark.parametrize("data", [b"", b"PK Zebedee" * 99], ids=["empty", "junk"])
def test_a_damaged_file_is_refused(tmp_path, suffix, data):
    (file := tmp_path / f"a.{suffix}").write_bytes(data)
    with pytest.raises(OctdxError, match=r"^A file is damaged"):
        read(file)


@pytest.mark.parametrize(
    ("suffix", "module", "extra"), [("sav", "pyreadstat", "statistics"), ("vol", "construct", "spectralis")]
)
def test_a_missing_extra_says_how_to_install_it(tmp_path, monkeypatch, suffix, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    (file := tmp_path / f"a.{suffix}").touch()
    with pytest.raises(ConfigurationError, match=rf"pip install '\.\[{extra}\]'"):
        read(file)
