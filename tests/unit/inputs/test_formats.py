import gzip
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from octdx.errors import OctdxError
from octdx.inputs.formats import parser
from tests.unit.inputs.reading import frame, pick, read

TEXT = "person_id,eye,exam_date,age,sex,label,axial.length,site\n7,OD,2024-02-01,50,F,1,23.45,\n8,OS,,,,,24.35,\n"
TABLE = pa.table(
    {
        "person_id": ["7", "8"],
        "eye": ["OD", "OS"],
        "exam_date": [date(2024, 2, 1), None],
        "age": [50.0, None],
        "sex": ["F", None],
        "label": [1, None],
        "axial.length": [23.45, 24.35],
        "site": [None, None],
    }
)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.tsv", TEXT.replace(",", "\t").encode()),
        ("a.CSV", TEXT.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.csv.gz", gzip.compress(TEXT.encode(), mtime=0)),
    ],
    ids=["tabs", "excel", "gzip"],
)
def test_dialects_give_the_same_scans(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert read(tmp_path / name) == read(TEXT)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *(("person_id", pa.array([7, 8]).cast(type_)) for type_ in ("uint8", "float64", "large_string")),
        ("person_id", pa.array([Decimal(7), Decimal(8)])),
        ("eye", pa.array([b"OD", b"OS"])),
        ("eye", pa.array(["OD", "OS"], pa.string_view())),
        ("sex", pa.array(["F", None]).dictionary_encode()),
        ("exam_date", pa.array([pd.Timestamp("2024-02-01 23:30", tz="America/Lima"), None])),
        ("exam_date", pa.array([20240201.0, None])),
        ("age", pa.array([50, None], pa.int8())),
        ("label", pa.array([True, None])),
        ("axial.length", pa.array([23.45, 24.35], pa.float32())),
        ("axial.length", pa.array([Decimal("23.45"), Decimal("24.35")], pa.decimal128(38, 18))),
        ("site", pa.nulls(2, pa.float64())),
    ],
)
def test_stored_types_give_the_same_scans_and_hashes(tmp_path, name, cells):
    table = TABLE.drop_columns(name).append_column(name, cells)
    pq.write_table(table, tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == read(table.to_pandas()) == read(TEXT)


@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame.convert_dtypes,
        lambda rows: rows.convert_dtypes(dtype_backend="pyarrow"),
        lambda rows: rows.astype(object),
        lambda rows: rows.astype("category"),
        lambda rows: rows.set_index(["person_id", "eye"]),
        lambda rows: rows.set_index("person_id", drop=False),
        lambda rows: rows.drop(columns="site"),
    ],
)
def test_frames_give_the_same_scans_and_hashes(convert):
    assert read(convert(TABLE.to_pandas())) == read(TEXT)


def test_the_hash_tells_values_and_their_columns_apart():
    rows = read(frame(age=[20, 30, 20, 0, None, 20], quality=[30, 20, 31, 30, 30, 30]))
    hashes = pick(rows, "scan:hash")
    assert len(set(hashes)) == 5
    assert hashes[0] == hashes[-1]


def test_row_groups_keep_their_rows_numbers(tmp_path):
    table = pa.Table.from_pandas(frame(5, **{f"rnfl_{point}": 90.0 for point in range(128)}))
    with pq.ParquetWriter(file := tmp_path / "a.parquet", table.schema) as writer:
        for part in (table[:0], table[:2], table[:0], table[2:4], table[4:]):
            writer.write_table(part)
    parts = [read(file, parts=groups) for groups in (range(1), range(1, 3), range(3, 5))]
    assert [pick(part, "source_row") for part in parts] == [[], [1, 2], [3, 4, 5]]
    assert [row for part in parts for row in part] == read(file)


@pytest.mark.parametrize("rows_in_batch", [1, 4, 7, 100])
def test_strips_of_columns_keep_in_step_where_dictionaries_change(rows_in_batch, tmp_path, monkeypatch):
    points = {f"rnfl_{point}": np.arange(30, dtype="f4") + point for point in range(128)}
    whole = frame(30, **points, site=[f"site {row}" for row in range(30)], age=np.arange(30.0))
    whole = whole[np.random.default_rng(0).permutation(whole.columns)]
    parts = [pa.table(whole[start : start + 5].astype({"site": "category"})) for start in range(0, 30, 5)]
    with pq.ParquetWriter(file := tmp_path / "a.parquet", parts[0].schema) as writer:
        for part in parts:
            writer.write_table(part)
    expected = read(whole)
    monkeypatch.setattr(parser, "BATCH_CELLS", rows_in_batch * len(whole.columns))
    monkeypatch.setattr(parser, "_STRIP_CELLS", 1)
    assert read(file) == expected
    assert expected[29]["series"] == [29 + point for point in range(128)]


def test_input_without_rows_gives_no_scans(tmp_path):
    pq.ParquetWriter(tmp_path / "a.parquet", TABLE.schema).close()
    assert read(tmp_path / "a.parquet") == read(TABLE[:0].to_pandas()) == read("person_id,eye\n") == []


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.parquet", b"Zebedee"),
        ("a.csv.gz", b"Zebedee"),
        ("a.csv.gz", gzip.compress(TEXT.encode())[:-9]),
        ("a.csv", b""),
    ],
    ids=["not parquet", "not gzip", "cut short", "empty"],
)
def test_a_damaged_file_is_named_apart_from_the_message(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(OctdxError, match=r"^A file is (damaged|empty)") as error:
        read(tmp_path / name)
    assert error.value.file == str(tmp_path / name)
