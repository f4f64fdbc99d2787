"""How often a study's 95% intervals hold the truth, in simulated people with two alike eyes. `pytest -s` prints it."""

import numpy as np
import pytest
from scipy.stats import norm

from octdx.stats.paired import compare_aurocs, compare_shares
from octdx.stats.performance import performance, rank_among_cases
from octdx.stats.survey import SurveySample, estimate_share

pytestmark = pytest.mark.slow

ROUNDS = 2000
SHIFTS, THRESHOLD = np.array([1.8, 1.4]), 1.645  # of a case's two scores, which have an SD of 1


def eyes_of(rng, is_case):
    """Two scores for each eye. Half of their variance is the person's, and another quarter the eye's."""
    people, shape = len(is_case), is_case.shape
    shared = rng.normal(0, 0.5**0.5, (people, 1, 1)) + rng.normal(0, 0.5, (people, 1, 2))
    return [(shared + rng.normal(0, 0.5, shape) + shift * is_case).ravel() for shift in SHIFTS]


def report(covered):
    shares = {name: float(np.mean(each)) for name, each in covered.items()}
    print({name: f"{share:.1%}" for name, share in shares.items()})
    assert all(0.93 <= share <= 0.97 for share in shares.values()), shares


@pytest.mark.parametrize("visits", [1, 3])
def test_accuracy_and_its_comparisons(visits):
    rng, people, covered = np.random.default_rng(visits), 600, {}
    person = np.arange(people).repeat(2 * visits)
    aurocs, found, cases = norm.cdf(SHIFTS / 2**0.5), norm.sf(THRESHOLD - SHIFTS), 0.2 * 0.75
    ppv = cases * found[0] / (cases * found[0] + (1 - cases) * norm.sf(THRESHOLD))
    for _ in range(ROUNDS):
        is_case = ((rng.random((people, 1, 1)) < 0.2) & (rng.random((people, 1, 2)) < 0.75)).repeat(visits, axis=1)
        one, other = eyes_of(rng, is_case)
        is_case, flags = is_case.ravel(), one > THRESHOLD
        figures = performance(is_case, rank_among_cases(one, is_case), None, person)

        def share(rows, correct=flags == is_case):
            return estimate_share(SurveySample.of_eyes(correct[rows], person[rows]))[1:3]

        gain = compare_shares(flags[is_case], other[is_case] > THRESHOLD, person[is_case])
        for name, truth, (low, high) in (
            ("auroc", aurocs[0], (figures["auroc_low"], figures["auroc_high"])),
            ("sensitivity", found[0], share(is_case)),
            ("specificity", norm.cdf(THRESHOLD), share(~is_case)),
            ("ppv", ppv, share(flags)),
            ("auroc difference", aurocs[0] - aurocs[1], compare_aurocs(is_case, one, other, person)[3:5]),
            ("sensitivity difference", found[0] - found[1], gain[3:5]),
        ):
            covered.setdefault(name, []).append(low <= truth <= high)
    report(covered)


def test_prevalence():
    """Villages differ, the old are sampled twice as often, and a fifth of the unflagged are examined."""
    rng, people, villages, covered = np.random.default_rng(0), 3000, 50, {}
    truth = (0.03 * 2 + 0.09) / 3 * (1 - 0.25**2)
    for _ in range(ROUNDS):
        village, is_old = rng.integers(villages, size=people), rng.random(people) < 0.5
        risk = np.where(is_old, 0.09, 0.03) * rng.gamma(5, 1 / 5, villages)[village]
        is_case = (rng.random(people) < risk)[:, None, None] & (rng.random((people, 1, 2)) < 0.75)
        flagged = (eyes_of(rng, is_case)[0].reshape(people, 2) > THRESHOLD).any(axis=1)
        outcome, design = is_case.any(axis=(1, 2)).astype(float), (np.where(is_old, 1.0, 2.0), village, villages)
        examined = np.where(rng.random(people) < np.where(flagged, 0.9, 0.2), outcome, np.nan)
        samples = {
            "direct": SurveySample(outcome, *design),
            "two-phase": SurveySample(examined, *design, flagged.astype(int)),
        }
        for name, sample in samples.items():
            _, low, high, _ = estimate_share(sample)
            covered.setdefault(name, []).append(low <= truth <= high)
    report(covered)
