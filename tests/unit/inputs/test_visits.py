from datetime import date
from itertools import permutations

import pyarrow as pa
import pytest

from octdx.scoring.deciding import describe_results
from octdx.scoring.visits import choose_scans

DAY, LATER = date(2020, 1, 1), date(2025, 1, 1)
SCAN = {
    "person_id": "a",
    "eye": "OD",
    "exam_date": DAY,
    "visit": 1.0,
    "follow_up_years": 0.0,
    "age": 50.0,
    "scan:age_undated": False,
    "sex": "F",
    "site": "x",
    "quality": 20.0,
    "scan:hash": 0,
    "source_file": "a.csv",
    "source_row": 1,
    "precedence": 0,
    "keep:ward": "B",
}
SCHEMA = pa.Table.from_pylist([SCAN | dict.fromkeys(["reason", "detail", "notes"], "") | {"n_scans": 1}]).schema
SUPERSEDED, CONFLICT = "superseded", "identity_conflict"


def rows_of(changes):
    return pa.Table.from_pylist([SCAN | change for change in changes], SCHEMA)


@pytest.mark.parametrize(
    ("changes", "reasons"),
    [
        ([{"quality": 30, "scan:hash": 9}, {}, {"quality": None}], [None, SUPERSEDED, SUPERSEDED]),
        ([{"scan:hash": 1}, {"scan:hash": -1}, {"eye": "OS"}], [SUPERSEDED, None, None]),
        ([{"source_file": "b.csv"}, {"source_row": 3}, {"source_row": 2}], [SUPERSEDED, SUPERSEDED, None]),
        ([{"quality": 30, "precedence": 1}, {"precedence": 0}], [SUPERSEDED, None]),
        (
            [{"keep:ward": "A", "scan:hash": 1}, {}, {"keep:ward": None, "source_row": 0}],
            [SUPERSEDED, None, SUPERSEDED],
        ),
        ([{"exam_date": date(2999, 1, 1)}, {}], ["implausible_value", None]),
        ([{"exam_date": None, "quality": 30}, {"exam_date": None}, {}], [None, SUPERSEDED, None]),
        ([{}, {"eye": "OS", "sex": "M"}, {"person_id": "b"}], [CONFLICT, CONFLICT, None]),
        ([{}, {"age": 51}, {"exam_date": LATER, "age": 55}], [CONFLICT, CONFLICT, None]),
        (
            [{"exam_date": None}, {"exam_date": None, "visit": 2}, {}, {"visit": 2, "quality": 1}],
            [None] * 3 + [SUPERSEDED],
        ),
        ([{"scan:age_undated": True}, {"eye": "OS", "age": 53, "scan:age_undated": True}], [None, None]),
        ([{}, {"eye": "OS", "site": "y"}], [CONFLICT, CONFLICT]),
        ([{}, {"eye": "OS", "age": 50.1, "sex": None, "site": None}], [None, None]),
        ([{}, {"exam_date": LATER, "site": "y", "age": 55}], [None, None]),
        ([{}, {"exam_date": LATER, "site": "y", "age": 70}], [CONFLICT, CONFLICT]),
    ],
)
def test_the_choice_does_not_depend_on_order(changes, reasons):
    for order in permutations(range(len(changes))):
        rows = rows_of([changes[at] for at in order]).append_column("number", [order])
        used, rejects = choose_scans(rows)
        found = [*rows.take(used).to_pylist(), *rejects.to_pylist()]
        assert [row["reason"] for row in sorted(found, key=lambda row: row["number"])] == reasons


def test_scans_are_sorted_by_person_visit_and_eye():
    changes = [{"person_id": "b"}, {"exam_date": LATER}, {"eye": "OS"}, {}, {"exam_date": None}]
    assert choose_scans(rows_of(changes)).order.tolist() == [4, 3, 2, 1, 0]


@pytest.mark.parametrize(
    ("changes", "latest"),
    [
        ([{"exam_date": None}, {}, {"exam_date": LATER}, {"person_id": "b", "exam_date": None}], [0, 0, 1, 1]),
        ([{}, {"eye": "OS"}, {"eye": "OS", "exam_date": LATER}], [1, 0, 1]),
        ([{"n_scans": 2}, {"exam_date": LATER}], [1, 1]),
        ([{"n_scans": 2}, {"n_scans": 2, "exam_date": LATER}], [0, 1]),
        ([{"eye": None}, {"eye": None, "exam_date": LATER}], [0, 1]),
        ([{}, {"exam_date": LATER, "sex": "M"}], [1, 1]),
    ],
    ids=["undated", "other eye rescanned", "one of two rescanned", "both rescanned", "no eyes", "two people"],
)
def test_the_latest_exam_follows_each_eye(changes, latest):
    assert describe_results(rows_of(changes))["is_latest_exam"].to_pylist() == latest


def test_no_scans_make_no_visits():
    for nothing in (rows_of([]), pa.Table.from_batches([], SCHEMA)):
        assert choose_scans(nothing).order.size == len(describe_results(nothing)) == 0
