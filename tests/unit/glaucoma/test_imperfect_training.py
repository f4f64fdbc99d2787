"""A model survives failed scans, undiagnosed disease and partial labels in its training data."""

import numpy as np
import pandas as pd
import pytest

import octdx
from tests.cohorts import cohort
from tests.running import succeed

pytestmark = pytest.mark.slow


def a_tenth(age, length):
    return 0.1


def training(people=900, **imperfections):
    return cohort(people, 31, "sectors", risk=a_tenth, **imperfections)


def scaled(eyes, factor):
    return eyes.assign(**eyes.filter(like="rnfl_").mul(factor, axis=0))


@pytest.fixture(scope="module")
def flagged():
    unseen = cohort(2500, 32, "sectors", risk=lambda age, length: 0.4)
    return lambda model: model.score(unseen).results.groupby("label")["flagged"].mean()


@pytest.fixture(scope="module")
def clean():
    return octdx.fit("glaucoma", training())


def test_failed_scans_and_undiagnosed_disease_cost_few_cases(clean, flagged):
    eyes = training(undiagnosed_share=0.5, failed_share=0.02)
    model = octdx.fit("glaucoma", eyes)
    assert flagged(model)[1] == pytest.approx(flagged(clean)[1], abs=0.05)
    assert flagged(model)[0] < 0.065
    spoilt = (eyes["label"] != training()["label"]) | (eyes["rnfl_g_um"] != training()["rnfl_g_um"])
    assert len(model.set_aside) > 30 and spoilt[model.set_aside.index].mean() > 0.9
    assert len(clean.set_aside) < 10


@pytest.mark.parametrize("method", ["pattern", "paper"])
@pytest.mark.filterwarnings("ignore:Over 10% of the controls")
def test_a_tenth_of_collapsed_scans_are_all_set_aside(method, flagged):
    eyes = training(300).query("label == 0")
    kept = np.where(np.arange(len(eyes)) % 10, 1, np.linspace(0.15, 0.6, len(eyes)))
    model = octdx.fit("glaucoma", scaled(eyes, kept), method=method)
    assert set(eyes.index[kept < 1]) <= set(model.set_aside.index)
    assert flagged(model).tolist() == pytest.approx(
        flagged(octdx.fit("glaucoma", eyes, method=method)).tolist(), abs=0.03
    )


def test_the_command_lists_a_control_that_it_sets_aside_without_its_id(tmp_path):
    eyes = cohort(50, 33, prevalence_scale=0)
    scaled(eyes, np.where(eyes.index == 6, 0.15, 1)).to_parquet(tmp_path / "eyes.parquet")
    shown = succeed("fit", "glaucoma", tmp_path / "eyes.parquet", "--model", tmp_path / "model").stdout
    assert "1 control eye with plain disease or a failed scan" in " ".join(shown.split())
    assert "out-of-fold specificity" in shown and f"{tmp_path / 'eyes.parquet'}: 7\n" in shown
    listed = pd.read_csv(tmp_path / "model/set_aside.csv")
    assert listed.to_dict("records") == [{"file_number": 1, "source_row": 7, "eye": "OD"}]
    assert "failed scan: &lt;5" in (tmp_path / "model/card.html").read_text()


@pytest.mark.parametrize("method", ["pattern", "paper"])
def test_severe_loss_is_flagged_however_widely_the_controls_vary(method):
    controls = cohort(400, 34, "sectors", prevalence_scale=0)
    wide = scaled(controls, np.random.default_rng(0).uniform(0.75, 1.3, len(controls)))
    model = octdx.fit("glaucoma", wide, method=method, specificity=0.99)
    typical = controls.head(2).assign(**wide.select_dtypes(float).mean())
    results = model.score(scaled(typical, [0.67, 0.8])).results
    assert results["flagged"].tolist() == [True, False]
    assert results["score"][0] > model.bundle.scorer.threshold


def test_severe_loss_is_flagged_when_the_cases_teach_the_opposite():
    eyes = cohort(600, 35, "sectors", prevalence_scale=0).drop(columns="rnfl_g_um")
    is_case = np.arange(len(eyes)) % 8 < 2
    odd = eyes.assign(label=is_case.astype(int), rnfl_t_um=eyes["rnfl_t_um"] * np.where(is_case, 0.6, 1))
    odd[["rnfl_ti_um", "rnfl_ts_um", "rnfl_ns_um"]] *= np.where(is_case, 1.12, 1)[:, None]
    typical = eyes.head(1).assign(**eyes.select_dtypes(float).mean())
    assert octdx.fit("glaucoma", odd).score(scaled(typical, 0.68)).results["flagged"].item()


def test_when_only_the_referred_have_labels_the_rest_serve_as_controls(clean, flagged):
    with pytest.warns(UserWarning, match="only the people who were referred"):
        model = octdx.fit("glaucoma", training(examined_share=0.15))
    assert flagged(model)[1] == pytest.approx(flagged(clean)[1], abs=0.05)
    assert "flatters it if only the referred were examined" in model.describe()["out-of-fold sensitivity"]


@pytest.mark.filterwarnings("error")
def test_labelled_controls_that_are_like_the_rest_are_used_alone():
    eyes = training()
    labelled = np.arange(len(eyes)) < 600
    model = octdx.fit("glaucoma", eyes.assign(label=eyes["label"].where(labelled)))
    assert model.describe()["unlabelled"] == "1,200 eyes not used"
    assert model.score(eyes).results["score"].equals(octdx.fit("glaucoma", eyes[labelled]).score(eyes).results["score"])


def test_when_only_the_young_are_labelled_the_rest_serve_as_controls():
    eyes = training()
    with pytest.warns(UserWarning, match="lack those ages"):
        model = octdx.fit("glaucoma", eyes.assign(label=eyes["label"].where(eyes["age"] < 55)))
    old = cohort(2500, 39, "sectors", prevalence_scale=0).query("age > 70")
    assert 0.02 < model.score(old).results["flagged"].mean() < 0.07


def test_patients_given_as_controls_draw_a_warning():
    with pytest.warns(UserWarning, match="plainly not healthy"):
        octdx.fit("glaucoma", cohort(200, 40, "sectors", risk=lambda age, length: 0.7).assign(label=0))


def test_unlabelled_eyes_that_look_like_patients_are_never_controls():
    controls, patients = training(200), cohort(400, 36, "sectors", risk=lambda age, length: 0.6).assign(label=None)
    with pytest.warns(UserWarning, match="look like a clinic's patients"):
        model = octdx.fit("glaucoma", pd.concat([controls, patients]))
    assert model.describe()["controls"] == octdx.fit("glaucoma", controls).describe()["controls"]
    assert "look like a clinic" in model.card


def test_adapting_resists_diseased_controls(clean, flagged):
    healthy, diseased = (
        cohort(150, 37, "sectors", risk=lambda age, length, share=share: share, undiagnosed_share=1)
        for share in (0, 0.1)
    )
    adapted = clean.adapt(diseased)
    assert flagged(adapted)[1] == pytest.approx(flagged(clean.adapt(healthy))[1], abs=0.05)
    assert len(adapted.set_aside) >= 5 and "set aside" in adapted.describe()


def test_the_fit_says_how_well_it_does_and_how_much_was_imputed(flagged):
    eyes = training()
    model = octdx.fit("glaucoma", eyes.assign(axial_length_mm=eyes["axial_length_mm"].where(eyes.index % 10 >= 3)))
    facts, unseen = model.describe(), flagged(model)
    assert float(facts["out-of-fold sensitivity"].rstrip("%")) == pytest.approx(100 * unseen[1], abs=8)
    assert float(facts["out-of-fold specificity"].partition("%")[0]) == pytest.approx(100 * (1 - unseen[0]), abs=2)
    assert facts["imputed"] in ("axial_length_mm 29%", "axial_length_mm 30%")  # of the controls
    assert f">{facts['imputed'][-3:]}<" in model.card


@pytest.mark.parametrize(("thin_share", "kept"), [(0.5, 0.26), (0.5, 0.5), (0.7, 0.5)])
def test_healthy_controls_are_never_set_aside_for_a_thin_majority(thin_share, kept):
    eyes = cohort(60, 38, "sectors", prevalence_scale=0)
    with pytest.raises(octdx.OctdxError, match="not clear which are healthy"):
        octdx.fit("glaucoma", scaled(eyes, np.where(eyes.index < thin_share * len(eyes), kept, 1)))
