"""Dementia's features, methods and refusals."""

from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA

import octdx
from octdx.conditions.dementia.card import describe
from octdx.conditions.dementia.eigenbrains import best_eigenbrain
from octdx.conditions.dementia.evaluation import as_in_paper, ten_fold
from octdx.conditions.dementia.methods import METHODS
from octdx.conditions.dementia.simulator import VOXEL_MM, phantom
from octdx.conditions.dementia.volumes import TISSUES, reduce_masked, reduce_segmented
from octdx.learning.examples import Examples
from octdx.schema.columns import BadImage, Picture
from tests.cohorts import simulated

MM = (20.0, 10.0, 25.0)


@pytest.fixture(scope="module")
def people():
    return simulated("dementia", 450, seed=1)


@pytest.fixture(scope="module")
def model(people):
    return octdx.fit("dementia", people)


def padded(brain):
    return Picture({"": np.pad(brain, 1)}, MM)


def test_tissue_volumes_count_voxels_of_the_headers_size():
    labels = np.repeat([1, 2, 3], [4, 12, 8]).reshape(2, 3, 4) * 0.99999
    expected = {"csf_mm3": 20_000, "grey_matter_mm3": 60_000, "white_matter_mm3": 40_000}
    assert {name: reduce_segmented(padded(labels))[name] for name in TISSUES} == expected


@pytest.mark.parametrize("order", list(permutations((1, 2, 3)))[1:])
def test_another_coding_of_the_tissues_is_refused_and_atrophy_is_not(order):
    for csf in (0.1, 0.25, 0.5):
        labels = phantom(csf, 0.4 * (1 - csf), 5, np.zeros(3))
        tissues = reduce_segmented(Picture({"": labels}, VOXEL_MM))
        assert tissues["csf_mm3"] / sum(tissues[name] for name in TISSUES) == pytest.approx(csf, abs=0.02)
    with pytest.raises(BadImage, match="Number them so"):
        reduce_segmented(Picture({"": np.array([0, *order])[phantom(0.22, 0.32, 5, np.zeros(3))]}, VOXEL_MM))


def test_symmetry_is_the_papers_equation_in_any_units():
    brain = np.random.default_rng(0).uniform(1, 9, (6, 8, 5)) * np.arange(1, 7)[:, None, None]
    slices = np.moveaxis(brain / brain.mean(), 2, 0)
    reduced = reduce_masked(padded(brain))
    for name, flip in (("symmetry_left_right", np.flipud), ("symmetry_front_back", np.fliplr)):
        assert reduced[name] == pytest.approx(np.mean([(each * flip(each)).sum() / each.sum() for each in slices]))
    assert (reduced["coronal"].size, reduced["axial"].size) == (8 * 7, 8 * 10)
    brighter = reduce_masked(Picture({"": np.pad(40 * brain, 1, constant_values=np.nan)}, MM))
    for name, values in reduced.items():
        np.testing.assert_allclose(brighter[name], values, rtol=1e-5)


def test_the_wrong_kind_of_volume_is_refused():
    scan = np.random.default_rng(0).uniform(1, 9, (6, 8, 5))
    for reduce, picture, why in (
        (reduce_segmented, padded(scan), "no segmentation"),
        (reduce_masked, padded(np.ceil(scan / 3)), "a mask or a segmentation"),
        (reduce_masked, Picture({"": scan}, MM), "0 all around"),
        (reduce_masked, padded(0 * scan), "not one brain"),
    ):
        with pytest.raises(BadImage, match=why):
            reduce(picture)


def slices_of(people, effect, seed=0):
    """The third largest component follows the label."""
    rng, label = np.random.default_rng(seed), np.arange(people) % 2
    pixels = rng.normal(5, 0.3, (people, 200))
    pixels[:, :3] += rng.normal(0, (9, 6, 1), (people, 3))
    pixels[:, 2] -= effect * label
    age = rng.uniform(60, 90, people)
    pictures = {"axial": pixels.astype(np.float32)}
    features = np.column_stack([age, rng.normal(size=people)])
    return Examples(("age", "noise"), features, label, np.arange(people), {"age": age}, pictures)


def test_an_eigenbrain_is_the_principal_component_that_adds_most():
    examples = slices_of(80, effect=5)
    pixels = examples.pictures["axial"]
    eigenbrain = best_eigenbrain(pixels, examples.label, examples.features)
    assert eigenbrain.number == 3
    expected = PCA(3, svd_solver="full").fit_transform(pixels)[:, 2]
    np.testing.assert_allclose(eigenbrain(pixels), expected * np.sign(expected @ examples.label), atol=1e-3)
    assert eigenbrain(pixels)[7] == eigenbrain(pixels[7])
    assert best_eigenbrain(np.ones_like(pixels), examples.label, examples.features) is None


def test_the_ablations_show_where_the_signal_is():
    found = {each["features"]: each["mcc"] for each in as_in_paper(slices_of(80, effect=5), METHODS["paper"], 1)}
    assert min(found["all"], found["without age"]) > 0.85
    assert max(found["without eigenbrains"], found["age alone"]) < 0.3


def test_components_are_chosen_inside_the_folds():
    """Chosen on all the data, the best of ten would follow any labels."""
    noise = [
        replace(each := slices_of(40, 0, seed), pictures={"axial": each.pictures["axial"][:, 3:]}) for seed in range(10)
    ]
    assert np.mean([ten_fold(each, METHODS["paper"], 1)["auroc"] for each in noise]) < 0.56


def test_the_default_flags_the_ill_and_not_the_old(model):
    results = model.score(simulated("dementia", 4000, seed=2)).results
    controls = results[results.label == 0]
    assert "eye" not in results
    assert results.flagged[results.label == 1].mean() > 0.2
    for ages in ((20, 40), (45, 65), (80, 92)):
        assert abs(controls.score[controls.age.between(*ages)].mean()) < 0.3


@pytest.mark.parametrize("name", ["MMSE", "cdr", "CDR-SB", "mmse_total", "Mini-Mental score"])
def test_ratings_are_never_features(name, people):
    people = people.assign(**{name: 30 - 5 * people.label})
    for how in ({"features": [name]}, {"features": ["memory"], "layout": {"columns": {"memory": name}}}):
        with pytest.raises(octdx.ConfigurationError, match="cannot be a feature"):
            octdx.fit("dementia", people, **how)


def test_cdr_is_a_label_and_a_blank_is_a_control_only_if_the_layout_says_so(model, people):
    rated = people[:7].drop(columns="label").assign(CDR=["0", "0.0", "0.5", "1", "2.0", "3", " "])
    assert model.score(rated).results.label.tolist() == [0, 0, 1, 1, 1, 1, pd.NA]
    assert model.score(rated, layout={"codes": {"label": {"": "0"}}}).results.label.tolist() == [0, 0, 1, 1, 1, 1, 0]


def test_a_table_works_with_the_features_that_it_has(people):
    few = people[["person_id", "label", "nwbv"]].assign(hippocampus=people.csf_mm3 / 100)
    model = octdx.fit("dementia", few, features=["hippocampus"])
    assert model.describe()["classifier"] == "linear SVM on nwbv, hippocampus"
    assert model.describe()["adjusted for"] == "nothing"
    assert model.score(few).results.csf_mm3.isna().all()


def test_age_is_never_imputed(model, people):
    with pytest.warns(UserWarning, match="1 missing_value"):
        scored = model.score(people[:2].assign(age=[np.nan, 70], sex=["F", None]))
    assert scored.results.notes.tolist() == ["sex_imputed"]
    assert scored.referrals.query("status == 'ungradable'").person_id.tolist() == [people.person_id[0]]


def test_reversed_labels_are_refused(people):
    with pytest.raises(octdx.ConfigurationError, match="look reversed"):
        octdx.fit("dementia", people.assign(label=1 - people.label))


@pytest.fixture(scope="module")
def gaussian_model(people):
    return octdx.fit("dementia", people, method="adjusted-gaussian")


def test_a_gaussian_score_keeps_rising_with_severe_atrophy(gaussian_model, people):
    wasted = people.iloc[[0] * 3].assign(person_id=list("abc"), age=75, nwbv=[0.6, 0.5, 0.42])
    results = gaussian_model.score(wasted).results
    assert results.flagged.all() and results.notes.str.contains("severe_atrophy").all()
    assert (np.diff(results.score) > 1).all()
    assert gaussian_model.score(people[people.label == 0]).results.notes.count() <= 3


def test_a_gaussian_model_says_that_it_holds_training_rows(model, gaussian_model):
    assert "holds rows of training data" in gaussian_model.card
    assert "holds rows of training data" not in model.card


@pytest.mark.parametrize("method", ["adjusted-gaussian", "paper-gaussian"])
def test_a_gaussian_model_is_guarded_far_from_its_data(method):
    rng, label = np.random.default_rng(0), np.arange(120) % 2
    nwbv, age = rng.normal(0.8 - 0.06 * label, 0.02), rng.uniform(60, 90, 120)
    nwbv[0] = 0.4  # one mislabelled person, so that the training range reaches this far
    classifier = METHODS[method](Examples(("nwbv",), nwbv[:, None], label, np.arange(120), {"age": age}))
    assert (classifier({"nwbv": np.linspace(0.4, 0.7, 7), "age": np.full(7, 75.0)}) > 0).all()


def test_the_card_says_when_an_eigenbrain_is_mostly_one_person(model):
    examples = slices_of(80, effect=0)
    pixels = examples.pictures["axial"]
    for outlier, warned in ((0, False), (500, True)):
        pixels[0, 9] += outlier
        found = best_eigenbrain(pixels, np.arange(80) == 0 if warned else examples.label, examples.features)
        facts = describe(model.bundle.scorer.settings | {"eigenbrains": {"axial": found._asdict()}})
        assert ("a patient's image" in facts["eigenbrains"]) == warned


@pytest.mark.parametrize("method", METHODS)
def test_severe_atrophy_is_flagged_whatever_the_cases_were_like(method, people, monkeypatch):
    """These cases differ from the controls only in a feature of the user's."""
    monkeypatch.setattr("octdx.conditions.dementia.evaluation.as_in_paper", lambda *_: [])
    monkeypatch.setattr("octdx.conditions.dementia.fit.repeats_for", lambda _: 1)
    training = people.query("label == 0")[["person_id", "age", "sex", "nwbv"]][:80].assign(label=[0, 1] * 40)
    training["own"] = np.random.default_rng(0).normal(10, 1, 80) + 6 * training.label
    fitted = octdx.fit("dementia", training, method=method, features=["own"])
    results = fitted.score(training[:2].assign(age=70, own=10, nwbv=[0.765, 0.765 * 0.83])).results
    assert results.flagged.tolist() == [False, True] and "severe_atrophy" in results.notes.iloc[1]


@pytest.mark.filterwarnings("ignore:.*set aside")
def test_a_failed_segmentation_among_the_controls_is_set_aside(model, people):
    spoiled = people.copy()
    spoiled.loc[failed := people.index[people.label == 0][:4], "nwbv"] *= 0.6
    fitted = octdx.fit("dementia", spoiled)
    assert set(failed) <= set(fitted.set_aside.index) and "Set aside: " in fitted.card
    assert (fitted.score(people).results.flagged == model.score(people).results.flagged).mean() > 0.95


def test_planting_imperfections_changes_only_controls_labels_and_measurements():
    clean, planted = simulated("dementia", 20_000), simulated("dementia", 20_000, undiagnosed=0.05, failed=0.02)
    controls = planted.label == 0
    assert clean.label[controls].mean() == pytest.approx(0.05, abs=0.006)
    assert (planted.nwbv != clean.nwbv)[controls].mean() == pytest.approx(0.02, abs=0.004)
    assert planted[~controls].equals(clean[~controls]) and planted.age.equals(clean.age)
