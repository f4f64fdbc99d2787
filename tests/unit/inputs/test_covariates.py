import pickle
from datetime import date, timedelta

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import octdx
from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.covariates import loading
from octdx.inputs.file_checks import RowCount, check_files
from octdx.inputs.layout import Layout
from octdx.programme import load_programme
from tests.cohorts import cohort
from tests.unit.inputs.reading import pick, read, reader_of

SCANS = "person_id,eye,exam_date\n007,OD,2024-02-01\n007,OS,2024-02-01\n7,OD,2024-02-01\n"
HEADER = "person_id,eye,exam_date,AL\n"


@pytest.fixture
def side(tmp_path):
    def side(text, name="bio", **keys):
        (tmp_path / f"{name}.csv").write_text(text)
        return {name: {"input": str(tmp_path / f"{name}.csv"), **keys}}

    return side


@pytest.fixture(scope="module")
def scans():
    return cohort(15, seed=2, form="sectors").fillna({"axial_length_mm": 23.5})


def lengths(rows):
    return [(row["axial_length_mm"], row["notes"]) for row in rows]


VISIT = st.tuples(st.sampled_from("ab"), st.sampled_from(["OD", "OS"]), st.none() | st.integers(0, 8))


@settings(max_examples=50)
@given(st.lists(VISIT, min_size=1, max_size=6), st.lists(st.tuples(VISIT, st.sampled_from([None, 22, 24])), max_size=8))
def test_the_join_agrees_with_a_plain_search(tmp_path_factory, scans, measured):
    def line(person, eye, day):
        return f"{person},{eye},{'' if day is None else date(2024, 1, 1) + timedelta(day)}"

    def search(person, eye, day):
        own = [(when, value) for (*who, when), value in measured if who == [person, eye] and value]
        if day is not None:
            near = sorted((abs(when - day), when) for when, _ in own if when is not None and abs(when - day) <= 2)
            own = [(when, value) for when, value in own if when == (near[0][1] if near else None)]
        values = {value for _, value in own}
        return min(values) if len(values) == 1 else None, len(values) > 1

    file = tmp_path_factory.mktemp("join") / "bio.csv"
    file.write_text(HEADER + "".join(f"{line(*visit)},{value or ''}\n" for visit, value in measured))
    text = "person_id,eye,exam_date\n" + "".join(f"{line(*scan)}\n" for scan in scans)
    rows = read(text, covariates={"bio": {"input": str(file), "within_days": 2}})
    found = [(value, "conflict" in (notes or "")) for value, notes in lengths(rows)]
    assert found == [search(*scan) for scan in scans]


def test_a_table_has_its_own_layout_and_may_give_the_fellow_eye(side):
    text = "IOLMaster\nPat_ID;Eye_Side;Acquisition_Date;AL;Quality\n007;R;03.02.2024;23,5;1\n"
    table = side(text, preset="iolmaster", decimal=",", date_format="%d.%m.%Y")
    assert lengths(read(SCANS, covariates=table)) == [(23.5, None), *[(None, "bio_unmatched")] * 2]
    rows = read(SCANS, covariates=table, fellow_eye="axial_length_mm")
    assert lengths(rows) == [(23.5, None), (23.5, "axial_length_mm_fellow_eye"), (None, "bio_unmatched")]
    assert pick(rows, "quality") == [None] * 3


def test_repeats_are_averaged_and_conflicts_left_open_with_a_note(side):
    rows = [("007,OD", 23.4), ("007,OD", 23.44), ("007,OS", 23), ("007,OS", 25), ("7,OD", 24), ("7,OD", 24)]
    table = side("person_id,eye,AL\n" + "".join(f"{who},{value}\n" for who, value in rows))
    expected = [(23.42, "axial_length_mm_averaged"), (None, "axial_length_mm_conflict"), (24, None)]
    assert lengths(read(SCANS, covariates=table)) == expected


def test_a_persons_traits_come_from_any_of_their_rows_and_own_values_first(side):
    tables = side("person_id,eye,exam_date,sex,dob,age,AL\n007,OD,2014-02-01,F,1964-02-01,50,23\n")
    tables |= side("person_id,label_R,label_L,Ward\n007,1,0,02\n", "clinic")
    rows = read(SCANS, covariates=tables, keep=["ward"])
    names = ("sex", "age", "axial_length_mm", "label", "keep:ward")
    assert [[row[name] for name in names] for row in rows[:2]] == [["F", 60, 23, 1, "02"], ["F", 60, None, 0, "02"]]
    assert "birth_date" not in rows[0]
    (row,) = read("person_id,eye,sex,AL\n007,OD,M,25\n", covariates=tables)
    assert (row["sex"], row["axial_length_mm"], row["notes"]) == ("M", 25, "sex_differs")


def test_ids_within_sites_are_joined_within_sites(side):
    table = side("person_id,site,AL\n1,A,22\n1,B,24\n")
    rows = read("person_id,eye,site\n1,OD,B\n1,OS,A\n", covariates=table, ids_per_site=True)
    assert pick(rows, "axial_length_mm") == [24, 22]
    with pytest.raises(ConfigurationError, match=r"Side table bio.*no column site"):
        read("person_id,eye,site\n1,OD,B\n", covariates=side("person_id,AL\n1,22\n"), ids_per_site=True)


def test_a_table_without_rows_matches_nobody(side):
    assert pick(read(SCANS, covariates=side(HEADER)), "notes") == ["bio_unmatched"] * 3


def test_bad_rows_are_reported(side):
    table = side("person_id,eye,AL\n007,OD,99\n007,OS,23\n7,OD,24\nragged\n")
    assert pick(read(SCANS, covariates=table), "notes") == ["bio_row_rejected;bio_unmatched", "bio_row_rejected", None]
    assert "rows that cannot be used" in reader_of(covariates=table).warnings()[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("person_id,Length\n007,23\n", "no column that glaucoma reads"),
        (f"{HEADER}007,OD,01/02/2024,23\n", "date_format"),
    ],
)
def test_a_table_that_cannot_be_read_is_named(side, text, message):
    with pytest.raises(ConfigurationError, match=f"Side table bio.*{message}") as error:
        read(SCANS, covariates=side(text))
    assert error.value.file.endswith("bio.csv")


def test_the_digest_covers_these_peoples_rows_and_no_others(side):
    def digest(rows, header="person_id,eye,AL\n"):
        reader = reader_of(covariates=side(header + rows))
        return reader.joined_digest(pa.array(["a", "new", None, "a"])), reader.layout.model_dump_json()

    rows = "a,OD,22\na,OS,23\n"
    assert digest(rows) == digest("b,OD,25\na,OS,23\nb,OS,x\na,OD,22\n")
    changed = ["a,OD,23\na,OS,22\n", "a,OD,22\n", f"{rows}new,OD,22\n", f"{rows}a,OD,x\n", rows]
    digests = [*map(digest, changed), digest("a,OD,22,\na,OS,23,\n", "person_id,eye,AL,sex\n")]
    assert len(set(digests)) == 6
    assert reader_of().joined_digest(pa.array(["a"])) == ""


def test_a_reader_carries_versions_and_no_rows(side, monkeypatch):
    reader = reader_of(covariates=side("person_id,AL\nZebedee,22\n"))
    table = reader.sides[0].table
    sent = pickle.dumps(reader)
    assert b"Zebedee" not in sent
    side("person_id,AL\nZebedee,23.5\n")
    assert pickle.loads(sent).sides[0].table is table
    monkeypatch.setattr(loading, "_held", {})  # as in a worker that has not loaded it yet
    with pytest.raises(OctdxError, match="changed during the run"):
        pickle.loads(sent).joined_digest(pa.array(["a"]))


def test_paths_start_at_the_file_that_names_them(side, tmp_path):
    side("person_id,eye,AL\n007,OD,23\n")
    (tmp_path / "layout.toml").write_text('covariates.bio.input = "bio.csv"')
    text = 'output = "out"\n[cohorts.a]\ninput = "."\nmodel = "m"\nlayout.covariates.bio.input = "bio.csv"'
    (tmp_path / "programme.toml").write_text(text)
    cohort = load_programme(tmp_path / "programme.toml").cohorts["a"]
    assert cohort.layout == Layout.of(tmp_path / "layout.toml")
    assert cohort.layout.side_inputs == [str(tmp_path / "bio.csv")]


def test_scores_are_those_of_the_joined_file_and_carry_the_readers_notes(side, sector_model, scans):
    table = side(scans[["person_id", "eye", "axial_length_mm"]][1:].to_csv(index=False))
    layout = {"covariates": table, "fellow_eye": "axial_length_mm"}
    joined = sector_model.score(scans.drop(columns="axial_length_mm"), layout=layout).results
    whole = scans.assign(axial_length_mm=[scans["axial_length_mm"][1], *scans["axial_length_mm"][1:]])
    pd.testing.assert_frame_equal(joined.drop(columns="notes"), sector_model.score(whole).results.drop(columns="notes"))
    assert "axial_length_mm_fellow_eye" in joined["notes"][0]


def test_a_join_that_matches_nothing_fails(side, sector_model, scans):
    layout = {"covariates": side("person_id,AL\nnobody,23\n")}
    with pytest.raises(ConfigurationError, match="bio matches no scan"):
        sector_model.score(scans.drop(columns="axial_length_mm"), layout=layout)


def test_a_needed_covariate_that_is_empty_throughout_fails_unless_that_is_meant(sector_model, scans):
    scans = scans.assign(axial_length_mm=None)
    with pytest.raises(OctdxError, match="needs axial_length_mm, which is empty throughout"):
        sector_model.score(scans)
    notes = sector_model.score(scans, layout={"may_be_empty": "axial_length_mm"}).results["notes"]
    assert notes.str.contains("axial_length_mm_imputed").all()


def test_an_angle_of_the_other_sign_fails(sector_model, scans):
    with pytest.raises(ConfigurationError, match=r'negate = \["disc_fovea_angle_deg"\]'):
        sector_model.score(scans.assign(disc_fovea_angle_deg=-scans["disc_fovea_angle_deg"]))


@pytest.mark.slow
def test_the_transformer_joins_by_the_real_ids(side):
    scans = cohort(150, seed=3, form="sectors")
    layout = {"covariates": side(scans[["person_id", "eye", "axial_length_mm"]].to_csv(index=False))}
    joined = octdx.RNFLCompensator(layout).fit(scans.drop(columns="axial_length_mm"))
    expected = joined.transform(scans)
    assert (joined.transform(scans.drop(columns="axial_length_mm")) == expected).all()
    assert (joined.transform(scans.assign(axial_length_mm=27.0)) != expected).any()


def test_withdrawn_rows_do_not_hide_that_a_covariate_is_empty(sector_model):
    counts = [
        RowCount("a", None, None, 20, "empty age"),
        RowCount("a", None, None, 2),
        RowCount("b", None, None, 9, ""),
    ]
    with pytest.raises(OctdxError, match="needs age, which is empty throughout a file"):
        check_files(counts, sector_model.bundle.condition)
