import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest

import octdx
from octdx.conditions.ms.columns import PAPER_FEATURES
from octdx.conditions.ms.methods import METHODS
from octdx.learning import families
from octdx.learning.recipe import Recipe
from octdx.learning.selection import best_by_auroc
from tests.cohorts import simulated
from tests.validation.imperfect_study import without_nested_validation

pytestmark = pytest.mark.filterwarnings("ignore:Some rows were not used")


@pytest.fixture(scope="module")
def model():
    return octdx.fit("ms", simulated("ms", 400, seed=1))


@pytest.fixture
def eyes():
    return simulated("ms", 40, seed=2).assign(axial_length_mm=23.4, age=44.0)


def quick_fit(frame, **options):
    return octdx.fit("ms", frame, method="kenney", **options)


def main_detector(model):
    return min(model.bundle.scorer.settings["detectors"].items())[1]


def test_the_simulator_has_the_papers_moments():
    people = simulated("ms", 40_000).groupby("person_id")[["label", *PAPER_FEATURES]].mean().groupby("label")
    np.testing.assert_allclose(people.mean(), [[151.65, 317.52, 291.72], [130.91, 291.28, 270.62]], atol=0.5)
    np.testing.assert_allclose(people.std(), [[10.28, 11.35, 11.28], [16.63, 30.71, 17.96]], rtol=0.02)
    correlations = people.corr().to_numpy()
    np.testing.assert_allclose(
        correlations[[0, 1, 3, 3, 4], [2, 2, 1, 2, 2]], [0.581, 0.674, 0.704, 0.769, 0.781], atol=0.02
    )


def test_a_visit_gives_the_mean_and_the_difference_of_its_eyes(model, eyes):
    later = eyes[:2].assign(exam_date=pd.Timestamp("2026-12-31").date(), gcipl_um=[70.0, 73.0])
    results = model.score(pd.concat([eyes, later], ignore_index=True).sample(frac=1, random_state=0)).results
    right, left = eyes[::2].gcipl_um.to_numpy(), eyes[1::2].gcipl_um.to_numpy()
    results = results.sort_index()
    np.testing.assert_allclose(results.gcipl_um, [*(right + left) / 2, 71.5])
    np.testing.assert_allclose(results.gcipl_difference_um, [*abs(right - left), 3])
    assert results.is_latest_exam.tolist() == [False, *[True] * 40]
    assert "eye" not in results and set(results.eyes) == {"both"}


def test_the_eyes_can_change_places(model, eyes):
    swapped = eyes.assign(eye=eyes.eye.map({"OD": "OS", "OS": "OD"}))
    assert model.score(swapped).results.score.tolist() == model.score(eyes).results.score.tolist()


def test_one_usable_eye_is_scored_and_noted_at_the_same_specificity(model):
    eyes = simulated("ms", 4000, seed=3)
    eyes.loc[:3999:2, "quality"] = 5
    scored = model.score(eyes)
    results = scored.results
    assert len(results) == 4000 and len(scored.rejects) == 2000
    assert (results.notes.str.contains("one_eye") == (results.eyes == "OS")).all()
    assert results[results.eyes == "OS"].inter_eye_rule.isna().all()
    with without_nested_validation():  # one threshold from 200 controls is off by 1.5 points on average
        fits = [model, *(octdx.fit("ms", simulated("ms", 400, seed)) for seed in (4, 5))]
    flagged = pd.concat(each.score(eyes).results for each in fits).groupby(["label", "eyes"]).flagged.mean()
    assert flagged[0].between(0.02, 0.08).all() and flagged[1].min() > 0.6
    assert results.score[results.flagged].min() > results.score[~results.flagged].max()


def test_a_missing_measurement_rejects_its_eye_before_it_can_supersede_a_whole_one(model, eyes):
    broken = eyes[:1].assign(quality=40.0, gclpp_total_um=np.nan)
    scored = model.score(pd.concat([eyes, broken], ignore_index=True))
    assert scored.rejects[["reason", "detail"]].values.tolist() == [["missing_value", "gclpp_total_um is empty"]]
    assert set(scored.results.eyes) == {"both"}


@pytest.mark.parametrize(
    ("rnfl", "gcipl", "expected"),
    [
        ([96.1, 90.1], [70, 70], True),
        ([96.0, 90.1], [70, 73.9], False),
        ([90, 90], [66.1, 70.1], True),
        ([90, None], [70, 70], False),
        ([90, None], [None, 70], pd.NA),
    ],
)
def test_the_inter_eye_rule_never_sets_the_flag(rnfl, gcipl, expected, paper_shaped_model, eyes):
    plain = paper_shaped_model.score(eyes[:2].drop(columns=["rnfl_g_um", "gcipl_um"])).results.iloc[0]
    result = paper_shaped_model.score(eyes[:2].assign(rnfl_g_um=rnfl, gcipl_um=gcipl)).results.iloc[0]
    assert result.inter_eye_rule is expected or bool(result.inter_eye_rule) is expected
    assert (result.score, result.flagged) == (plain.score, plain.flagged)


@pytest.fixture(scope="module")
def paper_shaped_model():
    return octdx.fit("ms", simulated("ms", 50, shape="paper"), method="paper")


def test_the_papers_exclusions_and_conflicting_labels_are_noted(paper_shaped_model, eyes):
    eyes = eyes[:10].assign(
        optic_neuritis="no", other_eye_disease=None, **dict(zip(PAPER_FEATURES, (145, 310, 285), strict=True))
    )
    eyes.loc[1, "optic_neuritis"], eyes.loc[2, "other_eye_disease"] = "yes", "1"
    eyes.loc[4:5, "axial_length_mm"], eyes.loc[6:7, "label"] = [25.3, 24], np.int32([0, 1])
    eyes.loc[8:9, "axial_length_mm"], eyes.loc[8, "site"] = 25.2, None
    results = paper_shaped_model.score(eyes).results
    assert results.notes.fillna("").tolist() == [
        "optic_neuritis",
        "other_eye_disease",
        "long_eye",
        "label_conflict",
        "",
    ]
    assert results.label.isna().tolist() == [False, False, False, True, False] and results.site.notna().all()


def test_the_papers_method_and_its_card(paper_shaped_model, tmp_path, eyes):
    detector, card = main_detector(paper_shaped_model), paper_shaped_model.card
    ranked = [row["feature"] for row in detector["ranking"] if row["feature"].startswith("mean")]
    assert detector["family"] == "Gaussian SVM" and detector["features"] == ranked[: len(detector["features"])]
    for words in (
        "Kolmogorov",
        "Mann–Whitney",
        "Confusion matrix by sex",
        "as in the papers",
        "PPV",
        "support vectors",
    ):
        assert words in card
    paper_shaped_model.save(tmp_path)
    restored = octdx.load_model(tmp_path)
    assert restored.card == card and restored.score(eyes).results.equals(paper_shaped_model.score(eyes).results)


def test_a_kernel_does_not_lose_an_eye_far_thinner_than_any_it_saw(paper_shaped_model, eyes):
    result = paper_shaped_model.score(eyes[:2].assign(**dict(zip(PAPER_FEATURES, (40, 130, 130), strict=True)))).results
    assert result.flagged.item() and result.notes.item() == "feature_out_of_range;severe_thinning"


def test_the_default_does_not_mistake_age_for_disease():
    eyes = simulated("ms", 800, seed=4, shape="paper").query("label == 0").reset_index(drop=True)
    rng = np.random.default_rng(0)
    eyes["label"] = (rng.random(400) < 0.5).repeat(2).astype(int)
    eyes["age"] = rng.normal(40, 8, 400).repeat(2).round() + 12 * eyes.label
    eyes[list(PAPER_FEATURES)] = eyes[list(PAPER_FEATURES)].sub(eyes.age - 40, axis=0)
    assert main_detector(octdx.fit("ms", eyes))["results"][0]["auroc"] < 0.58
    assert main_detector(quick_fit(eyes))["results"][0]["auroc"] > 0.65


def test_a_covariate_is_imputed_and_noted_but_its_column_is_needed(model, eyes):
    eyes.loc[:1, "age"] = np.nan
    assert "age_imputed" in model.score(eyes).results.notes[0]
    for name in ("age", "gclpp_total_um"):
        with pytest.raises(octdx.ConfigurationError, match=f"needs {name}"):
            model.score(eyes.drop(columns=name))


def test_a_users_own_feature_is_learnt_stored_and_held_to_its_unit(tmp_path):
    eyes = simulated("ms", 60, seed=5)[["person_id", "eye", "label"]]
    eyes["INL [µm]"] = np.random.default_rng(0).normal(40, 2, 120) - 6 * eyes.label
    quick_fit(eyes, features=["INL [µm]"]).save(tmp_path)
    eyes.loc[:1, "INL [µm]"] = [0.04, 999]
    scored = octdx.load_model(tmp_path).score(eyes)
    assert (
        scored.results.groupby("label").flagged.mean()[1] > 0.8
        and scored.rejects.reason.tolist() == ["implausible_value"] * 2
    )


@pytest.mark.parametrize("name", ["label", "Age", "AL", "score", "person id", "notes", "absent"])
def test_what_cannot_be_a_feature(name, eyes):
    with pytest.raises(octdx.ConfigurationError, match="feature"):
        quick_fit(eyes, features=[name])


def test_a_feature_that_one_label_often_lacks_is_left_out_and_a_rare_gap_costs_its_scan(eyes):
    eyes.loc[eyes.label == 1, "gcipl_um"] = eyes.loc[0, "rnfl_g_um"] = np.nan
    fitted = quick_fit(eyes)
    assert fitted.describe()["left out"].startswith("gcipl_um")
    assert fitted.training_rejects.detail.to_dict() == {0: "rnfl_g_um is empty"}


def test_nothing_is_learnt_from_who_has_both_eyes_scanned():
    eyes = simulated("ms", 60).query("label == 0 or eye == 'OD'")
    assert list(quick_fit(eyes).bundle.scorer.settings["detectors"]) == ["one_eye"]


def test_too_few_controls_give_no_flags(eyes):
    fitted = quick_fit(eyes[:60])
    assert "none, so" in fitted.card and fitted.score(eyes).results.flagged.isna().all()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda eyes: eyes.assign(label=1 - eyes.label), "reversed"),
        (lambda eyes: eyes.assign(label=0), "both controls"),
        (lambda eyes: eyes.drop(columns="label"), "No scan has either"),
        (lambda eyes: eyes[["person_id", "eye", "label"]], "--feature"),
        (lambda eyes: eyes.assign(gcipl_um=eyes.gcipl_um / 1000), "unit"),
    ],
)
def test_training_data_that_cannot_give_a_model(change, words):
    with pytest.raises(octdx.OctdxError, match=words):
        quick_fit(change(simulated("ms", 96)))


@pytest.mark.slow
def test_the_same_scans_in_any_order_give_the_same_model(eyes):
    assert quick_fit(eyes).model_id == quick_fit(eyes[::-1]).model_id


def test_no_usable_scan_gives_empty_results(model, eyes):
    assert model.score(eyes.assign(quality=1)).results.empty


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_a_kernel_flags_the_thinnest_at_least_as_often_as_the_rest(seed, monkeypatch):
    recipe = Recipe("", families.gaussian_svm, partial(best_by_auroc, count=8))
    monkeypatch.setitem(METHODS, "paper", lambda _: recipe)
    fitted = octdx.fit("ms", simulated("ms", 96, seed), method="paper")
    cases = fitted.score(simulated("ms", 3000, seed=99)).results.query("label == 1").sort_values("gclpp_total_um")
    assert cases.flagged[:30].mean() >= cases.flagged[150:450].mean() > 0.7


def test_more_visits_do_not_make_up_for_too_few_controls():
    eyes = simulated("ms", 20)
    twice = pd.concat([eyes, eyes.assign(exam_date=pd.Timestamp("2024-01-01").date(), age=eyes.age - 1)])
    assert quick_fit(twice).bundle.scorer.threshold is None


@pytest.mark.slow
def test_a_code_in_a_users_own_feature_is_not_learnt_from(eyes):
    eyes["own"] = np.random.default_rng(0).normal(30, 2, len(eyes))
    eyes.loc[[1, 5, 9], "own"] = 999
    assert list(quick_fit(eyes, features=["own"]).training_rejects.index) == [1, 5, 9]


@pytest.mark.slow
@pytest.mark.parametrize("code", [0, 99, 999])
def test_a_code_in_many_rows_of_a_users_own_feature_is_not_learnt_from(code, eyes):
    eyes["own"] = np.random.default_rng(0).normal(30, 4, len(eyes))
    eyes.loc[:8, "own"] = code
    assert list(quick_fit(eyes, features=["own"]).training_rejects.index) == list(range(9))


@pytest.mark.parametrize("method", METHODS)
def test_severe_thinning_of_either_eye_is_flagged_whatever_the_cases_were_like(method, eyes):
    """These cases differ from the controls only in their letters, so the classifier learns nothing of thickness."""
    columns = ["person_id", "eye", "age", "rnfl_g_um", "gcipl_um"]
    training = simulated("ms", 100, seed=6).query("label == 0")[columns].reset_index(drop=True)
    training["label"] = (training.index // 2 % 2).astype(int)
    training["low_contrast_letters"] = np.random.default_rng(0).normal(45, 3, 100) - 20 * training.label
    with without_nested_validation():
        fitted = octdx.fit("ms", training, method=method)
    healthy = eyes[columns][:6].assign(rnfl_g_um=104.0, gcipl_um=72.0, low_contrast_letters=45)
    healthy.loc[0, "rnfl_g_um"], healthy.loc[3, "gcipl_um"] = (
        0.68 * training[["rnfl_g_um", "gcipl_um"]][training.label == 0].median()
    )
    results = fitted.score(healthy).results
    assert results.flagged.tolist() == [True, True, False]
    assert results.notes.fillna("").str.contains("severe_thinning").tolist() == [True, True, False]


@pytest.mark.filterwarnings("ignore:.*set aside")
def test_controls_that_are_plainly_not_healthy_are_set_aside_counted_and_listed():
    eyes = simulated("ms", 40, seed=7)  # just enough controls for a threshold, which they must not lose
    failed, undiagnosed = eyes.person_id[eyes.label == 0].unique()[:2]
    eyes.loc[(eyes.person_id == failed) & (eyes.eye == "OS"), "gcipl_um"] *= 1.9
    eyes.loc[eyes.person_id == undiagnosed, list(PAPER_FEATURES)] *= 0.75
    eyes.loc[:7, "axial_length_mm"] = np.nan
    fitted = octdx.fit("ms", eyes)
    assert {failed, undiagnosed} <= set(fitted.set_aside.person_id) and fitted.bundle.scorer.threshold is not None
    assert fitted.describe()["set aside"].startswith(f"{len(fitted.set_aside) // 2} of")
    assert "Set aside: &lt;5" in fitted.card and "axial_length_mm 10%" in fitted.card


def test_fit_states_its_sensitivity_and_specificity_out_of_fold(model):
    figures = main_detector(model)["results"][0]
    assert model.describe()["out of fold"] == "sensitivity {sensitivity:.0%}, specificity {specificity:.0%}".format(
        **figures
    )


def test_reversed_labels_are_found_with_only_a_users_own_features():
    eyes = simulated("ms", 96)
    own = eyes[["person_id", "eye"]].assign(
        label=1 - eyes.label, mRNFL=eyes.gclpp_total_um, x=eyes.retina_inner_nasal_um
    )
    with pytest.raises(octdx.ConfigurationError, match="look reversed"):
        quick_fit(own, features=["mRNFL"])
    with pytest.warns(UserWarning, match="vary more than the cases"):
        quick_fit(own, features=["x"])
    with warnings.catch_warnings(record=True, action="always") as caught:
        quick_fit(own.assign(label=eyes.label, rnfl_loss=200 - own.mRNFL), features=["x", "rnfl_loss"])
    assert not [each for each in caught if "reversed" in str(each.message)]
