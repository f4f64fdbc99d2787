import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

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
    for given in (wide(values), frame(rnfl_um=values.tolist())):
        assert pick(read(given), "reason") == [None, "unreadable_value", None]


def test_lists_of_several_lengths_stay_with_their_people():
    rows = read(frame(rnfl_um=[[1.0] * 256, None, [2.0] * 128, [3.0] * 127, [4.0] * 256], age=[1, 2, 3, 4, 200]))
    assert pick(rows, "reason") == [None, "missing_value", None, "missing_value", "implausible_value"]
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
