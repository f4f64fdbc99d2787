import csv

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octdx.conditions.glaucoma.columns import PROFILE_SERIES
from octdx.errors import OctdxError
from tests.unit.inputs.reading import frame, pick, read


def profiles(rows, points):
    return np.random.default_rng(0).uniform(20, 200, (rows, points)).round(1)


def wide(values, first=0):
    return frame(**{f"rnfl_{point + first:03d}": column for point, column in enumerate(values.T)})


@pytest.mark.parametrize("points", PROFILE_SERIES.lengths)
def test_columns_in_any_order_and_lists_give_the_same_profiles(tmp_path, points):
    values = profiles(2, points)
    frame(rnfl_um=list(values)).to_parquet(tmp_path / "a.parquet")
    rows = read(tmp_path / "a.parquet")
    np.testing.assert_array_equal(pick(rows, "series"), values.astype(np.float32))
    assert read(wide(values, first=1).iloc[:, ::-1].to_csv(index=False)) == rows


def test_points_of_mixed_types_are_transposed_past_one_tile():
    values = profiles(130, 128).round()
    values[129, 9] = np.nan
    types = {"rnfl_003": "int16", "rnfl_004": "category", "rnfl_005": str, "rnfl_009": "Int64", "rnfl_010": "float32"}
    rows = read(wide(values).astype(types))
    np.testing.assert_array_equal(np.array(pick(rows, "series"), float), values)
    assert rows == read(wide(values))


def test_a_bad_point_rejects_only_its_row():
    values = profiles(3, 128).astype(object)
    values[1, 77] = "x"
    for rows in (wide(values), frame(rnfl_um=values.tolist())):
        assert pick(read(rows), "reason") == [None, "unreadable_value", None]


def test_lists_of_several_lengths_stay_with_their_people():
    rows = read(frame(rnfl_um=[[1.0] * 256, None, [2.0] * 128, [3.0] * 127, [4.0] * 256], age=[1, 2, 3, 4, 200]))
    assert pick(rows, "reason") == [None, None, None, "missing_value", "implausible_value"]
    assert set(rows[1]["series"]) == {None}  # as with empty columns, it is for the model to judge
    assert [(row["person_id"], row["series"]) for row in rows[:3:2]] == [("p0", [1] * 256), ("p2", [2] * 128)]


@pytest.mark.parametrize("type_", [pa.list_(pa.float32(), 128), pa.large_list(pa.int16())])
def test_other_list_types_are_read(tmp_path, type_):
    table = pa.Table.from_pandas(frame(2)).append_column("rnfl_um", pa.array([[5] * 128, [6] * 128], type_))
    pq.write_table(table, tmp_path / "a.parquet")
    assert pick(read(tmp_path / "a.parquet"), "series") == [[5] * 128, [6] * 128]


@pytest.mark.parametrize("lost", ["rnfl_064", "rnfl_127"])
def test_a_profile_that_lacks_a_column_is_refused(lost):
    with pytest.raises(OctdxError, match="127 numbered rnfl columns"):
        read(wide(profiles(1, 128)).drop(columns=lost))


@pytest.mark.parametrize("cell", ["[1, 2]", {"a": 1}, [pd.Timestamp(0)] * 128])
def test_what_is_no_list_of_numbers_is_refused(cell):
    with pytest.raises(OctdxError, match="rnfl_um"):
        read(frame(rnfl_um=[cell]))


_POINT = st.one_of(
    st.floats(-600, 600).map(repr),
    st.decimals(-600, 600, places=2).map(str),
    st.sampled_from(["", "NA", " ", "7.", ".5", "-0", "+5", " 5", "1e2", "5x", "-", "--5", "1.2.3", "999", "1" * 25]),
)


@given(st.lists(st.lists(_POINT, min_size=2, max_size=2), min_size=1, max_size=3), st.data())
def test_points_in_text_are_read_as_any_other_text_is(ends, data):
    decimal, unit, delimiter = (data.draw(st.sampled_from(each)) for each in (".,", ["um", "mm"], ",;"))
    quoting = data.draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    values = np.array([[cell.replace(".", decimal) for cell in (first, *["80.5"] * 126, last)] for first, last in ends])
    rows = wide(values)
    rows.insert(40, "remark", 'a "b",;\nc')
    layout = {"decimal": decimal, "units": {"rnfl_um": unit}, "missing": 999}
    assert read(rows.to_csv(index=False, sep=delimiter, quoting=quoting), **layout) == read(rows, **layout)


def test_both_eyes_points_in_text_stay_apart():
    points = {
        f"{eye}_rnfl_{point}": [point + more, None] for point in range(128) for eye, more in (("L", 0.5), ("R", 0))
    }
    rows = pd.DataFrame({"person_id": ["a", "b"], **points})
    found = read(rows.to_csv(index=False))
    assert found == read(rows)
    assert [row["reason"] or row["series"][1] for row in found] == [1, 1.5, "not_scanned", "not_scanned"]
