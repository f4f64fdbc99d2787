import numpy as np
import pandas as pd
import pytest

import octdx
from octdx.conditions.keratoconus import methods
from octdx.conditions.keratoconus.columns import DIRECTIONS, STAGES
from octdx.learning import families, selection
from tests.cohorts import simulated

pytestmark = pytest.mark.filterwarnings("ignore:Some rows were not used")
PROBABILITIES = [f"probability_{stage}" for stage in STAGES]


def overruled(results):
    noted = results.notes.fillna("").str.contains("far_from_healthy")
    assert noted.mean() < 0.01
    return noted


@pytest.fixture
def training():
    return simulated("keratoconus", 152, seed=1)


@pytest.fixture(scope="module")
def model():
    return octdx.fit("keratoconus", simulated("keratoconus", 600, seed=1))


@pytest.fixture
def eyes():
    return simulated("keratoconus", 1000, seed=2)


def test_the_simulator_has_the_published_moments_and_directions():
    eyes = simulated("keratoconus", 20_000)
    names = ["pachy_um", "radius_mm", "a1_velocity"]
    np.testing.assert_allclose(eyes.groupby(eyes.label > 0)[names].mean(), [[550, 8.05, 0.14], [456, 5.6, 0.17]], 0.01)
    np.testing.assert_allclose(eyes.query("label == 0")[["spa1", "arth", "dar2"]].std(), [19, 150, 0.43], 0.03)
    assert (eyes.groupby("label")[list(DIRECTIONS)].mean().diff()[1:] * pd.Series(DIRECTIONS) > 0).all(axis=None)


def test_the_default_flags_at_its_specificity_and_stages_the_flagged(model, eyes):
    results = model.score(eyes).results
    np.testing.assert_allclose(results[PROBABILITIES].sum(axis=1), 1)
    own = results[~overruled(results)]
    np.testing.assert_allclose(own.score, own[PROBABILITIES] @ np.arange(4))
    assert results.flagged.equals(results.stage > 0)
    assert results.score[results.flagged].min() > results.score[~results.flagged].max()
    assert 0.02 < results.flagged[results.label == 0].mean() < 0.08
    assert (results.stage == results.label).mean() > 0.7


@pytest.mark.parametrize("method", ["lda", "paper", "paper-tuned"])
def test_the_papers_methods_stage_by_cut_offs(method, training, eyes, tmp_path, monkeypatch):
    forest = families.random_forest
    monkeypatch.setattr(families, "random_forest", lambda features, labels, trees=0: forest(features, labels, 20))
    monkeypatch.setattr(selection, "ELIMINATION_TREES", 4)
    octdx.fit("keratoconus", training.iloc[:, :13], method=method).save(tmp_path)
    restored = octdx.load_model(tmp_path)
    results, cut_offs = restored.score(eyes).results, restored.bundle.scorer.stager.cut_offs
    assert (tuple(cut_offs) == methods.PAPER_CUT_OFFS) == (method == "paper")
    own = results[~overruled(results)]
    assert own.stage.tolist() == (own[PROBABILITIES].to_numpy() / cut_offs).argmax(axis=1).tolist()
    assert results.flagged.equals(results.stage > 0) and (results.stage == results.label).mean() > 0.55
    with pytest.raises(octdx.ConfigurationError, match="own cut-offs"):
        octdx.fit("keratoconus", training, method=method, specificity=0.99)


def test_tkc_labels(model, eyes):
    stages = {"Healthy": 0, "0": 0, "KC 1": 1, "1-2": 1, "TKC 1–2": 1, "moderate": 2, "2.5": 2, "KC3": 3, "3-4": 3}
    stages |= {"TKC 4": 3, "poss.": -1, "": -1}
    eyes = eyes[:12].assign(label=list(stages), operated=["yes", *["no"] * 11])
    results = model.score(eyes).results
    assert results.label.fillna(-1).tolist() == list(stages.values())
    assert results.notes.dropna().to_dict() == {0: "operated", 9: "tkc_4", 10: "tkc_possible"}


def test_eyes_outside_the_papers_scope_are_not_learnt_from(training):
    training = training.astype({"label": str})
    others = simulated("keratoconus", 10, seed=9).assign(
        label=["TKC 4"] * 10 + ["0"] * 10, operated=[0] * 10 + [1] * 10
    )
    with_them, without = (octdx.fit("keratoconus", each) for each in (pd.concat([training, others]), training))
    assert with_them.bundle.scorer.settings["stager"] == without.bundle.scorer.settings["stager"]
    assert with_them.bundle.scorer.reference == without.bundle.scorer.reference
    assert not with_them.score(others).results.in_training.any()
    assert with_them.describe()["not used"] == "10 tkc_4, 10 operated"


def test_the_devices_indices_are_compared_and_never_learnt_from(training):
    with_indices = training.assign(CBI=(training.label > 0) * 0.9, TBI=[0.9, None] * 152)
    fitted = octdx.fit("keratoconus", with_indices)
    assert fitted.score(training).results.score.equals(octdx.fit("keratoconus", training).score(training).results.score)
    rows = {(row["index"], row["eyes"]): row for row in fitted.bundle.scorer.settings["validation"]["detection"]}
    assert rows["CBI above 0.5", "all"]["auroc"] == 1 and rows["TBI above 0.79", "with a TBI"]["specificity"] == 0
    assert rows["octdx", "with a TBI"]["n_cases"] == (training.label[::2] > 0).sum()
    for words in ("CBI above 0.5", "Confusion matrix", "Each stage", "Feature importances", "PPV"):
        assert words in fitted.card
    with pytest.raises(octdx.ConfigurationError, match="cannot be a feature"):
        octdx.fit("keratoconus", with_indices, features=["CBI"])


def test_healthy_eyes_alone_give_a_model_that_flags_one_direction(eyes):
    healthy = simulated("keratoconus", 800, seed=3).query("label == 0")
    fitted = octdx.fit("keratoconus", healthy)
    results = fitted.score(eyes).results
    assert fitted.bundle.method == "normative" and results[["stage", *PROBABILITIES]].isna().all(axis=None)
    flagged = results.groupby("label").flagged.mean()
    assert 0.02 < flagged[0] < 0.09 and flagged[2] > 0.95
    assert not results.notes[results.label == 3].notna().any()
    stiff = healthy.assign(**{name: healthy[name] * 1.2**-sign for name, sign in DIRECTIONS.items() if name != "dar1"})
    assert not fitted.score(stiff).results.flagged.any()


def test_a_stage_that_the_training_data_lacks_is_never_given_silently(training, eyes):
    results = octdx.fit("keratoconus", training.query("label != 1")).score(eyes).results
    assert set(results.stage) == {0, 2, 3} and results.probability_mild.isna().all()
    assert results.notes.str.contains("stages_untrained").all()


def test_an_eye_without_a_feature_is_rejected(model, eyes):
    eyes.loc[3, "spa1"] = None
    assert model.score(eyes).rejects.detail.to_dict() == {3: "spa1 is empty"}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda eyes: eyes.assign(label=3 - eyes.label), "reversed"),
        (lambda eyes: eyes.assign(label=eyes.label + 1), "needs healthy eyes"),
        (lambda eyes: eyes.drop(columns="label"), "constants"),
        (lambda eyes: eyes.drop(eyes.index[eyes.label == 3][3:]), "--method normative"),
        (lambda eyes: eyes.assign(pachy_um=eyes.pachy_um / 1000), "unit"),
    ],
)
def test_training_data_that_cannot_give_a_model(change, words, training):
    with pytest.raises(octdx.OctdxError, match=words):
        octdx.fit("keratoconus", change(training))


@pytest.mark.parametrize("method", ["ordinal", "lda"])
def test_advanced_keratoconus_is_flagged_whatever_the_cases_were_like(method, eyes):
    """These cases differ from the controls in one parameter alone, and in the opposite way in the others."""
    training = simulated("keratoconus", 400, seed=4).query("label == 0").reset_index(drop=True)
    training["label"] = (training.index // 2 % 2).astype(int)
    training["a2_deflection_area_mm2"] *= 1 + 2 * training.label
    training[["arth", "spa1"]] = training[["arth", "spa1"]].mul(1 + 0.4 * training.label, axis=0)
    advanced = eyes.query("label == 3 and arth < 110").assign(a2_deflection_area_mm2=0.24)
    results = octdx.fit("keratoconus", training, method=method).score(advanced).results
    assert len(results) > 100 and results.flagged.all() and (results.stage == 1).all()
    assert results.notes.str.contains("far_from_healthy").mean() > 0.9


@pytest.mark.filterwarnings("ignore:.*set aside")
def test_controls_that_are_plainly_not_healthy_are_set_aside_counted_and_listed(training):
    advanced, healthy = training.index[training.label == 3][:5], training.index[training.label == 0]
    training.loc[advanced, "label"] = 0
    training.loc[healthy[0], "pachy_um"] = 940
    fitted = octdx.fit("keratoconus", training)
    assert {*advanced, healthy[0]} <= set(fitted.set_aside.index) and len(fitted.set_aside) <= 8
    assert fitted.describe()["set aside"].startswith(f"{len(fitted.set_aside)} of") and "Set aside: " in fitted.card
    assert fitted.describe()["out of fold"].startswith("sensitivity ")


def test_reversed_labels_are_told_by_the_name_of_a_users_own_feature(training):
    eyes = training[["person_id", "eye"]].assign(label=(training.label == 0).astype(int), Kmax=400 / training.radius_mm)
    with pytest.raises(octdx.ConfigurationError, match="look reversed"):
        octdx.fit("keratoconus", eyes, features=["Kmax"])
