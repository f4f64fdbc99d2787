import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import octdx
from octdx.conditions.glaucoma import covariates, patterns
from octdx.conditions.glaucoma.forms import SECTORS
from octdx.conditions.glaucoma.geometry import PROFILE_COLUMNS
from tests import reference
from tests.cohorts import cohort

pytestmark = pytest.mark.slow

THICKNESS = list(PROFILE_COLUMNS)


def even(share):
    return lambda age, length: share


def auroc(model, eyes, score="score"):
    results = model.score(eyes).results
    return roc_auc_score(results["label"], results[score])


def flagged(model, eyes):
    return model.score(eyes).results["flagged"].mean()


@pytest.fixture(scope="module")
def training():
    return cohort(1100, seed=11, risk=even(0.1))


@pytest.fixture(scope="module")
def model(training):
    return octdx.fit("glaucoma", training)


@pytest.fixture(scope="module")
def unseen():
    return cohort(3000, seed=12, risk=even(0.3))


@pytest.fixture(scope="module")
def controls(unseen):
    return unseen[unseen["label"] == 0]


def test_the_score_equals_the_reference(model, unseen):
    norms, eyes = model.bundle.scorer.finest.norms, unseen.head(200)
    values = {name: eyes.get(name, eyes["age"] * np.nan).to_numpy() for name in covariates.NAMES}
    values["sex"] = (values["sex"] == "F").astype(float)
    alignment, fitted = norms.pattern_model
    scores, *_, found = norms.assess(eyes[THICKNESS].to_numpy("f4").copy(order="C"), values)
    aligned = np.array([reference.align(cells, alignment) for cells in found.cells])
    np.testing.assert_allclose(patterns.align(found.cells, alignment, 48), aligned, rtol=1e-5)
    design = norms.inputs(values).design
    expected = [reference.evidence(*eye, fitted) for eye in zip(aligned**0.25, design, strict=True)]
    np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-3)
    assert fitted.weights_per_um.any()
    assert model.score(eyes).results["score"].tolist() == scores.tolist()


def test_it_finds_far_more_cases_than_the_papers_rule_at_the_same_specificity(model, unseen):
    rates = model.score(unseen).results.groupby("label")[["flagged", "raw_flagged"]].mean()
    assert rates.loc[0].between(0.035, 0.065).all()
    assert rates.loc[1, "flagged"] > 1.6 * rates.loc[1, "raw_flagged"]
    assert auroc(model, unseen) > auroc(model, unseen, "raw_score") + 0.09


@pytest.mark.parametrize("form", ["sectors", "quadrants", "clock_hours"])
def test_it_beats_the_papers_rule_on_sectors_from_controls_alone(form):
    healthy, eyes = cohort(400, seed=1, form=form, prevalence_scale=0), cohort(1500, seed=2, form=form, risk=even(0.3))
    default, paper = (auroc(octdx.fit("glaucoma", healthy, method=method), eyes) for method in (None, "paper"))
    assert default > paper + 0.02


def test_labelled_cases_teach_it_a_pattern_that_it_does_not_expect():
    def with_nasal_loss(people, seed):
        eyes = cohort(people, seed, "sectors", prevalence_scale=0).drop(columns="rnfl_g_um")
        is_case = np.arange(len(eyes)) % 6 < 2
        return eyes.assign(label=is_case.astype(int), rnfl_n_um=eyes["rnfl_n_um"] * np.where(is_case, 0.75, 1))

    training, eyes = with_nasal_loss(600, 1), with_nasal_loss(1000, 2)
    from_controls = auroc(octdx.fit("glaucoma", training[training["label"] == 0]), eyes)
    assert auroc(octdx.fit("glaucoma", training), eyes) > from_controls + 0.1


def test_age_is_never_evidence_even_when_every_case_is_old():
    training = cohort(1500, seed=3, form="sectors", risk=lambda age, length: 0.5 * (age > 70))
    results = octdx.fit("glaucoma", training).score(cohort(4000, seed=4, form="sectors", prevalence_scale=0)).results
    assert results.groupby(results["age"] > 70)["flagged"].mean().between(0.03, 0.075).all()


def test_the_limits_follow_a_spread_that_grows_with_age():
    def noisier_with_age(people, seed):
        eyes = cohort(people, seed, "sectors", prevalence_scale=0).drop(columns="rnfl_g_um")
        sectors = eyes[list(SECTORS.columns)]
        spread = np.exp(0.02 * (eyes["age"] - 68))
        return eyes.assign(**(sectors.mean() + (sectors - sectors.mean()).mul(spread, axis=0)).clip(lower=5))

    results = octdx.fit("glaucoma", noisier_with_age(1500, 5)).score(noisier_with_age(5000, 6)).results
    old, young = (
        results[results["age"].between(*ages)][["flagged", "raw_flagged"]].mean() for ages in ((72, 91), (50, 56))
    )
    assert old["raw_flagged"] > 10 * young["raw_flagged"]
    assert 0.02 < young["flagged"] < 0.08
    assert 0.02 < old["flagged"] < 0.08


def test_norms_extend_past_the_training_range(training):
    model = octdx.fit("glaucoma", training.query("axial_length_mm < 25.5 and age < 72"))
    eyes = cohort(2000, seed=13, prevalence_scale=0, myopic_share=0.5)
    results = model.score(eyes).results
    longer, older = results.query("axial_length_mm >= 26"), results.query("age >= 78 and axial_length_mm < 25")
    assert longer["notes"].str.contains("axial_length_mm_out_of_range").all()
    # About half: 0.45 to 0.51, as the processor or one training person changes the fit.
    assert longer["flagged"].mean() < 0.6 * longer["raw_flagged"].mean()
    assert older["flagged"].mean() < 0.1


@pytest.mark.parametrize(
    "hidden", [["axial_length_mm"], ["age"], ["axial_length_mm", "disc_fovea_distance_mm", "age", "sex"]]
)
def test_an_eye_without_a_covariate_is_held_to_the_same_specificity(model, controls, hidden):
    results = model.score(controls.assign(**dict.fromkeys(hidden)), layout={"may_be_empty": hidden}).results
    assert all(results["notes"].str.contains(f"{name}_imputed").all() for name in hidden)
    assert results["flagged"].mean() == pytest.approx(flagged(model, controls), abs=0.01)


def test_a_missing_length_is_predicted_from_the_distance_to_the_fovea(model):
    values = dict.fromkeys(covariates.NAMES, np.full(2, np.nan)) | {"disc_fovea_distance_mm": np.array([4.1, 5.4])}
    lengths_in_sds = model.bundle.scorer.finest.norms.inputs(values).biometry[:, 0]
    np.testing.assert_allclose(lengths_in_sds, [-1.2, 1.2], atol=0.2)


def test_without_labels_it_does_not_learn_disease_as_ageing():
    def steep(age, length):
        return 0.01 * 10 ** ((age - 50) / 30) * np.where(length >= 26, 3, 1)

    eyes = cohort(3000, seed=14, form="sectors", risk=steep)
    old_cases = cohort(4000, seed=15, form="sectors", risk=even(1)).query("age >= 72")
    on_controls = flagged(octdx.fit("glaucoma", eyes[eyes["label"] == 0]), old_cases)
    unlabelled = octdx.fit("glaucoma", eyes.drop(columns="label"), assume_mostly_healthy=True)
    assert flagged(unlabelled, old_cases) == pytest.approx(on_controls, abs=0.05)
    assert "has not been validated" in unlabelled.card


def test_without_labels_too_few_people_are_told_how_many_are_needed():
    with pytest.raises(octdx.OctdxError, match="at least 200 people, and there are 50"):
        octdx.fit("glaucoma", cohort(50, form="sectors").drop(columns="label"), assume_mostly_healthy=True)


def test_a_very_thin_eye_scores_above_every_control(model, controls, score_profiles, healthy):
    wedge_to_nothing = healthy * np.clip((np.abs(np.arange(768) - 610) - 45) / 200, 0, 1)
    scores = score_profiles(healthy * 0.2, np.full(768, 25.0), wedge_to_nothing, model=model).results["score"]
    assert len(scores) == 3
    assert scores.min() > model.score(controls).results["score"].max()


def on_another_device(eyes):
    """It reads 8% thinner with a 4 µm offset, most of all below the disc, and with more noise."""
    bias = 0.92 - 0.05 * np.exp(-(((np.arange(768) - 580) / 80) ** 2))
    noise = np.random.default_rng(len(eyes)).normal(0, 3, (len(eyes), 48)).repeat(16, axis=1)
    return eyes.drop(columns=THICKNESS).assign(rnfl_um=list((eyes[THICKNESS].to_numpy() * bias - 4 + noise).clip(1)))


def test_a_hundred_controls_adapt_it_to_another_device(model, unseen):
    eyes = on_another_device(unseen)
    local = on_another_device(cohort(100, seed=16, prevalence_scale=0).query("eye == 'OD'"))
    adapted = model.adapt(local, layout={"device": "Other"})
    before, after, at_home = (
        each.score(data).results.groupby("label")[["flagged", "raw_flagged", "rnfl_g_centile"]].mean()
        for each, data in ((model, eyes), (adapted, eyes), (model, unseen))
    )
    assert before.loc[0, "flagged"] > 0.2
    assert after.loc[0, ["flagged", "raw_flagged"]].between(0.025, 0.08).all()
    assert after.loc[0, "rnfl_g_centile"] == pytest.approx(50, abs=7)
    assert after.loc[1, "flagged"] > at_home.loc[1, "flagged"] - 0.08
    assert (adapted.bundle.adapted_from, adapted.bundle.device) == (model.model_id, "Other")
    assert (
        adapted.score(eyes.head(2)).results["rnfl_g_um"].tolist()
        == model.score(eyes.head(2)).results["rnfl_g_um"].tolist()
    )


@pytest.mark.parametrize("method", ["pattern", "paper"])
def test_a_sector_model_adapts_and_is_saved_as_a_new_model(method, tmp_path):
    def thinner(people, seed):
        eyes = cohort(people, seed, "sectors", prevalence_scale=0).drop(columns="rnfl_g_um")
        return eyes.assign(**eyes[list(SECTORS.columns)] * 0.9)

    model = octdx.fit("glaucoma", cohort(800, seed=1, form="sectors"), method=method)
    model.adapt(thinner(100, 2)).save(tmp_path / "adapted")
    adapted, eyes = octdx.load_model(tmp_path / "adapted"), thinner(2000, 3)
    assert flagged(model, eyes) > 0.15
    assert 0.025 < flagged(adapted, eyes) < 0.08
    assert f"adapted from</dt><dd>{model.model_id}" in (tmp_path / "adapted" / "card.html").read_text()
    with pytest.raises(octdx.OctdxError, match="at least 40 people, and there are 10"):
        model.adapt(thinner(10, 2))


def test_the_card_reports_what_new_eyes_then_show(model, unseen):
    results = model.score(unseen).results
    rows = [row for cells in model.card.split("<tr>") if (row := re.findall(r"<td.*?>(.*?)</td>", cells))]
    (overall,) = (row for row in rows if row[:2] == ["all", "model"])
    low, high = map(float, overall[4].strip(")").partition("(")[2].split(" to "))
    assert low < auroc(model, unseen) < high
    assert {row[0] for row in rows} >= {"axial_length_mm", "under 24 mm", "24 to 26 mm", "26 mm or more"}

    healthy_people = results.groupby("person_id").agg({"label": "max", "flagged": "any"}).query("label == 0")
    referred = int(re.search(r"About (\d+) in 1,000", model.card)[1])
    assert referred == pytest.approx(1000 * healthy_people["flagged"].mean(), abs=25)
    rates = results.groupby("label")["flagged"].mean()
    ppv = int(re.search(r"If 3% of eyes .* is (\d+)%", model.card)[1])
    assert ppv == pytest.approx(100 * 3 * rates[1] / (3 * rates[1] + 97 * rates[0]), abs=6)


def test_the_card_cannot_be_flattered_by_repeated_visits_with_random_labels():
    people = cohort(150, seed=17, prevalence_scale=0)
    people["label"] = np.random.default_rng(0).integers(0, 2, 150).repeat(2)
    visits = pd.concat([people.assign(exam_date=f"202{year}-01-01") for year in range(4)])
    model = octdx.fit("glaucoma", visits)
    assert auroc(model, visits) > 0.65  # it has learnt these people
    assert model.bundle.scorer.settings["validation"]["results"][0]["auroc"] == pytest.approx(0.5, abs=0.08)


def test_a_device_name_stays_text_on_the_card():
    model = octdx.fit("glaucoma", cohort(30, form="sectors"), layout={"device": "<b>x</b>\n# [y](z)"})
    assert "<dd>&lt;b&gt;x&lt;/b&gt;" in model.card
