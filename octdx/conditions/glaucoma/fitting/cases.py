"""Refines the `pattern` score on labelled cases. It sees only residuals, so a covariate never counts as disease."""

import numpy as np
from scipy.special import softmax
from scipy.stats import rankdata
from sklearn.linear_model import LogisticRegression

from octdx.conditions.glaucoma.fitting.lesions import KINDS
from octdx.conditions.glaucoma.fitting.patterns import residuals_of
from octdx.conditions.glaucoma.patterns import Patterns, evidence
from octdx.learning.validation import folds_of, score_out_of_fold

FEWEST_CASES = 10  # people
SHARE_PRIOR = 200  # imagined cases in which all patterns are equally common
REGRESSION_PENALTY = 10
# What one of the regression's SDs among controls may add to the score: from trusting the patterns alone, to hardly.
BLENDS = np.array([0, 0.25, 0.5, 0.75, 1.25, 2.5, 6])
CHANCE_AUROC = 0.08  # over the root of the cases: a difference between two blends that chance easily makes


def learn_from_cases(
    patterns: Patterns, features: np.ndarray, design: np.ndarray, is_case: np.ndarray, person: np.ndarray
) -> Patterns:
    """Reweigh the patterns by how often the cases show them, and add a logistic regression on thickness in µm.

    The patterns find plain defects. Mild cases differ from health by a little everywhere, which a straight line
    finds better. How much of each the score takes is decided on people held out.
    """
    if len(np.unique(person[is_case])) < FEWEST_CASES:
        return patterns
    residuals, variance = residuals_of(features, design, patterns)
    patterns = _reweigh(patterns, residuals[is_case], variance[is_case])
    thinning = (features**4 - (features - residuals) ** 4) / np.sqrt(variance)

    def regress(rows: np.ndarray) -> np.ndarray:
        return _regress(thinning[rows], is_case[rows])

    held_out = score_out_of_fold(
        folds_of(person, is_case, folds=3), lambda train, test: thinning[test] @ regress(train)
    )
    blend = _choose_blend(evidence(features, design, patterns), held_out, is_case)
    return patterns._replace(weights_per_um=(blend * regress(np.arange(len(person)))).astype(np.float32))


def _reweigh(patterns: Patterns, residuals: np.ndarray, variance: np.ndarray) -> Patterns:
    """Find how common each pattern is among the cases, by expectation-maximisation."""
    likelihoods = softmax((residuals @ patterns.filters - patterns.energies) / variance, axis=1)
    shares = np.exp(patterns.log_shares, dtype=float)
    for _ in range(20):
        counts = shares * (1 / (likelihoods @ shares) @ likelihoods) + SHARE_PRIOR / KINDS
        shares = counts / counts.sum()
    return patterns._replace(log_shares=np.log(shares).astype(np.float32))


def _regress(thinning: np.ndarray, is_case: np.ndarray) -> np.ndarray:
    """Return a logistic regression's weights, scaled so that the controls' results have an SD of 1."""
    sd = thinning[~is_case].std(axis=0) + 1e-6
    regression = LogisticRegression(alpha=REGRESSION_PENALTY, solver="newton-cholesky")
    weights = regression.fit(thinning / sd, is_case).coef_[0] / sd
    return np.asarray(weights / ((thinning[~is_case] @ weights).std() + 1e-9))


def _choose_blend(pattern_scores: np.ndarray, regression_scores: np.ndarray, is_case: np.ndarray) -> float:
    """Average the blends, weighing each by its AUROC. The best alone would follow the noise of a small study."""
    ranks = rankdata(pattern_scores + BLENDS[:, None] * regression_scores, axis=1)
    aurocs = ranks[:, is_case].mean(axis=1) / (~is_case).sum()  # but for a constant
    places = np.arange(len(BLENDS))
    return float(np.interp(softmax(aurocs * np.sqrt(is_case.sum()) / CHANCE_AUROC) @ places, places, BLENDS))
