"""The strata and the standard population that a user asks for."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from pydantic import TypeAdapter

from octdx import OctdxError
from octdx.conditions import find_condition
from octdx.inputs.standard_population import read_standard
from octdx.programme import Cohort
from octdx.schema.stratifiers import Categories, Edges
from octdx.scoring.analysis import Analysis
from octdx.stats.rates import Cell, standardised_rate, sum_flags_by_cell
from octdx.stats.strata import divide
from octdx.storage import Location


def stratifiers(*strata):
    analysis = Analysis(Cohort.parse({"input": "x", "model": "x", "strata": strata}, "the test").strata)
    restored = TypeAdapter(Analysis).validate_json(TypeAdapter(Analysis).dump_json(analysis))
    return restored.stratifiers(find_condition("glaucoma"), ["iop"])


def test_a_defined_stratifier_can_be_named_and_crossed():
    found = stratifiers({"name": "pressure", "column": "iop", "edges": [21]}, {"cross": ["pressure", "eye", "sex"]})
    assert [each.name for each in found] == ["all", "pressure", "pressure_by_eye_by_sex"]


@pytest.mark.parametrize(
    ("stratum", "words"),
    [
        ("person_id", "no stratifier"),
        ("ethnicity", "add it to `keep`"),
        ("age", "edges"),
        ({"column": "iop"}, "`edges` or `percentiles`"),
        ({"column": "iop", "edges": [21, 15]}, "larger than the one before"),
        ({"column": "iop", "percentiles": [0, 50]}, "greater than 0"),
        ({"column": "iop", "edgs": [1]}, "Did you mean 'edges'"),
        ({"column": "exam_date", "edges": [1]}, "no column"),
        ({"column": "age", "edges": [60]}, "Give this one a `name`"),
        ({"cross": ["sex", "axial_length_top"]}, "cannot be crossed"),
        ({"cross": ["sex"]}, "two to four"),
    ],
)
def test_a_mistake_names_the_way_out(stratum, words):
    with pytest.raises(OctdxError, match=words):
        stratifiers(stratum)


def test_kept_numbers_follow_the_layouts_decimal_mark():
    column = pa.chunked_array([["15,5", "1.234", "14", None]])
    found = {each.label.name: each.rows.tolist() for each in divide(Edges("", "c", (15,), ","), lambda _: column, 4)}
    assert found == {"under 15": [2], "15 or more": [0], "not a number": [1], "missing": [3]}


def test_a_column_of_ids_is_refused_as_categories():
    with pytest.raises(OctdxError, match="over 10,000 strata"):
        list(divide(Categories("x", "x"), lambda _: pa.chunked_array([np.arange(10_001).astype(str)]), 10_001))


def read(tmp_path, text):
    (file := tmp_path / "standard.csv").write_text(text)
    return read_standard(Location.of(file))


def test_a_standard_population_as_it_is_published(tmp_path):
    cells = read(
        tmp_path,
        "European standard\nAge group;Population\n50–54;7000\n55 to 59;6500\n60;10\n61-84;0\n85+;2500\n0-4;0\n",
    )
    assert cells == [
        Cell(50, 55, None, 7000),
        Cell(55, 60, None, 6500),
        Cell(60, 61, None, 10),
        Cell(85, 121, None, 2500),
    ]


@pytest.mark.parametrize(
    "rows", ["50-60,F,1\n60-70,F,1", "50-60,,1", "Total,F,1", "50-60,F,many", "50-60,F,-1", "60-50,F,1", "50-60,F", ""]
)
def test_a_doubtful_standard_population_is_refused(tmp_path, rows):
    with pytest.raises(OctdxError, match="standard population cannot be used"):
        read(tmp_path, f"age_band,sex,population\n{rows}\n")


def test_the_interval_of_a_standardised_rate_covers_the_truth():
    rng, people, cell = np.random.default_rng(0), np.arange(1200) // 2, (np.arange(1200) >= 1000).astype(int)
    standard, covered = [Cell(0, 60, None, 4), Cell(60, 121, None, 6)], []
    for _ in range(600):
        flags = (rng.random(600) < np.where(cell[::2], 0.2, 0.05)).repeat(2)
        sums = sum_flags_by_cell(pl.DataFrame({"stratum": 0, "person": people, "cell": cell, "flagged": flags}))
        found = standardised_rate("standardised_rate", sums, standard)
        covered.append(found["standardised_rate_low"] < 0.4 * 0.05 + 0.6 * 0.2 < found["standardised_rate_high"])
    assert 0.925 < np.mean(covered) < 0.975
