"""One model scores every form that is coarser than its training data, and GCIPL alone or beside the RNFL."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import octdx
from octdx.conditions.glaucoma import forms, geometry
from octdx.conditions.glaucoma.kernel import span_means
from octdx.conditions.glaucoma.simulator import Population, simulate_eyes
from tests.cohorts import cohort

pytestmark = pytest.mark.filterwarnings("ignore:Some rows were not used")

SIX, PROFILE = list(forms.SECTORS.columns), list(geometry.PROFILE_COLUMNS)


def a_third(age, length):
    return 0.3


def means_of(profiles, arcs):
    return span_means(np.ascontiguousarray(profiles, "f4"), geometry.spans_of(arcs, 768))


def as_sectors(eyes, convention):
    arcs = {**geometry.sector_arcs(convention), **geometry.WHOLE}
    means = means_of(eyes[PROFILE], arcs)
    return eyes.drop(columns=PROFILE).assign(**dict(zip([*SIX, "rnfl_g_um"], means.T, strict=True)))


def rates(results):
    return results.groupby("label")["flagged"].mean()


@pytest.fixture(scope="module")
def training():
    return cohort(700, seed=21, prevalence_scale=0)


@pytest.fixture(scope="module")
def unseen():
    return cohort(1500, seed=22, risk=a_third)


@pytest.fixture(scope="module")
def from_profiles(training):
    return octdx.fit("glaucoma", training)


@pytest.fixture(scope="module")
def from_narrow_sectors(training):
    return octdx.fit("glaucoma", as_sectors(training, 40))


@pytest.mark.parametrize("form", ["clock_hours", "sectors", "quadrants", "global"])
def test_a_profile_model_scores_a_coarser_form_as_a_model_of_that_form_does(from_profiles, training, form):
    eyes = cohort(1500, seed=22, form=form, risk=a_third)
    results, own = from_profiles.score(eyes).results, octdx.fit("glaucoma", training, form=form).score(eyes).results
    assert set(results["scored_form"]) == set(own["scored_form"]) == {form.replace("sectors", "sectors_45")}
    assert results["notes"].str.contains("coarser_form").all()
    assert 0.025 < rates(results)[0] < 0.075
    assert (results["flagged"] == own["flagged"]).mean() > 0.99


@pytest.mark.parametrize("form", ["sectors", "quadrants"])
def test_forms_that_only_nearly_match_keep_their_specificity_and_are_noted(from_narrow_sectors, unseen, form):
    eyes = cohort(1500, seed=22, form=form, risk=a_third).assign(sector_convention=45)
    results, exact = from_narrow_sectors.score(eyes).results, from_narrow_sectors.score(as_sectors(unseen, 40)).results
    assert results["notes"].str.contains("form_approximated").all()
    assert not exact["notes"].str.contains("form_approximated").any()
    assert rates(results).tolist() == pytest.approx(rates(exact).tolist(), abs=0.025)
    assert results["rnfl_n_um"].tolist() == eyes["rnfl_n_um"].tolist()  # as measured, never converted
    assert results.loc[results["label"] == 0, "rnfl_n_centile"].mean() == pytest.approx(50, abs=3)


@pytest.mark.parametrize("convention", forms.CONVENTIONS)
def test_the_conversion_between_conventions_has_the_error_that_it_allows_for(convention):
    profiles = simulate_eyes(2500, seed=5, population=Population(risk=lambda age, length: 0.2))[1]
    source, target = (geometry.sector_arcs(each) for each in (convention, forms.other_convention(convention)))
    convert = forms.conversion(forms.SECTORS, convention, target)
    errors = convert(means_of(profiles, source)) - means_of(profiles, target)
    np.testing.assert_allclose(errors.mean(axis=0), 0, atol=0.4)
    allowed = np.linalg.norm(convert.errors, axis=0) * profiles.mean()
    np.testing.assert_allclose(errors.std(axis=0), allowed, rtol=0.2, atol=1e-6)


def test_a_model_told_to_use_quadrants_reduces_sectors_to_them(training, unseen):
    model = octdx.fit("glaucoma", as_sectors(training, 40), form="quadrants")
    results = model.score(as_sectors(unseen, 40)).results
    assert set(results["scored_form"]) == {"quadrants"}
    assert results["notes"].str.contains("form_approximated").all()
    true = means_of(unseen[PROFILE], geometry.QUADRANT_ARCS)
    assert np.abs(results[list(forms.QUADRANTS.columns)].to_numpy() - true).mean() < 1.5


def test_a_form_that_the_data_cannot_give_is_refused():
    with pytest.raises(octdx.ConfigurationError, match="The form sectors needs"):
        octdx.fit("glaucoma", cohort(30, form="quadrants"), form="sectors")
    with pytest.raises(octdx.ConfigurationError, match="no form 'sector'"):
        octdx.fit("glaucoma", cohort(30, form="quadrants"), form="sector")


def test_scans_of_several_forms_in_one_table_score_as_they_do_apart(from_profiles):
    parts = [cohort(10, seed, form) for seed, form in enumerate(["profile", "sectors", "quadrants", "global"])]
    apart = pd.concat([from_profiles.score(each).results for each in parts], ignore_index=True)
    together = from_profiles.score(pd.concat(parts, ignore_index=True)).results
    same = apart.columns.drop(["source_row", "axial_length_decile"])
    pd.testing.assert_frame_equal(together[same], apart[same])


def test_a_misnamed_sector_does_not_silently_leave_only_the_mean(from_profiles):
    eyes = cohort(30, form="sectors").rename(columns={"rnfl_ti_um": "temporal inferior"})
    for attempt in from_profiles.score, lambda eyes: octdx.fit("glaucoma", eyes):
        with pytest.raises(octdx.ConfigurationError, match=r"lacks rnfl_ti_um.*ignore = \["):
            attempt(eyes)
    ignored = {"ignore": ["rnfl_ts_um", "rnfl_ns_um", "rnfl_ni_um"]}
    assert set(from_profiles.score(eyes, layout=ignored).results["scored_form"]) == {"global"}


def test_one_empty_sector_is_a_failed_scan_and_not_a_coarser_form(from_narrow_sectors, unseen):
    eyes = as_sectors(unseen.head(2), 40).assign(rnfl_ti_um=[None, 140.0], sector_convention=40)
    assert from_narrow_sectors.score(eyes).rejects["reason"].loc[0] == "missing_value"


def test_a_profile_model_does_not_guess_the_widths_of_sectors(from_profiles):
    eyes = cohort(20, form="sectors").drop(columns="rnfl_g_um")
    with pytest.raises(octdx.ConfigurationError, match="sector_convention = 45"):
        from_profiles.score(eyes)
    told = from_profiles.score(eyes, layout={"constants": {"sector_convention": 40}}).results
    assert set(told["scored_form"]) == {"sectors_40"}


def test_a_model_adapted_on_a_coarser_form_keeps_only_what_that_gives(from_profiles):
    def thinner(people, seed):
        eyes = cohort(people, seed, "quadrants", prevalence_scale=0)
        return eyes.assign(**eyes.filter(like="rnfl_") * 0.9)

    with pytest.warns(UserWarning, match="cannot score profile, clock_hours, sectors_45, sectors_40"):
        adapted = from_profiles.adapt(thinner(100, 1))
    eyes = thinner(1000, 2)
    for each in eyes, eyes.drop(columns=list(forms.QUADRANTS.columns)):
        assert rates(from_profiles.score(each).results)[0] > 0.15
        assert 0.02 < rates(adapted.score(each).results)[0] < 0.08


@pytest.fixture(scope="module")
def with_macula():
    return octdx.fit("glaucoma", cohort(700, seed=23, form="global", prevalence_scale=0, with_macula=True))


def test_gcipl_is_scored_alone_or_beside_the_rnfl_and_adds_to_it(with_macula):
    eyes, aurocs = cohort(2500, seed=24, form="global", risk=a_third, with_macula=True), {}
    for form, lacking in ("global+gcipl", []), ("global", ["gcipl_um"]), ("gcipl", ["rnfl_g_um"]):
        results = with_macula.score(eyes.drop(columns=lacking)).results
        assert set(results["scored_form"]) == {form}
        assert 0.03 < rates(results)[0] < 0.07
        assert results["gcipl_centile"].notna().all() == ("gcipl" in form)
        aurocs[form] = roc_auc_score(results["label"], results["score"])
    assert aurocs["global+gcipl"] >= max(aurocs["global"], aurocs["gcipl"]) > 0.7


def test_each_eye_is_scored_by_what_it_has(with_macula):
    eyes = cohort(3, form="global", with_macula=True).head(5)
    scored = with_macula.score(eyes.assign(rnfl_g_um=[95, 95, None, None, 95], gcipl_um=[80, None, 80, None, 0.08]))
    assert scored.results["scored_form"].tolist() == ["global+gcipl", "global", "gcipl"]
    assert scored.rejects["reason"].to_dict() == {3: "missing_value", 4: "implausible_value"}


@pytest.mark.parametrize("method", ["pattern", "paper"])
@pytest.mark.parametrize("form", ["global", "gcipl"])
def test_a_single_mean_is_enough_for_both_methods_and_the_raw_rule(form, method):
    model = octdx.fit("glaucoma", cohort(400, 1, form, with_macula=form == "gcipl"), method=method)
    eyes = cohort(1500, 2, form, risk=a_third, with_macula=form == "gcipl")
    flagged = model.score(eyes).results.groupby("label")[["flagged", "raw_flagged"]].mean()
    assert flagged.loc[0].between(0.025, 0.075).all()
    assert (flagged.loc[1] > 0.25).all()
    page = model.explain(eyes, eyes["person_id"][0])
    assert "centile" in page and "TSNIT" not in page


def test_explain_shows_the_threshold_of_the_form_that_was_scored(from_profiles):
    eyes = cohort(1, form="quadrants")
    threshold = from_profiles.bundle.scorer.forms["quadrants"].settings["threshold"]
    assert threshold != from_profiles.bundle.scorer.threshold
    assert f">{round(threshold, 3):.4g}<" in from_profiles.explain(eyes, eyes["person_id"][0])


def test_severe_loss_of_gcipl_is_flagged_beside_a_normal_rnfl():
    model = octdx.fit("glaucoma", cohort(150, 25, prevalence_scale=0, with_macula=True))
    eyes = cohort(50, 26, prevalence_scale=0, with_macula=True)
    assert model.score(eyes.assign(gcipl_um=45)).results["flagged"].all()


def test_of_one_visits_scans_the_finer_form_is_used_whatever_the_quality():
    model = octdx.fit("glaucoma", cohort(100, 25, "sectors", prevalence_scale=0, with_macula=True))
    eye = cohort(1, 26, "sectors", with_macula=True).head(1)
    macula, disc = eye.drop(columns=[*SIX, "rnfl_g_um"]).assign(quality=35), eye.drop(columns="gcipl_um")
    mean = disc.drop(columns=SIX).assign(quality=30)
    for scans, form in ([macula, mean, disc.assign(quality=20)], "sectors_45"), ([macula, mean], "global"):
        assert model.score(pd.concat(scans, ignore_index=True)).results["scored_form"].tolist() == [form]


def test_a_fit_says_when_part_of_the_input_keeps_it_to_a_coarser_form():
    eyes = cohort(60, form="sectors", prevalence_scale=0)
    eyes.loc[12:, SIX] = None
    with pytest.warns(UserWarning, match="fitted on global, since only some of the input has sectors"):
        assert octdx.fit("glaucoma", eyes).training_rejects.empty


def test_gaps_are_judged_alike_with_and_without_gcipl_in_one_table():
    model = octdx.fit("glaucoma", cohort(40, 25, prevalence_scale=0, with_macula=True))
    eyes = cohort(2, 26, with_macula=True).assign(gcipl_um=[80, None, 80, None])
    eyes.loc[:1, PROFILE[100:160]] = np.nan
    eyes.loc[2:, PROFILE[100:110]] = np.nan
    scored = model.score(eyes)
    assert scored.rejects["reason"].to_dict() == {0: "failed_segmentation", 1: "failed_segmentation"}
    assert scored.results["notes"].str.contains("gap_bridged").tolist() == [True, True]
