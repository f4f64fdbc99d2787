"""Biometry, sex and birth date carry to a person's other visits, in the same way through every interface."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import octdx
from octdx.cli import app
from octdx.pipeline.observer import Observer
from octdx.pipeline.run import Options
from tests.running import assert_same_results, assert_same_rows, published, score, write

pytestmark = pytest.mark.slow

BIOMETRY = ["axial_length_mm", "disc_fovea_distance_mm", "disc_fovea_angle_deg"]
BY_FILE = Options(piece_bytes=100, partition_rows=150)


@pytest.fixture
def waves(scans):
    """Two whole visits of each person, four years apart."""
    first = scans.assign(exam_date="2019-03-01")
    return first, first.assign(exam_date="2023-03-01", age=(first.age + 4).round(1), rnfl_t_um=first.rnfl_t_um - 1)


def scores(results):
    return results.sort_values(["exam_date", "person_id", "eye"])[["score", "axial_length_mm"]].to_numpy(float)


def noted(results, code):
    return results.notes.str.contains(code, na=False)


@pytest.mark.parametrize("lacks", ["the values", "the columns"])
def test_a_wave_without_biometry_is_scored_as_if_it_had_the_first_waves(
    lacks, waves, sector_model, model, output, tmp_path
):
    first, second = waves
    bare = second.drop(columns=[*BIOMETRY, "sex"])
    write(first, tmp_path / "in/1.csv")
    write(bare if lacks == "the columns" else bare.reindex(columns=second.columns), tmp_path / "in/2.csv")
    score(tmp_path / "in", model, output, options=BY_FILE)

    results = published(output, "glaucoma")
    np.testing.assert_allclose(scores(results), scores(sector_model.score(pd.concat(waves)).results))
    assert noted(results, "axial_length_mm_carried").sum() == noted(results, "sex_carried").sum() == len(second)
    score(write(pd.concat([bare, first]), tmp_path / "one.parquet"), model, tmp_path / "one")
    assert_same_results(output, tmp_path / "one")
    in_memory = sector_model.score(pd.concat([first, bare])).results
    assert sorted(in_memory.notes.fillna("")) == sorted(results.notes.fillna(""))
    np.testing.assert_allclose(scores(in_memory), scores(results))


def test_a_later_file_brings_a_value_and_only_the_pieces_that_take_it_are_scored_again(waves, model, output, tmp_path):
    first, second = waves
    first.loc[:1, "axial_length_mm"] = np.nan
    write(first[:100], tmp_path / "in/a.csv")
    write(first[100:], tmp_path / "in/b.csv")

    def night():
        scored = score(tmp_path / "in", model, output, options=BY_FILE).facts["pieces_scored"]
        return scored, published(output, "glaucoma").axial_length_mm.isna().sum()

    assert night() == (2, 2)
    write(second[:2], tmp_path / "in/c.csv")
    assert night() == (2, 0)
    write(second[150:152], tmp_path / "in/d.csv")
    assert night() == (1, 0)
    write(second[:2].assign(axial_length_mm=np.nan), tmp_path / "in/c.csv")
    assert night()[1] == 4


def test_a_cohort_without_gaps_skips_the_step(waves, model, output, tmp_path):
    class Steps(Observer, list):
        def step(self, name, work):
            self.append(name)
            return work()

    score(write(pd.concat(waves), tmp_path / "a.csv"), model, output, options=Options(steps := Steps()))
    assert "score" in steps
    assert "carry" not in steps


def test_each_eye_takes_its_own_nearest_value_and_its_age_from_the_birth_date(scans, sector_model):
    eye = scans[:1].assign(age=np.nan)
    visits = [("OD", "2010-01-01", 23, "1960-06-15"), ("OD", "2020-01-01", 24, None), ("OD", "2018-01-01", None, None)]
    visits += [("OS", "2018-01-01", None, None)]
    frame = pd.concat(eye.assign(eye=a, exam_date=b, axial_length_mm=c, birth_date=d) for a, b, c, d in visits)
    results = sector_model.score(frame.astype({"axial_length_mm": float})).results
    assert results.axial_length_mm.fillna(0).tolist() == [23, 24, 24, 0]
    assert results.age.tolist() == pytest.approx([49.5, 59.5, 57.5, 57.5], abs=0.101)

    numbered = frame.drop(columns=["exam_date", "birth_date"]).assign(visit=[1, 4, 3, 3], age=50)
    results = sector_model.score(numbered.astype({"axial_length_mm": float})).results
    assert results.axial_length_mm.fillna(0).tolist() == [23, 24, 24, 0]


@pytest.mark.parametrize("giver", ["table", "scans"])
@pytest.mark.parametrize("within_days", [None, 90])
def test_within_days_holds_and_nothing_crosses_a_doubtful_id(
    giver, within_days, waves, sector_model, model, output, tmp_path
):
    first, second = waves
    second.loc[:1, "sex"] = {"F": "M", "M": "F"}[second.sex[0]]
    second.loc[2:3, "age"] += 20
    layout = {"may_be_empty": ["axial_length_mm"]}
    window = {"within_days": within_days} if within_days else {}
    if giver == "table":
        table = write(first[["person_id", "eye", "exam_date", "axial_length_mm"]], tmp_path / "biometry.csv")
        layout["covariates"], first = (
            {"biometry": {"input": str(table), **window}},
            first.assign(axial_length_mm=np.nan),
        )
    else:
        layout |= window
    write(first, tmp_path / "in/1.csv")
    write(second := second.assign(axial_length_mm=np.nan), tmp_path / "in/2.csv")
    score(tmp_path / "in", model, output, layout=layout, options=BY_FILE)

    results = published(output, "glaucoma")
    lacking = results[results.axial_length_mm.isna()]
    assert sorted(lacking.person_id) == sorted(second.person_id[: None if within_days else 4])
    assert noted(results, "axial_length_mm_carried").sum() == len(second) - len(lacking)
    in_memory = sector_model.score(pd.concat([first, second]), layout=layout).results
    assert_same_rows(
        in_memory[["person_id", "eye", "exam_date", "notes", "score"]].reset_index(drop=True),
        results[["person_id", "eye", "exam_date", "notes", "score"]],
    )


@pytest.mark.parametrize("lacks", ["the values", "the columns"])
@pytest.mark.parametrize("same_people", [True, False])
def test_check_and_fit_pass_and_fail_as_score_does(lacks, same_people, waves, model, tmp_path):
    first, second = waves
    second = second[:60].assign(axial_length_mm=np.nan)
    second = second if same_people else second.assign(person_id="new " + second.person_id)
    write(first, tmp_path / "in/1.csv")
    write(second.dropna(axis=1) if lacks == "the columns" else second, tmp_path / "in/2.csv")
    for command in (
        ["score", "--model", model, "--output", tmp_path / "out"],
        ["check", "glaucoma", "--model", model],
        ["check", "glaucoma"],
        ["fit", "glaucoma", "--method", "paper", "--model", tmp_path / "fitted"],
    ):
        done = CliRunner().invoke(app, [*map(str, command), str(tmp_path / "in")])
        said = f"{done.output} {done.exception}"
        assert (done.exit_code == 0, "The model needs axial_length_mm" not in said) == (same_people,) * 2, said


def test_fit_learns_from_carried_values(waves):
    first, second = waves
    whole, carried = (
        octdx.fit("glaucoma", pd.concat([first, each]), method="paper").score(first).results.score
        for each in (second, second.drop(columns=BIOMETRY))
    )
    np.testing.assert_allclose(carried, whole)
