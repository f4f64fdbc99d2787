"""Damage that looks like an ordinary file is refused, and never read as one."""

from datetime import datetime

import pandas as pd
import pytest

from octdx.errors import ConfigurationError
from tests.running import command
from tests.unit.inputs.reading import check, pick, read


def test_a_number_split_at_its_comma_is_no_delimiter_at_the_end_of_the_line():
    def reasons(last, *lines):
        return pick(read("\n".join([f"person_id,eye,axial_length_mm,rnfl_g_um,{last}", *lines, ""])), "reason")

    assert reasons("remark", "a,OD,24,15,98,", "b,OD,22,80,91,") == ["malformed_row"] * 2
    assert reasons("remark", "a,OD,24.15,98,fine,", "b,OD,22.80,91,,") == [None] * 2
    assert reasons("age", "a,OD,24.15,98,61,", "b,OD,22.80,91,70,") == [None] * 2


@pytest.mark.parametrize(
    "converted", [[46085, 46024], [*(datetime(2026, month, 4) for month in (1, 2, 3)), datetime(2026, 6, 20)]]
)
def test_swapped_dates_are_found_among_day_numbers_and_beside_a_later_entry(tmp_path, converted):
    dates = [*converted, "28/01/2026"]
    pd.DataFrame({"person_id": range(len(dates)), "eye": "OD", "exam_date": dates}).to_excel(
        file := tmp_path / "a.xlsx"
    )
    with pytest.raises(ConfigurationError, match="swapped day and month"):
        read(file)


def test_a_placeholder_birth_date_is_found_with_a_two_digit_year():
    rows = pd.DataFrame({"person_id": range(25), "eye": "OD", "exam_date": "05.03.24", "birth_date": "01.01.00"})
    with pytest.raises(ConfigurationError, match=r'missing = { "birth_date" = \["2000-01-01"\] }'):
        check(rows, date_format="%d.%m.%y")
    assert pick(read(rows, date_format="%d.%m.%y", missing={"birth_date": ["2000-01-01"]}), "age") == [None] * 25


def test_undated_redcap_events_are_visits():
    rows = pd.DataFrame({"person_id": "a", "eye": "OD", "redcap_event_name": ["start", "year_2"], "rnfl_g_um": 90})
    with pytest.raises(ConfigurationError, match="Give the visits numbers"):
        check(rows)
    assert pick(read(rows, codes={"visit": {"start": 0, "year_2": 1}}), "visit") == [0, 1]


def test_a_misspelt_name_for_one_eye_is_refused():
    rows = pd.DataFrame({"person_id": ["a"], "f1": 23.0, "f2": 24.0, "f3": 90.0, "f4": 91.0})
    columns = {"axial_length_mm": {"OD": "f1", "OS": "f22"}, "rnfl_g_um": {"OD": "f3", "OS": "f4"}}
    with pytest.raises(ConfigurationError, match="'f22', but the file has no such column"):
        read(rows, columns=columns)


def test_check_shows_nobody_from_a_file_of_words_without_a_header(tmp_path):
    (file := tmp_path / "a.csv").write_text("Quennell,Ada,OD,F,AL\nOrmerod,Bram,OS,M,TX\n")
    done = command("check", "glaucoma", file)
    assert done.returncode and "Quennell" not in done.stdout + done.stderr


def test_check_drafts_no_format_for_dates_in_two_orders(tmp_path):
    lines = [
        "person_id,eye,exam_date,birth_date,rnfl_g_um",
        "a,OD,27/03/2025,03/04/1960,90",
        "b,OD,02/03/2025,04/28/1955,88",
    ]
    (file := tmp_path / "a.csv").write_text("\n".join([*lines, ""]))
    assert 'date_format = "?"' in command("check", "glaucoma", file).stdout
