from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest

from octdx.errors import OctdxError
from tests.unit.inputs.reading import frame, outcomes, pick, read

UNREADABLE, IMPLAUSIBLE, UNCLEAR, MISSING = "unreadable_value", "implausible_value", "needs_layout", "missing_value"
DAY = date(2024, 2, 1)


@pytest.mark.parametrize(
    ("name", "layout", "expected"),
    [
        ("person_id", {}, {"007": "007", " 7 ": "7", "1e5": "1e5", "7.0": "7", "": MISSING, "NA": MISSING}),
        ("person_id", {}, {"1.23E+11": UNREADABLE, "1E+11": UNREADABLE, '7"': UNREADABLE, "Mean": UNREADABLE}),
        ("site", {}, {"Ko\N{COMBINING DIAERESIS}ln": "Köln", "Köln": "Köln", "NA": "NA", " ": None}),
        ("age", {}, {" 5.5 ": 5.5, "+5": 5, "1e1": 10, "n/a": None, "NaN": None, "": None, "5,5": UNCLEAR}),
        ("age", {}, {"inf": IMPLAUSIBLE, "1e999": IMPLAUSIBLE, "999": IMPLAUSIBLE, "5 y": UNREADABLE}),
        ("age", {"decimal": ","}, {"5,5": 5.5, "5": 5, "1.005": UNCLEAR, ".": None}),
        ("disc_fovea_angle_deg", {}, {"-7": -7, "\N{MINUS SIGN}7": -7}),
        ("eye", {}, {"r": "OD", " Left ": "OS", "1": UNCLEAR, "OU": UNREADABLE, "NA": MISSING}),
        ("eye", {"codes": {"eye": {1: "left", 2.0: "OD"}}}, {"1.0": "OS", "2": "OD", "R": "OD", "3": UNCLEAR}),
        ("sex", {"codes": {"sex": {"H": "M", "M": "F", "U": ""}}}, {"h": "M", "M": "F", "U": None}),
        ("label", {}, {"1.0": 1, "No": 0, "TRUE": 1, "": None, "2": UNCLEAR}),
        (
            "label",
            {"codes": {"label": {"+": "yes", "-": "no", "none": "no"}}},
            {"+": 1, "-": 0, "None": 0, "1": UNCLEAR},
        ),
        ("exam_date", {}, {"2024-02-01": DAY, "2024/2/1": DAY, "20240201": DAY, "2024-02-01T23:30:00-05:00": DAY}),
        ("exam_date", {}, {"01/02/2024": UNCLEAR, "2024-02-30": UNREADABLE, "9999-12-31": IMPLAUSIBLE, "NA": None}),
        ("exam_date", {"date_format": "%d/%m/%Y"}, {"1/2/2024 9:30": DAY, "2024-02-01": DAY, "1/13/2024": UNREADABLE}),
        ("exam_date", {"date_format": "%Y-%d-%m"}, {"2024-01-02T09:30": DAY}),
        ("exam_date", {"date_format": "%d %b %Y"}, {"1 Feb 2024 09:30": DAY}),
        ("exam_date", {"date_format": "%d%m%Y"}, {"01022024": DAY, "1022024": UNREADABLE}),
    ],
)
def test_a_cell_is_read_alike_alone_and_among_others(name, layout, expected):
    assert outcomes(name, list(expected), **layout) == list(expected.values())
    assert [outcomes(name, [cell], **layout)[0] for cell in expected] == list(expected.values())


def test_float_ids_keep_their_digits_or_are_rejected():
    ids = [7.0, 1234567890123.0, 7.5, np.nan, 2.0**60]
    assert outcomes("person_id", ids) == ["7", "1234567890123", "7.5", MISSING, UNREADABLE]
    assert outcomes("person_id", np.float32([7, 123456789])) == ["7", UNREADABLE]


def test_a_stray_type_in_a_frame_spoils_only_its_row():
    assert outcomes("age", [50, "x", 60.5, None, True]) == [50, UNREADABLE, 60.5, None, UNREADABLE]
    assert outcomes("exam_date", [datetime(2024, 2, 1), 45000, pd.NaT]) == [DAY, UNREADABLE, None]
    assert outcomes("person_id", [2**70, 1]) == [str(2**70), "1"]
    assert outcomes("age", [True, False]) == [UNREADABLE] * 2


def test_a_timestamp_has_the_day_of_its_own_zone():
    times = [pd.Timestamp("2024-02-01 23:30", tz="America/Lima"), pd.Timestamp("2024-02-01 00:30", tz="Asia/Tokyo")]
    assert outcomes("exam_date", times) == [DAY, DAY]
    assert [outcomes("exam_date", [time]) for time in times] == [[DAY], [DAY]]


def test_age_comes_from_the_birth_date_which_goes_no_further():
    rows = read(frame(dob=["1964-02-01", "1964-02-10", "", "2030-01-01"], exam_date=["2024-02-01"] * 4))
    assert [row["reason"] or row["age"] for row in rows] == [60, 59.9, None, IMPLAUSIBLE]
    assert "birth_date" not in rows[0]
    assert pick(read(frame(dob=["junk"], exam_date=["2024-02-01"], age=[33])), "age") == [33]


@pytest.mark.parametrize("name", ["eye", "sex", "age", "exam_date", "label"])
def test_messages_never_quote_a_cell(name):
    details = pick(read(frame(**{name: ["Zebedee", "4711", "47,11", "17/03/4711"]})), "detail")
    with pytest.raises(OctdxError, match=name) as error:
        read(frame(**{name: [["Zebedee"]]}))
    assert not any(cell in text for text in (*details, str(error.value)) for cell in ("Zebedee", "47"))
