from datetime import date

import pytest

from octdx.errors import ConfigurationError
from octdx.inputs.layout import Layout
from tests.unit.inputs.reading import outcomes, read


def test_a_layout_file_gives_constants_and_ignores_columns(tmp_path):
    (tmp_path / "layout.toml").write_text(
        'ignore = "age"\ndevice = "Cirrus"\nconstants = { eye = "left", site = 3, age = 7.5, exam_date = 2024-02-01 }'
    )
    layout = Layout.of(tmp_path / "layout.toml")
    (row,) = read("person_id,age\na,junk\n", **layout.model_dump())
    assert (row["eye"], row["site"], row["age"], row["exam_date"]) == ("OS", "3", 7.5, date(2024, 2, 1))
    assert (row["reason"], layout.device) == (None, "Cirrus")


def test_min_quality_moves_the_cut():
    assert outcomes("quality", [14.9, 15, None]) == ["low_quality", 15, None]
    assert outcomes("quality", [5, 6], min_quality=6) == ["low_quality", 6]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"colums": {}}, "Did you mean 'columns'"),
        ({"columns": {"axial_lenght_mm": "x"}}, "Did you mean 'axial_length_mm'"),
        ({"columns": {"rnfl_t_um": "T", "rnfl_ts_um": "T"}}, "same column"),
        ({"ignore": ["sexe"]}, "Did you mean 'sex'"),
        ({"codes": {"eye": {1: "both"}}}, "OD or OS"),
        ({"constants": {"eye": "OD"}}, "the file has that column"),
        ({"constants": {"age": 200}}, "outside 0 to 120"),
        ({"encoding": "klingon"}, "unknown encoding"),
        ({"decimal": ";"}, "decimal"),
        *(({"date_format": pattern}, "strptime") for pattern in ("%d/%M/%Y", "DD/MM/YYYY", "%d/%d/%Y", "%d/%Y")),
    ],
)
def test_a_wrong_layout_is_refused(layout, message):
    with pytest.raises(ConfigurationError, match=message):
        read("person_id,eye\na,OD\n", **layout)
