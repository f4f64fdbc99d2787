"""A large input is read in outline, and the model learns from a sample of its people."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import octdx
from octdx.errors import OctdxError
from octdx.inputs.layout import Layout
from octdx.learning.sample import is_even, lots_of
from octdx.operations.fit import Trainer
from octdx.pipeline.observer import Observer
from octdx.scoring.training_sample import MOST_SCANS, draw_sample
from octdx.storage import Location
from tests.cohorts import cohort


def limit(monkeypatch, everyone, others):
    for group in MOST_SCANS:
        monkeypatch.setitem(MOST_SCANS, group, everyone if group == "everyone" else others)


@pytest.fixture(scope="module")
def population():
    """Of 20,000 people, 1% each are cases, are controls, come back, or are rare. The rest have one unlabelled visit."""
    people = pd.DataFrame({"person_id": [f"P{number}" for number in range(20_000)], "visit": 1.0})
    people["kind"] = (people.index % 100).map({0: "case", 1: "control", 2: "returning", 3: "rare"}).fillna("usual")
    people["label"] = people["kind"].map({"case": 1, "control": 0}).astype("Int32")
    return pd.concat([people, people, people.query("kind == 'returning'").assign(visit=2.0)], ignore_index=True)


def drawn_from(scans):
    sample, is_drawn = draw_sample(pa.Table.from_pandas(scans), (scans["kind"] == "rare").to_numpy())
    return sample, scans[is_drawn]


def test_a_sample_has_whole_people_and_all_of_the_rare_ones(population, monkeypatch):
    limit(monkeypatch, 4000, 1000)
    sample, drawn = drawn_from(population)
    assert len(drawn) == population["person_id"].isin(drawn["person_id"]).sum() == sample.size["scans"]
    assert (sample.size["of_people"], sample.size["of_scans"]) == (20_000, len(population))
    kept = drawn["kind"].value_counts() / population["kind"].value_counts()
    assert kept.drop("usual").eq(1).all() and kept["usual"] == pytest.approx(0.1, abs=0.005)
    assert drawn_from(population.sample(frac=1, random_state=0))[1].sort_index().equals(drawn)


def test_the_even_part_of_any_group_is_like_that_group_in_the_input(population, monkeypatch):
    limit(monkeypatch, 4000, 1000)
    sample, drawn = drawn_from(population)
    lots, kind = lots_of(pa.Table.from_pandas(drawn), sample), drawn["kind"]
    assert 3996 <= is_even(lots).sum() <= 4000
    assert kind[is_even(lots)].eq("usual").mean() == pytest.approx(population["kind"].eq("usual").mean(), abs=0.015)
    assert is_even(lots, kind.eq("control").to_numpy()).sum() == 400


def test_there_is_no_sample_where_everyone_fits(population):
    sample, drawn = drawn_from(population[:20_000])
    assert sample is None and len(drawn) == 20_000


def imperfect(people, shape):
    """Some left eyes take their sex from the right eye, and some scans are poor, impossible or undiagnosed."""
    eyes = cohort(people, 41, shape, risk=lambda age, length: 0.1, undiagnosed_share=0.2).copy()
    eyes.loc[1::6, "sex"] = None
    eyes.loc[::25, "quality"] = 3
    eyes.loc[7::50, eyes.filter(like="rnfl_").columns] = 2
    return eyes


def fit(eyes):
    with pytest.warns(UserWarning, match="rows were not used"):
        return octdx.fit("glaucoma", eyes, method="paper")


@pytest.mark.parametrize("shape", ["sectors", pytest.param("profile", marks=pytest.mark.slow)])
def test_reading_in_outline_changes_nothing(shape, monkeypatch):
    whole = fit(eyes := imperfect(150, shape))
    limit(monkeypatch, len(eyes) - 1, 0)  # too few for the scans that are read, and enough for the usable ones
    monkeypatch.setattr("octdx.inputs.formats.parser.BATCH_CELLS", 100 * max(128, eyes.shape[1]))
    outlined = fit(eyes)
    assert outlined.model_id == whole.model_id
    assert outlined.training_rejects.equals(whole.training_rejects) and outlined.set_aside.equals(whole.set_aside)


@pytest.fixture(scope="module")
def eyes():
    return imperfect(1000, "sectors")


@pytest.fixture(scope="module")
def sampled(eyes):
    with pytest.MonkeyPatch.context() as monkeypatch:
        limit(monkeypatch, 600, 300)
        return fit(eyes)


@pytest.mark.filterwarnings("ignore:Some rows were not used")
def test_a_model_knows_and_says_whom_it_learnt_from(eyes, sampled):
    scored, training = sampled.score(eyes), sampled.bundle.scorer.settings["training"]
    known = scored.results.query("in_training")
    assert training["sample"] == {
        "people": known["person_id"].nunique(),
        "scans": len(known),
        "of_people": scored.results["person_id"].nunique(),
        "of_scans": len(scored.results),
    }
    assert 600 < len(known) < 1000 and sampled.training_rejects.index.equals(scored.rejects.index)
    assert training["cases"] == known["label"].sum()
    assert training["controls"] + training["set_aside"] + training["likely_diseased"] == known["label"].eq(0).sum()
    assert len(sampled.set_aside) == training["set_aside"] > 0
    assert known.loc[sampled.set_aside.index, "rnfl_g_um"].mean() < known["rnfl_g_um"].mean() - 15
    assert f"{len(known)} of the {len(scored.results):,} usable scans" in sampled.describe()["sample"]
    assert "The model learnt from a sample" in sampled.card


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Some rows were not used")
@pytest.mark.parametrize("workers", ["threads", "processes"])
def test_the_same_scans_give_the_same_model_from_any_files(workers, eyes, sampled, tmp_path, monkeypatch):
    if workers == "processes":
        monkeypatch.setattr("octdx.pipeline.workers.cluster.on_threads", lambda *_: (each for each in ()))
    limit(monkeypatch, 600, 300)
    monkeypatch.setattr("octdx.operations.fit.PIECE_BYTES", 1)  # a piece for each file, so that workers read them
    shuffled = eyes.sample(frac=1, random_state=1)
    for number in range(3):
        shuffled[number::3].to_parquet(tmp_path / f"{number}.parquet", index=False)
    trainer = Trainer.fitting("glaucoma", Layout(), "paper")
    fitted = trainer.fit_files([f"{tmp_path}/*.parquet"], Location.of(tmp_path / "model"), Observer())
    assert fitted.bundle.model_id == sampled.model_id
    assert (fitted.rows_read, len(fitted.rejects)) == (len(eyes), len(sampled.training_rejects))
    trainer = Trainer.adapting(sampled.bundle, Layout())
    adapted = trainer.fit_files([f"{tmp_path}/*.parquet"], Location.of(tmp_path / "adapted"), Observer())
    assert adapted.bundle.model_id == sampled.adapt(eyes).model_id


def test_scans_outside_the_sample_are_still_checked(eyes, monkeypatch):
    limit(monkeypatch, 600, 300)
    in_mm = eyes.assign(**eyes.filter(like="rnfl_").mul(np.where(eyes.index < 200, 1, 0.001), axis=0))
    with pytest.raises(OctdxError, match="If it is in mm"):
        octdx.fit("glaucoma", in_mm)


@pytest.mark.filterwarnings("ignore:Some rows were not used")
def test_a_model_is_adapted_on_a_sample_too(eyes, sampled, monkeypatch):
    limit(monkeypatch, 400, 200)
    adapted = sampled.adapt(eyes.assign(**eyes.filter(like="rnfl_") * 0.9))
    adaptation = adapted.bundle.scorer.settings["adaptation"]
    assert adaptation["reads_thicker_by"] == pytest.approx(-0.1, abs=0.01)
    assert adaptation["controls"] <= 400 < adaptation["sample"]["scans"] < 700
    assert "from a sample" in adapted.describe()["adapted"]
