import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octdx.schema.stratifiers import Deciles, Percentiles
from octdx.stats.ranks import count_below
from octdx.stats.strata import decile_edges, divide


@given(st.lists(st.integers(0, 20), max_size=40))
def test_counts_equal_numpy_s(steps):
    steps, values = np.sort(np.array(steps, float)), np.tile([*np.arange(-1, 22, 0.5), np.nan, np.inf], 7)
    np.testing.assert_array_equal(count_below(steps, values), np.searchsorted(steps, values))


@given(st.lists(st.floats(15, 35), min_size=1, max_size=50))
def test_decile_edges_equal_numpy_s(values):
    np.testing.assert_array_equal(decile_edges(np.array([np.nan, *values])), np.quantile(values, np.arange(11) / 10))


@pytest.mark.parametrize("stratifier", [Deciles("decile", "iop"), Percentiles("percentile", "iop", (25, 75), ".")])
def test_a_value_has_no_percentile_when_no_result_has_one(stratifier):
    column = pa.chunked_array([[None, None, 21.0]])  # the last is an ungradable person's
    (stratum,) = divide(stratifier, lambda _: column, results=2)
    assert (stratum.label.name, stratum.rows.tolist()) == ("missing", [0, 1, 2])
