import numpy as np
import pytest
from scipy.optimize import approx_fprime

import octdx
from octdx.conditions.glaucoma.fitting.compensation import fit_age_slope, fit_compensation, radial_basis
from octdx.conditions.glaucoma.fitting.warp_loss import WarpLoss
from octdx.conditions.glaucoma.geometry import PROFILE_COLUMNS
from octdx.conditions.glaucoma.kernel import BASES, compensate_eyes
from tests import reference
from tests.cohorts import cohort

ANGLE = np.linspace(0, 2 * np.pi, 768, endpoint=False)


def test_the_gradient_is_that_of_the_loss():
    rng = np.random.default_rng(0)
    curves = 100 + rng.normal(0, 10, (30, 4)) @ np.cos(np.arange(4)[:, None] * ANGLE)
    loss = WarpLoss(
        curves, rng.normal(size=(30, 3)), radial_basis(768), np.repeat([20, 0.1], BASES), np.linspace(0.2, 1.8, 30)
    )
    weights = loss.start() + rng.normal(0, 0.2, len(loss.start()))
    np.testing.assert_allclose(loss(weights)[1], approx_fprime(weights, lambda w: loss(w)[0], 1e-7), atol=1e-4)


def test_the_age_slope_is_smooth_and_closer_to_the_truth_than_pointwise_regression():
    rng = np.random.default_rng(1)
    age, truth = rng.normal(0, 9, 1000), -0.25 + 0.15 * np.cos(2 * ANGLE)
    curves = 100 + age[:, None] * truth + rng.normal(0, 20, (1000, 768))
    slope, pointwise = fit_age_slope(curves, age), np.polyfit(age, curves, 1)[0]
    assert np.abs(slope - truth).mean() < np.abs(pointwise - truth).mean() / 4
    assert np.abs(np.diff(slope, append=slope[0])).max() < 0.005


def test_a_known_rotation_and_thinning_are_taken_out():
    rng = np.random.default_rng(2)
    turn, thin = rng.normal(size=(2, 600, 1))
    curves = (100 - 40 * np.cos(2 * (ANGLE - np.radians(6) * turn))) * (1 - 0.06 * thin) + rng.normal(0, 1, (600, 768))
    curves, inputs = curves.astype("f4"), (np.zeros(600, "f4"), np.hstack([turn, thin]).astype("f4"))
    compensated = compensate_eyes(curves, *inputs, fit_compensation(curves, *inputs))
    assert compensated.var(axis=0).mean() < 0.05 * curves.var(axis=0).mean()


@pytest.fixture(scope="module")
def compensator():
    return octdx.RNFLCompensator().fit(cohort(700, seed=3, prevalence_scale=0))


@pytest.fixture(scope="module")
def unseen():
    return cohort(2500, seed=4, prevalence_scale=0)


def test_variance_falls_in_unseen_controls_and_the_profiles_do_not_collapse(compensator, unseen):
    raw, compensated = unseen[list(PROFILE_COLUMNS)].to_numpy(), compensator.transform(unseen)
    assert 0.6 < compensated.var(axis=0).mean() / raw.var(axis=0).mean() < 0.95
    assert compensated.mean() == pytest.approx(raw.mean(), rel=0.01)
    assert np.ptp(compensated.mean(axis=0)) >= np.ptp(raw.mean(axis=0))  # aligned peaks are higher, not flatter


def test_thickness_no_longer_depends_on_age_or_axial_length(compensator, unseen):
    raw, compensated = unseen[list(PROFILE_COLUMNS)].mean(axis=1), compensator.transform(unseen).mean(axis=1)
    for covariate in unseen["age"], unseen["axial_length_mm"]:
        assert abs(np.polyfit(covariate, compensated, 1)[0]) < abs(np.polyfit(covariate, raw, 1)[0]) / 2


def test_long_healthy_eyes_are_no_longer_flagged_more_often(compensator, unseen):
    results = compensator.model_.score(unseen).results
    long_eyes = results[results["axial_length_mm"] >= 25]
    assert long_eyes["raw_flagged"].mean() > 0.1
    assert long_eyes["flagged"].mean() < 0.08
    assert 0.03 < results["flagged"].mean() < 0.07
    assert 0.03 < results["raw_flagged"].mean() < 0.07


def test_the_mean_warp_of_the_controls_is_none():
    rng = np.random.default_rng(5)
    curves = cohort(100, seed=5)[list(PROFILE_COLUMNS)].to_numpy("f4").copy()
    inputs = (np.zeros(200, "f4"), (curves[:, [100, 600]] / 20 - 7 + rng.normal(size=(200, 2))).astype("f4"))
    model = fit_compensation(curves, *inputs)
    shift, scale = np.transpose([reference.warp(0, each, model) for each in inputs[1]], (1, 0, 2))
    assert shift.std() > 0.5
    np.testing.assert_allclose(shift.mean(axis=0), 0, atol=1e-3)
    np.testing.assert_allclose(scale.mean(axis=0), 1, atol=1e-5)


def test_the_warp_does_not_lower_the_variance_by_avoiding_the_peaks():
    """Given covariates that explain nothing, a plain variance loss shifts profiles by 30° or more."""
    curves = cohort(500, seed=6, bundle_width_scale=1.25)[list(PROFILE_COLUMNS)].to_numpy("f4").copy()
    inputs = (np.zeros(1000, "f4"), np.random.default_rng(6).normal(size=(1000, 4)).astype("f4"))
    model = fit_compensation(curves, *inputs)
    shifts_deg = np.array([reference.warp(0, each, model)[0] for each in inputs[1]]) * 360 / 768
    assert shifts_deg.std(axis=0).max() < 3
