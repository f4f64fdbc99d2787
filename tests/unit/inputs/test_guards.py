"""Files that could be read into a wrong result without anyone noticing."""

import pytest
from typer.testing import CliRunner

from octdx.cli.commands import app
from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.file_checks import check_files, count_rows
from octdx.inputs.layout import Layout
from octdx.inputs.people import read_people
from octdx.inputs.standard_population import read_standard
from octdx.scoring.measuring import narrow_rows
from octdx.storage import Location
from tests.unit.inputs.reading import frame, pick, read, reader_of


@pytest.fixture
def saved(tmp_path):
    def saved(text, name="file.csv", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return saved


@pytest.fixture
def side(saved):
    return lambda text, **keys: {"bio": {"input": str(saved(text, "bio.csv")), **keys}}


@pytest.mark.parametrize(
    ("condition", "name"), [("glaucoma", "rnfl_t_um"), ("ms", "gcipl_um"), ("keratoconus", "arth")]
)
def test_a_table_never_patches_a_measurement_that_the_file_has(condition, name, side):
    layout = {"condition": condition, "covariates": side(f"person_id,{name},sex\na,70,F\n")}
    (row,) = read(f"person_id,eye,sex,{name}\na,OD,,\n", **layout)
    assert (row[name], row["sex"]) == (None, "F")
    assert pick(read("person_id,eye\na,OD\n", **layout), name) == [70]


def test_a_tables_sectors_do_not_replace_a_profile(side):
    (row,) = read(frame(rnfl_um=[[90.0] * 128]), covariates=side("person_id,rnfl_t,AL\np0,70,24\n"))
    assert (row["rnfl_t_um"], row["axial_length_mm"]) == (None, 24)


@pytest.mark.parametrize(("name", "value"), [("exam_date", "2024-01-31"), ("scan_diameter_mm", "3.5")])
def test_a_file_may_not_lack_the_date_or_circle_that_others_have(name, value, saved):
    def rows_read(*files, **layout):
        reader = reader_of(**layout)
        batches = [scans for file in files for scans in reader.read_file(Location.of(file))]
        return check_files([each for scans in batches for each in count_rows(narrow_rows(scans))], reader.condition)

    named, other = (saved(f"person_id,eye,{each}\na,OD,{value}\n", f"{each}.csv") for each in (name, "other"))
    blank = saved(f"person_id,eye,{name}\n" + "a,OD,\n" * 20)
    for lacking in (other, blank):
        with pytest.raises(ConfigurationError, match=f"no {name}, though others have") as caught:
            rows_read(named, lacking)
        assert caught.value.file == str(lacking)
    assert rows_read(named, other, may_be_empty=[name]) == 2
    assert rows_read(other, blank) == 21


def test_a_tables_unread_eyes_are_refused(side):
    text, scans = "person_id,Side,AL\na,R,24\n", "person_id,eye\na,OD\na,OS\n"
    with pytest.raises(ConfigurationError, match="column 2 holds right and left"):
        read(scans, covariates=side(text))
    assert pick(read(scans, covariates=side(text, columns={"eye": "Side"})), "axial_length_mm") == [24, None]
    assert pick(read(scans, covariates=side(text, ignore="eye")), "axial_length_mm") == [24, 24]
    assert pick(read(scans, covariates=side("person_id,hand,sex\na,R,F\n")), "sex") == ["F", "F"]


def test_check_suggests_a_date_and_shows_how_a_table_is_read(saved):
    scans = saved("person_id,eye,Date,rnfl_t,rnfl_s,rnfl_n,rnfl_i\na,OD,2024-01-31,70,120,70,120\n")
    saved("Pat_ID,AL,ACD\na,24,3\n", "bio.csv")
    layout = saved('[covariates.bio]\ninput = "bio.csv"\n', "layout.toml")
    shown = " ".join(CliRunner().invoke(app, ["check", "glaucoma", str(scans), "--layout", str(layout)]).stdout.split())
    for words in ('exam_date = "Date"', "bio is matched by person_id /", "axial_length_mm AL mm", "not read: ACD"):
        assert words in shown


def test_plus_signs_count():
    layout = {"condition": "ms", "columns": {"gclpp_total_um": "gcl++"}}
    assert pick(read("person_id,eye,GCL+,GCL++\na,OD,60,100\n", **layout), "gclpp_total_um") == [100]
    with pytest.raises(ConfigurationError, match="no such column"):
        read("person_id,eye,GCL+\na,OD,60\n", **layout)


def test_an_age_without_a_date_is_noted(side):
    table = side("person_id,exam_date,age\na,,50\na,2024-01-01,64\n")
    rows = read("person_id,eye,exam_date\na,OD,2010-01-01\na,OD,2024-01-01\n", covariates=table)
    assert [(row["age"], row["notes"]) for row in rows] == [(50, "age_undated"), (64, None)]


def test_what_is_no_id_names_nobody():
    rows = read(frame(person_id=["Mean", "1.23E+11", 'P9"']))
    assert {(row["person_id"], row["reason"]) for row in rows} == {(None, "unreadable_value")}


def test_ids_that_pandas_wrote_as_floats_are_whole():
    assert pick(read(frame(person_id=["1234.0", "12.10", "007.0"])), "person_id") == ["1234", "12.10", "007.0"]


def test_rows_without_a_scan_are_told_from_failed_ones():
    assert pick(read("person_id,rnfl_t_R,rnfl_t_L,AL_R,AL_L\na,70,,24,24\n"), "reason") == [None, "not_scanned"]
    rows = read("person_id,eye,quality,Diameter [mm],rnfl_t\na,OD,30,n/a,n/a\nb,OD,30,3.5,n/a\nc,OD,30,,70\n")
    assert pick(rows, "reason") == ["not_scanned", None, None]


def test_a_delimiter_may_end_every_line_but_not_some():
    assert pick(read("person_id,eye,age\na,OD,50,\nb,OS,,\n"), "age") == [50, None]
    assert pick(read("person_id,eye,\na,OD,\n"), "reason") == [None]
    bad = "malformed_row"
    assert pick(read("person_id,eye,age,x\na,OD,50,5,\n"), "reason") == [bad]
    assert pick(read("person_id,eye,age,x\na,OD,50,5,\nb,OD,50,5,\nc,OD,50,\n"), "reason") == [bad, bad, None]
    assert pick(read("person_id,eye,age\n" + "a,OD,50,\n" * 99 + "b,OD,50,5\nc,OD,50\n"), "reason")[98:] == [
        None,
        bad,
        bad,
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf_8_is_not_read_as_a_presets_latin_1(encoding, saved):
    file = saved("Pat-ID:,Exam Eye:,Pachy [µm]\na,OD,540\n", encoding=encoding)
    with pytest.raises(ConfigurationError, match="encoding = "):
        read(file, condition="keratoconus", preset="corvis")
    assert pick(read(file, condition="keratoconus", preset="corvis", encoding="utf-8-sig"), "pachy_um") == [540]


@pytest.mark.parametrize(
    ("text", "words"), [("person_id\nZoë\n", "CSV UTF-8"), ("person_id,when\n1,May\n2\n", "fewer cells")]
)
def test_a_lists_fault_is_named(text, words, saved):
    with pytest.raises(OctdxError, match=words):
        read_people(Location.of(saved(text, encoding="cp1252")), Layout())


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("50-64;F;1\n65+;F;1\n50-64;M;1", "age 65 for sex M"),
        ("50-59;F;1\n65+;F;1", "age 60"),
        ("50-64;F;10.400\n65+;F;980", "10.400 seems to have a thousands mark"),
        ("50-64;F;9,800", "record 1 .* population .* thousands"),
        ("<1;F;1", "record 1 .* age_band"),
        ("50+;F;1\nTotal;;1", "record 2 .* totals"),
    ],
)
def test_a_standard_populations_fault_is_named(rows, words, saved):
    with pytest.raises(OctdxError, match=words):
        read_standard(Location.of(saved(f"age_band;sex;population\n{rows}\n")))
