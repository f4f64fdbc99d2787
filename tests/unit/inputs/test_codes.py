"""Codes for no value, which could pass for measurements."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from octdx.conditions import REGISTRY, find_condition
from octdx.errors import ConfigurationError
from octdx.inputs.file_checks import check_files, count_rows
from octdx.inputs.formats.frame import FrameParser
from octdx.inputs.layout import Layout
from octdx.inputs.marks import mark_piled_codes
from octdx.schema.columns import Number
from octdx.scoring.measuring import narrow_rows
from tests.unit.inputs.reading import frame, outcomes, reader_of


def check(condition, cells, **layout):
    reader = reader_of(condition=condition, **layout)
    check_files(count_rows(*map(narrow_rows, reader.read(FrameParser(frame(**cells)), None))), reader.condition)


@pytest.mark.parametrize("condition", REGISTRY)
def test_no_column_takes_a_long_code_for_a_value(condition):
    numbers = [each.name for each in find_condition(condition).columns if isinstance(each, Number)]
    codes = [888, 999, 6666, 9999, 99999, 999999, -999]
    for name in set(numbers) - {"cbi", "tbi"}:  # which the scorer empties outside 0 to 1
        assert not set(outcomes(name, codes, condition=condition)) & set(codes), name


@pytest.mark.parametrize(
    ("condition", "name", "codes", "real"),
    [
        ("keratoconus", "arth", [888, 999], [998.9, 1147]),
        ("keratoconus", "pachy_slope", [0, -1, -9], [-3.2, 99]),
        ("ms", "low_contrast_letters", [88, 99], [0, 60]),
        ("dementia", "nwbv", [1, 0.999], [0.89]),
    ],
)
def test_a_sure_code_rejects_its_row_until_the_layout_says_what_it_is(condition, name, codes, real):
    assert outcomes(name, codes + real, condition=condition) == ["implausible_value"] * len(codes) + real
    assert outcomes(name, codes, condition=condition, missing=codes) == [None] * len(codes)
    assert outcomes(name, codes, condition=condition, as_measured=name) == codes


def test_a_code_is_known_in_the_files_own_unit():
    found = outcomes("etiv_cm3", [999999, 999000], condition="dementia", units={"etiv_cm3": "mm3"})
    assert found == ["implausible_value", 999]


@pytest.mark.parametrize("decimals", [0, 1])
@pytest.mark.parametrize(
    ("condition", "name", "mean", "sd", "code"),
    [
        ("keratoconus", "spa1", 100, 19, 99),
        ("keratoconus", "arth", 566, 100, 777),
        ("ms", "gcipl_um", 72, 6, 99),
        ("glaucoma", "rnfl_t_um", 72, 12, 88),
        ("glaucoma", "disc_fovea_angle_deg", 7, 4, -9),
        ("dementia", "age", 75, 8, 99),
        ("ms", "age", 44, 11, 0),
    ],
)
def test_a_code_that_piles_up_refuses_its_file(condition, name, mean, sd, code, decimals):
    values = np.random.default_rng(0).normal(mean, sd, 600).round(decimals)
    check(condition, {name: values})
    values[:90] = code
    with pytest.raises(ConfigurationError, match=rf'missing = {{ "{name}" = \[{code}\] }}'):
        check(condition, {name: values})
    check(condition, {name: values}, missing={name: [code]})
    check(condition, {name: values}, as_measured=[name])


def test_real_values_do_not_pile_up_even_around_a_code():
    rng = np.random.default_rng(0)
    for rows in (30, 100, 1000, 50_000):
        for _ in range(5):
            check("ms", {"rnfl_g_um": rng.normal(99, 3, rows).round(), "low_contrast_letters": np.zeros(rows)})


def test_small_files_that_are_read_together_are_judged_apart():
    values = {"spa1": pa.array([99.0] * 20 + [98.0, 99.0, 100.0] * 40), "person_id": pa.array(map(str, range(140)))}
    files = pa.array(["coded"] * 20 + ["sound"] * 120).dictionary_encode()
    (marked,) = mark_piled_codes(values, [Number("spa1", 1, 400)], files, Layout()).values()
    assert pd.Series(marked).groupby(files.to_pylist()).mean().to_dict() == {"coded": 1, "sound": 0}
