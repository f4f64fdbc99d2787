from datetime import UTC, date, datetime, timedelta

import pandas as pd
import pyarrow as pa
import pytest

from octdx.scoring.visits import choose_scans
from tests.unit.inputs.reading import frame, outcomes, pick, read
from tests.unit.inputs.test_visits import SCAN, SCHEMA


def test_unambiguous_dates_need_no_layout():
    spellings = [
        *("25/02/2024", "2/25/2024 9:30 PM", "25.2.2024", "25-02-2024T09:30", "2024年2月25日", "25 Feb 2024"),
        *("Feb 25, 2024", "25-FEB-24", "25FEB2024:09:30:00", "Sunday, February 25th, 2024", "2024-Feb-25"),
    ]
    assert outcomes("exam_date", spellings) == [date(2024, 2, 25)] * len(spellings)


def test_other_rows_never_settle_an_ambiguous_date():
    cells = ["25/02/2024", "01/02/2024", "02/02/2024", "25/02/24", "25/25/2024", "00/00/0000"]
    expected = [date(2024, 2, 25), "needs_layout", date(2024, 2, 2), "needs_layout", "unreadable_value", None]
    assert outcomes("exam_date", cells) == expected


@pytest.mark.parametrize("pattern", ["%d.%m.%Y", "%d.%m.%y"])
def test_a_two_digit_birth_year_is_the_last_before_the_exam_unless_it_could_be_a_centenarians(pattern):
    born = ["01.02.55", "01.02.75", "29.02.00", "01.02.10", "01.02.30", "01.02.22", "01.02.2022", "01-Feb-55"]
    rows = read(frame(dob=born, exam_date=["01.02.2024"] * 8), date_format=pattern)
    assert [row["reason"] or row["age"] for row in rows] == [69, 49, 23.9, 14, 94, "unreadable_value", 2, 69]


@pytest.mark.parametrize("born", ["2455-01-01", "1 Jan 2455", date(2455, 1, 1)])
def test_a_mistyped_century_is_implausible(born):
    cells = pd.array([born], "date32[pyarrow]" if isinstance(born, date) else "str")
    assert pick(read(frame(dob=cells, exam_date=["2024-02-01"])), "reason") == ["implausible_value"]


def test_an_empty_age_is_filled_from_the_birth_date():
    rows = read(frame(age=[33, None, None], dob=["1964-02-01", "1964-02-01", "junk"], exam_date=["2024-02-01"] * 3))
    assert [row["reason"] or row["age"] for row in rows] == [33, 60, "unreadable_value"]


def test_a_future_exam_is_rejected_after_the_step_that_is_cached():
    today = datetime.now(UTC).date()
    days = [today, today + timedelta(30)]
    assert pick(read(frame(exam_date=days)), "reason") == [None, None]
    used, rejects = choose_scans(pa.Table.from_pylist([SCAN | {"exam_date": day} for day in days], SCHEMA))
    assert (used.tolist(), rejects["reason"].to_pylist()) == ([0], ["implausible_value"])
