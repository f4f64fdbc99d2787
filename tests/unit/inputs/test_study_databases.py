"""SPSS, Stata and SAS files say what their own programs show."""

from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.layout import Layout
from octdx.inputs.people import read_people
from octdx.schema.rows import OTHER_ID
from octdx.storage import Location
from tests.unit.inputs.reading import check, frame, pick, read

MEANINGS = {
    "person_id": {f"AB-{number}": f"AB-{number}" for number in (3, 30, 12, 1)},
    "eye": {"Right eye": "OD", "Left eye": "OS"},
    "sex": {"Female": "F", "Male": "M", "Not stated": None},
    "label": {"Case": 1, "Control": 0},
    "site": {"Graz": "Graz", "Linz": "Linz"},
    "age": {"61.5": 61.5, "7": 7, "90+": 90, "Refused": None},
    "ward": {"North": "North", "2": "2"},
}


def saved(folder, rows, suffix="sav", **about):
    writer = {"sav": pyreadstat.write_sav, "dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport}[suffix]
    writer(rows, file := Path(folder) / f"a.{suffix}", **about)
    return file


@settings(max_examples=25)
@given(st.sampled_from(["dta", "sav"]), st.integers(1, 6), st.data())
def test_random_labelled_tables_are_read_as_pandas_shows_them(suffix, count, data):
    labels, rows = {}, {}
    for name, meanings in MEANINGS.items():
        codes = data.draw(st.lists(st.integers(-3, 99), min_size=len(meanings), max_size=len(meanings), unique=True))
        labels[name] = dict(zip(codes, meanings, strict=True))
        rows[name] = data.draw(st.lists(st.sampled_from(codes), min_size=count, max_size=count))
    with TemporaryDirectory() as folder:
        file = saved(folder, pd.DataFrame(rows), suffix, variable_value_labels=labels)
        shown = pd.read_stata(file) if suffix == "dta" else pd.read_spss(file)
        found = read(file, keep=["ward"])
    assert pick(found, "reason") == [None] * count
    for name, meanings in MEANINGS.items():
        assert pick(found, "keep:ward" if name == "ward" else name) == [meanings[each] for each in shown[name]]


@pytest.mark.parametrize(
    ("name", "cells", "labels", "codes", "expected"),
    [
        ("label", [0, 1], {0: "Affected", 1: "Control"}, {0: "yes", 1: "no"}, [1, 0]),
        ("label", [0, 1], {0: "Affected", 1: "Control"}, {"affected": "yes"}, [1, 0]),
        ("label", [0, 1], {0: "None", 1: "Case"}, {0: "no", 1: "yes"}, [0, 1]),
        ("sex", ["M", "H"], {"M": "Mujer", "H": "Hombre"}, {"M": "F", "H": "M"}, ["F", "M"]),
        ("age", [1, 2], {1: "40-49", 2: "50-59"}, {1: 45, 2: 55}, [45, 55]),
        ("visit", [1, 2], {1: "12 months", 2: "6 months"}, {1: 12, 2: 6}, [12, 6]),
    ],
)
def test_an_unknown_label_asks_for_codes(tmp_path, name, cells, labels, codes, expected):
    file = saved(tmp_path, frame(**{name: cells}), variable_value_labels={name: labels})
    with pytest.raises(ConfigurationError, match=f"{name} has a value label .* codes = "):
        check(file)
    assert pick(read(file, codes={name: codes}), name) == expected


def test_a_code_without_a_label_has_no_default_meaning(tmp_path):
    file = saved(tmp_path, frame(label=[0, 1]), variable_value_labels={"label": {1: "Control"}})
    assert [row["reason"] or row["label"] for row in read(file)] == ["needs_layout", 0]


def test_each_eyes_column_has_its_own_labels(tmp_path):
    rows = pd.DataFrame({"person_id": ["a"], "rnfl_t_R": 70, "rnfl_t_L": 80, "label_R": 1, "label_L": 1})
    file = saved(tmp_path, rows, variable_value_labels={"label_R": {1: "Case"}, "label_L": {1: "Control"}})
    assert pick(read(file), "label") == [1, 0]


def test_a_labelled_id_keeps_its_other_form(tmp_path):
    file = saved(tmp_path, frame(person_id=[4, 5]), "dta", variable_value_labels={"person_id": {4: "K-9"}})
    assert [(row["person_id"], row["scan:other_id"]) for row in read(file)] == [("K-9", "4"), ("5", "5")]
    by_code = read(file, codes={"person_id": {}})
    assert [(row["person_id"], row["scan:other_id"]) for row in by_code] == [("4", "K-9"), ("5", None)]
    assert read_people(Location.of(file), Layout()).to_pylist() == ["K-9", "5"]


def test_a_stata_float_has_seven_digits(tmp_path):
    rows = frame(person_id=np.float32([1234567, 20240001, 20240002]), age=np.float32([57.4] * 3))
    rows.to_stata(file := tmp_path / "a.dta", write_index=False)
    found = read(file)
    assert [row["reason"] or row["person_id"] for row in found] == ["1234567", *["unreadable_value"] * 2]
    assert found[0]["age"] == 57.4


DAY = date(2021, 7, 9)
DAYS = (DAY - date(1960, 1, 1)).days


@pytest.mark.parametrize(
    ("suffix", "display", "number"),
    [
        *(("dta", each, DAYS) for each in ("%td", "%d", "%-tdMon_dd,_CCYY", "%dD_m_Y")),
        *(("dta", each, (DAYS + 0.9) * 86_400_000) for each in ("%tc", "%tCDDmonCCYY_HH:MM")),
        *(("xpt", each, DAYS) for each in ("DATE9.", "DDMMYYP10.", "WEEKDATX29.", "E8601DA10.", "MONYY7.")),
        *(("xpt", each, (DAYS + 0.9) * 86_400) for each in ("DATETIME20.", "DATEAMPM22.", "DTDATE9.", "E8601DT19.")),
        *(("sav", each, (DAY - date(1582, 10, 14)).days * 86_400) for each in ("EDATE10", "ADATE8", "DATETIME20")),
    ],
)
def test_every_format_of_dates_is_read(tmp_path, suffix, display, number):
    rows = frame(dob=[float(number), np.nan, 1e18]).rename(columns={"dob": "exam_date"})
    found = read(saved(tmp_path, rows, suffix, variable_format={"exam_date": display}))
    assert [row["reason"] or row["exam_date"] for row in found] == [DAY, None, "implausible_value"]


def test_kept_times_keep_their_time_of_day(tmp_path):
    rows = frame(seen=[(DAYS + 0.5) * 86_400], at=[34_200.0])
    (row,) = read(
        saved(tmp_path, rows, "xpt", variable_format={"seen": "DATETIME20.", "at": "TIME8."}), keep=["seen", "at"]
    )
    assert (row["keep:seen"], row["keep:at"]) == ("2021-07-09 12:00:00", "09:30:00")


def test_labels_may_have_decimal_commas_beside_plain_numbers(tmp_path):
    file = saved(tmp_path, frame(age=[1, 60.5]), variable_value_labels={"age": {1: "50,5"}})
    assert pick(read(file, decimal=","), "age") == [50.5, 60.5]


@pytest.mark.parametrize("codes", [{"": "no"}, {"9": ""}, {"unsure": ""}])
def test_codes_that_replace_no_label_leave_the_labels_in_force(tmp_path, codes):
    rows = pd.DataFrame({"person_id": ["a", "b"], "eye": "OD", "label": [0, 1]})
    file = saved(tmp_path, rows, variable_value_labels={"label": {0: "Case", 1: "Control"}})
    assert pick(read(file, codes={"label": codes}), "label") == [1, 0]


@pytest.mark.parametrize("period", ["tw", "tm", "tq", "th", "ty"])
def test_statas_periods_are_their_first_day(tmp_path, period):
    days = pd.to_datetime(["1955-11-20", "2026-05-17", None])
    rows = pd.DataFrame({"person_id": ["a", "b", "c"], "eye": "OD", "exam_date": days})
    rows.to_stata(file := tmp_path / "a.dta", write_index=False, convert_dates={"exam_date": period})
    assert pick(read(file), "exam_date") == [*pd.read_stata(file)["exam_date"][:2].dt.date, None]


def test_a_code_that_is_another_persons_label_is_no_second_id(tmp_path):
    rows = pd.DataFrame({"person_id": [0, 1, 2], "eye": "OD"})
    found = read(saved(tmp_path, rows, variable_value_labels={"person_id": {0: "1", 1: "2", 2: "3"}}))
    assert pick(found, OTHER_ID) == ["0", None, None]


def test_codes_that_differ_only_in_case_are_not_merged(tmp_path):
    rows = pd.DataFrame({"person_id": ["x", "X"], "eye": "OD"})
    with pytest.raises(OctdxError, match="differ only in case"):
        read(saved(tmp_path, rows, variable_value_labels={"person_id": {"x": "AB-1", "X": "AB-2"}}))
