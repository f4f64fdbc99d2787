"""The shapes and habits of studies' exports."""

from datetime import date

import pandas as pd
import pytest

from octdx.errors import ConfigurationError
from tests.unit.inputs.reading import check, frame, outcomes, pick, read

REDCAP = """\
record_id,redcap_event_name,redcap_repeat_instrument,dob,sex,eye,exam_date,rnfl_t,iop
1,first,,1960-05-01,F,,,,
1,first,pressure,,,OD,2020-05-01,,15
1,first,oct,,,OD,2020-05-01,70,
1,second,oct,,,OS,2022-05-01,72,
2,first,oct,,,OD,2020-05-01,80,
"""
FIELDS = "eid,31-0.0,21003-0.0,21003-1.0,501-0.0,502-0.0,501-1.0,502-1.0\n1,0,50,54,70,71,68,69\n2,1,60,,80,81,,\n"
BY_FIELD = {
    "person_id": "eid",
    "sex": "31-0.0",
    "age": "21003-{visit}.0",
    "rnfl_t_um": {"OS": "501-{visit}.0", "OD": "502-{visit}.0"},
}


def test_a_redcap_export_gives_each_scan_its_persons_demographics(tmp_path):
    (file := tmp_path / "a.csv").write_text(REDCAP)
    for given in (file, pd.read_csv(file)):
        rows = read(given, columns={"person_id": "record_id"})
        expected = ["not_scanned", "not_scanned", ("F", 60), ("F", 62), (None, None)]
        assert [row["reason"] or (row["sex"], row["age"]) for row in rows] == expected


def test_any_file_can_be_its_own_side_table(tmp_path):
    (file := tmp_path / "a.csv").write_text("person_id,sex,eye,rnfl_t\n1,F,,\n1,,OD,70\n")
    rows = read(file, covariates={"people": {"input": str(file)}})
    assert [row["reason"] or (row["sex"], row["notes"]) for row in rows] == ["not_scanned", ("F", None)]


def test_a_layout_says_which_field_is_which_eye_and_visit():
    rows = read(FIELDS, columns=BY_FIELD, codes={"sex": {0: "F", 1: "M"}})
    found = [(row["visit"], row["eye"], row["reason"] or (row["sex"], row["age"], row["rnfl_t_um"])) for row in rows]
    assert found == [
        *((0, "OD", ("F", 50, 71)), (0, "OS", ("F", 50, 70)), (1, "OD", ("F", 54, 69)), (1, "OS", ("F", 54, 68))),
        *((0, "OD", ("M", 60, 81)), (0, "OS", ("M", 60, 80)), (1, "OD", "not_scanned"), (1, "OS", "not_scanned")),
    ]


def test_visits_in_names_combine_with_an_eye_column_or_with_marks():
    columns = {"rnfl_t_um": "T_v{visit}"}
    rows = read("person_id,eye,T_v1,T_v12\na,OS,70,60\n", columns=columns)
    assert [(row["visit"], row["eye"], row["rnfl_t_um"]) for row in rows] == [(1, "OS", 70), (12, "OS", 60)]
    rows = read("person_id,T_v1_R,T_v1_L,T_v2_R,T_v2_L\na,70,71,60,61\n", columns=columns)
    assert pick(rows, "rnfl_t_um") == [70, 71, 60, 61]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"rnfl_t_um": {"OS": "501-0.0", "OD": "502-0.0"}}, "same measurements"),
        ({"rnfl_t_um": {"OS": "501-0.0", "OD": "501-0.0"}}, "same column"),
        ({"rnfl_t_um": {"OS": "601-{visit}.0", "OD": "602-{visit}.0"}}, "no such column"),
    ],
)
def test_fields_that_would_give_two_scans_one_value_are_refused(columns, message):
    with pytest.raises(ConfigurationError, match=message):
        read(FIELDS, columns=BY_FIELD | columns)


def test_a_point_without_its_eye_is_refused():
    points = {f"{eye}_rnfl_{point}": [80] for eye in "RL" for point in range(126)} | {"rnfl_126": 1, "rnfl_127": 1}
    with pytest.raises(ConfigurationError, match="Mark every point"):
        read(pd.DataFrame({"person_id": "a", **points}))


def test_everyday_words_are_read():
    assert outcomes("eye", ["Right eye", "LE"]) == ["OD", "OS"]
    assert outcomes("label", ["Case", "control", "Unknown"]) == [1, 0, None]
    assert outcomes("sex", ["U", "Not stated", "Other", "Prefer not to say", "w"]) == [*[None] * 4, "unreadable_value"]
    assert outcomes("age", ["90+", ">89", "≥ 85", "90 or older", "65+"]) == [90, 90, 85, 90, "unreadable_value"]
    assert outcomes("age", ["65+", "40.5", "x"], codes={"age": {"65+": 70, "x": ""}}) == [70, 40.5, None]


def test_one_column_may_have_its_own_decimal_mark():
    text = 'person_id,eye,age,al\na,OD,50.5,"23,5"\n'
    assert 'decimal = { "*" = ".", "axial_length_mm" = "," }' in read(text)[0]["detail"]
    for marks in ({"axial_length_mm": ","}, {"*": ",", "a?e": "."}):
        assert [(row["age"], row["axial_length_mm"]) for row in read(text, decimal=marks)] == [(50.5, 23.5)]


@pytest.mark.parametrize("born", ["1900-01-01", "01/01/1900", "30.12.1899", "0001-01-01", date(1901, 1, 1)])
def test_a_placeholder_is_no_birth_date(born):
    (row,) = read(frame(dob=[born], exam_date=["2015-06-01"]))
    assert (row["age"], row["reason"]) == (None, None)


def test_a_birth_date_that_may_be_a_placeholder_refuses_a_file_in_which_it_piles_up():
    born = [*["01.01.1970"] * 12, *(f"{year}-01-01" for year in range(1940, 1968))]
    rows = frame(dob=born, exam_date="2020-01-01")
    with pytest.raises(ConfigurationError, match=r'missing = \{ "birth_date" = \["1970-01-01"\]'):
        check(rows)
    assert pick(read(rows, missing={"birth_date": "1970-01-01"}), "age")[11:13] == [None, 80]
    assert check(rows, as_measured="birth_date") == 40
    assert check(frame(dob=["1969-01-01", "1970-01-01"] * 20, exam_date="2020-01-01")) == 40  # only the year is known


def test_a_visits_name_matters_only_where_there_is_no_date():
    rows = frame(visit=["screening"] * 2, exam_date=["2020-01-01", None])
    assert pick(read(rows), "reason") == [None, "needs_layout"]
    assert pick(read(rows, codes={"visit": {"screening": 0}}), "visit") == [0, 0]


@pytest.mark.parametrize(
    ("name", "expected"), [("visit", [-1, None, -3]), ("follow_up_years", [-1, -1, -3])], ids=["same", "nearest"]
)
def test_a_side_table_is_matched_by_visit(tmp_path, name, expected):
    (file := tmp_path / "bio.csv").write_text(f"person_id,{name},spherical_equivalent_d\na,1,-1\na,4,-3\n")
    rows = read(f"person_id,eye,{name}\na,OD,1\na,OD,1.5\na,OD,4\n", covariates={"bio": {"input": str(file)}})
    assert pick(rows, "spherical_equivalent_d") == expected  # which, unlike biometry, carries to no other visit
