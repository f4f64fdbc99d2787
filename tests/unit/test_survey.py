"""The study's estimators against R's `survey` and `pROC`, whose answers tests/fixtures/r/answers.R wrote."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from octdx.stats.paired import compare_aurocs, compare_shares
from octdx.stats.survey import SurveySample, estimate_share, squares_by_cluster

FOLDER = Path(__file__).parents[1] / "fixtures" / "r"
PEOPLE, ANSWERS = pd.read_csv(FOLDER / "people.csv"), pd.read_csv(FOLDER / "answers.csv", index_col=0)


def sample(people=PEOPLE, weighted=True, clustered=True, two_phase=False):
    return SurveySample(
        people.label.where(people.examined | (not two_phase)).to_numpy(float),
        people.weight.to_numpy() if weighted else np.ones(len(people)),
        people.village.to_numpy() if clustered else np.arange(len(people)),
        PEOPLE.village.nunique() if clustered else len(PEOPLE),
        people.flagged.to_numpy(int) if two_phase else None,
    )


@pytest.mark.parametrize(
    ("name", "design"),
    [
        ("weighted", {"clustered": False}),
        ("clustered", {"weighted": False}),
        ("weighted_and_clustered", {}),
        ("stratum", {"people": PEOPLE[PEOPLE.age >= 88]}),
    ],
)
def test_a_share_and_its_interval_equal_rs(name, design):
    assert estimate_share(sample(**design)) == pytest.approx(tuple(ANSWERS.loc[name]), rel=1e-9)


def test_a_standardised_share_equals_rs():
    found = estimate_share(sample(), (PEOPLE.age >= 70).to_numpy(int), np.array([800, 200]))
    assert (found.value, found.standard_error) == pytest.approx(tuple(ANSWERS.loc["standardised"].dropna()), rel=1e-9)


@pytest.mark.parametrize(
    ("name", "design", "tolerance"),
    [
        ("two_phase", {"weighted": False, "clustered": False}, 0.001),
        ("two_phase_weighted", {"clustered": False}, 0.001),
        ("two_phase_clustered", {}, 0.03),  # R splits the variance by phase, and octdx sums it by cluster
    ],
)
def test_a_two_phase_share_equals_rs(name, design, tolerance):
    found = estimate_share(sample(two_phase=True, **design))
    assert found.value == pytest.approx(ANSWERS.value[name], rel=1e-9)
    assert found.standard_error == pytest.approx(ANSWERS.standard_error[name], rel=tolerance)


def test_the_paired_auroc_test_equals_procs_and_a_copied_eye_adds_nothing():
    columns = (PEOPLE.label.to_numpy(bool), PEOPLE.score.to_numpy(), PEOPLE.other.to_numpy(), np.arange(len(PEOPLE)))
    expected = (*ANSWERS.loc["auroc_difference"].dropna(), ANSWERS.value["auroc_p_value"])
    for eyes in (1, 2):
        assert compare_aurocs(*(each.repeat(eyes) for each in columns))[2:] == pytest.approx(expected, rel=1e-9)


def test_without_a_case_the_interval_is_clopper_and_pearsons():
    found = estimate_share(SurveySample.of_eyes(np.zeros(80), np.arange(40).repeat(2)))
    assert found[:3] == pytest.approx((0, *binomtest(0, 40).proportion_ci()))


def test_what_cannot_be_estimated_is_nan():
    assert np.isnan(estimate_share(SurveySample.of_eyes(np.array([0, 1]), np.zeros(2, int))).low)
    assert np.isnan(estimate_share(sample(), np.zeros(len(PEOPLE), int), np.ones(2)).value)
    assert np.isnan(compare_shares(np.ones(9, bool), np.ones(9, bool), np.arange(9)).p_value)


def test_a_stratum_may_have_a_single_eye():
    assert squares_by_cluster(np.array([0.5]), np.array([7])) == 0.25
