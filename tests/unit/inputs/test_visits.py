from datetime import date
from itertools import permutations

import numpy as np
import pyarrow as pa
import pytest

from octdx.scoring.visits import is_latest_exam, resolve_visits

DAY, LATER = date(2020, 1, 1), date(2025, 1, 1)
SCAN = {
    "person_id": "a",
    "eye": "OD",
    "exam_date": DAY,
    "age": 50.0,
    "sex": "F",
    "site": "x",
    "quality": 20.0,
    "scan:hash": 0,
    "source_file": "a.csv",
    "source_row": 1,
}
SCHEMA = pa.Table.from_pylist([SCAN]).schema
SUPERSEDED, CONFLICT = "superseded", "identity_conflict"


def resolve(changes):
    return resolve_visits(pa.Table.from_pylist([SCAN | change for change in changes], SCHEMA))


@pytest.mark.parametrize(
    ("changes", "reasons"),
    [
        ([{"quality": 30, "scan:hash": 9}, {}, {"quality": None}], [None, SUPERSEDED, SUPERSEDED]),
        ([{"scan:hash": 1}, {"scan:hash": -1}, {"eye": "OS"}], [SUPERSEDED, None, None]),
        ([{"source_file": "b.csv"}, {"source_row": 3}, {"source_row": 2}], [SUPERSEDED, SUPERSEDED, None]),
        ([{"exam_date": None, "quality": 30}, {"exam_date": None}, {}], [None, SUPERSEDED, None]),
        ([{}, {"eye": "OS", "sex": "M"}, {"person_id": "b"}], [CONFLICT, CONFLICT, None]),
        ([{}, {"age": 51}, {"exam_date": LATER, "age": 55}], [CONFLICT, CONFLICT, None]),
        ([{}, {"eye": "OS", "site": "y"}], [CONFLICT, CONFLICT]),
        ([{}, {"eye": "OS", "age": 50.1, "sex": None, "site": None}], [None, None]),
        ([{}, {"exam_date": LATER, "site": "y", "age": 55}], [None, None]),
        ([{}, {"exam_date": LATER, "site": "y", "age": 70}], [CONFLICT, CONFLICT]),
    ],
)
def test_fates_do_not_depend_on_order(changes, reasons):
    for order in permutations(range(len(changes))):
        used, rejections = resolve([changes[at] for at in order])
        assert rejections.columns()["reason"].to_pylist() == [reasons[at] for at in order]
        assert sorted(used) == list(np.flatnonzero(rejections.usable))


def test_scans_are_sorted_by_person_visit_and_eye():
    changes = [{"person_id": "b"}, {"exam_date": LATER}, {"eye": "OS"}, {}, {"exam_date": None}]
    assert resolve(changes).order.tolist() == [4, 3, 2, 1, 0]


def test_an_undated_visit_is_the_latest_only_when_there_is_no_other():
    dates = pa.chunked_array([[LATER, DAY, LATER, None, None]])
    assert is_latest_exam(np.array([0, 0, 0, 0, 1]), dates).tolist() == [True, False, True, False, True]


def test_no_scans_make_no_visits():
    nothing = pa.Table.from_batches([], SCHEMA)
    assert resolve([]).order.size == resolve_visits(nothing).order.size == 0
    assert is_latest_exam(np.array([], int), nothing["exam_date"]).size == 0
