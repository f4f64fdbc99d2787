import pandas as pd
import pytest

import octdx
from tests.cohorts import cohort

pytestmark = pytest.mark.filterwarnings("ignore:Some rows were not used")

BIOMETRY = ["axial_length_mm", "disc_fovea_distance_mm", "disc_fovea_angle_deg"]


@pytest.fixture
def eyes():
    return cohort(60, seed=2, form="sectors")


def test_a_model_uses_the_covariates_that_its_training_data_has(eyes):
    model = octdx.fit("glaucoma", eyes.drop(columns=BIOMETRY[:2]).assign(disc_fovea_angle_deg=None))
    assert model.describe()["covariates"] == "age, sex"
    assert model.describe()["not used"].startswith("disc_fovea_angle_deg")
    assert len(model.score(eyes.drop(columns=BIOMETRY)).results) == len(eyes)
    with pytest.raises(octdx.ConfigurationError, match="needs age"):
        model.score(eyes.drop(columns="age"))
    imputed = model.score(eyes.drop(columns="age"), layout={"constants": {"age": ""}}).results
    assert set(imputed["notes"]) == {"age_imputed"}


def test_without_covariates_the_papers_score_is_the_raw_one(eyes):
    results = octdx.fit("glaucoma", eyes.drop(columns=[*BIOMETRY, "age", "sex"]), method="paper").score(eyes).results
    assert results["score"].equals(results["raw_score"])
    assert results["score"].max() > 0


def test_an_imputed_or_out_of_range_covariate_is_noted(sector_model, eyes):
    odd = eyes.head(2).assign(age=30, axial_length_mm=[None, 33], disc_fovea_distance_mm=4.7, disc_fovea_angle_deg=8)
    results = sector_model.score(odd).results
    assert results["notes"].tolist() == [
        "age_out_of_range;axial_length_mm_imputed",
        "age_out_of_range;axial_length_mm_out_of_range",
    ]
    assert results["axial_length_mm"].isna().tolist() == [True, False]


@pytest.mark.filterwarnings("ignore:The eyes without a label")
def test_the_papers_method_learns_from_controls_alone(eyes):
    others = cohort(20, seed=3, form="sectors").assign(label=[1, None] * 20, rnfl_ti_um=40).drop(columns="rnfl_g_um")
    with_others = octdx.fit("glaucoma", pd.concat([eyes, others]), method="paper")
    without = octdx.fit("glaucoma", eyes, method="paper")
    assert with_others.score(eyes).results["score"].equals(without.score(eyes).results["score"])


def test_the_model_does_not_depend_on_row_order_or_repeated_rows(eyes):
    model = octdx.fit("glaucoma", pd.concat([eyes, eyes.head(5)]).sample(frac=1, random_state=0))
    assert model.model_id == octdx.fit("glaucoma", eyes).model_id
    assert model.training_rejects["reason"].tolist() == ["superseded"] * 5


def test_of_three_rings_the_standard_one_is_fitted(eyes):
    model = octdx.fit("glaucoma", pd.concat([eyes.assign(scan_diameter_mm=each) for each in (4.7, 4.1, 3.6)]))
    assert model.model_id == octdx.fit("glaucoma", eyes).model_id
    outer = octdx.fit("glaucoma", eyes.assign(scan_diameter_mm=4.1))
    assert outer.score(eyes.head(2).assign(scan_diameter_mm=[3.5, 4.1])).rejects["reason"].to_dict() == {
        0: "other_diameter"
    }


def test_with_too_few_controls_for_the_specificity_nothing_is_flagged_or_cleared(eyes):
    model = octdx.fit("glaucoma", eyes, specificity=0.999)
    assert "needs 999 controls" in model.describe()["threshold"]
    scored = model.score(eyes)
    assert scored.results["flagged"].isna().all()
    assert scored.strata["n_flagged"].isna().all()


def test_too_few_controls_say_how_many_are_needed(eyes):
    with pytest.raises(octdx.OctdxError, match="at least 20 people, and there are 5"):
        octdx.fit("glaucoma", eyes.head(10).assign(label=0))


def test_unlabelled_eyes_are_not_taken_for_controls(eyes):
    with pytest.raises(octdx.ConfigurationError, match="--assume-mostly-healthy"):
        octdx.fit("glaucoma", eyes.drop(columns="label"))


def test_reversed_labels_are_refused():
    eyes = cohort(200, form="sectors", prevalence_scale=8)
    with pytest.raises(octdx.ConfigurationError, match="reversed"):
        octdx.fit("glaucoma", eyes.assign(label=1 - eyes["label"]))


def test_a_model_is_not_adapted_to_pixels_or_to_patients(sector_model):
    healthy, patients = (cohort(100, 3, "sectors", prevalence_scale=scale).assign(label=0) for scale in (0, 1000))
    for eyes in healthy.assign(**healthy.filter(like="rnfl") / 3.87), patients:
        with pytest.raises(octdx.OctdxError, match="more than devices differ"):
            sector_model.adapt(eyes)
