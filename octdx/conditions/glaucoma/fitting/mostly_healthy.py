"""Finds controls in a cohort that has no labels.

Robust regression would treat the old and the long-eyed alike, though more of them are diseased, and so would learn
their disease as ageing. Here the cohort is a mixture of healthy and damaged eyes whose shares follow the covariates.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from octdx.conditions.glaucoma.fitting.norms import fit_norms
from octdx.conditions.glaucoma.fitting.training import Eyes
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.errors import OctdxError

ROUNDS = 6
LIKELY_PREVALENCE = 0.03
MOST_DISEASED = 0.4


def label_likely_controls(eyes: Eyes, protocol: Protocol) -> Eyes:
    """Gives label 0 to unlabelled eyes, each by its chance of being healthy.

    By chance rather than by a cut, which would trim the healthy eyes' own thin tail and make the limits too strict.
    """
    unlabelled = np.isnan(eyes.label)
    unknown = eyes[unlabelled]
    lots = np.random.default_rng(0).random(len(unknown))
    chance_of_disease = np.zeros(len(unknown))

    def labelled() -> Eyes:
        label = eyes.label.copy()
        label[unlabelled] = np.where(lots >= chance_of_disease, 0, np.nan)
        return replace(eyes, label=label)

    for _ in range(ROUNDS if len(unknown) else 0):
        guess = labelled()
        # Without the cases, whose correction would leave the score no longer a likelihood ratio.
        norms = fit_norms(guess[guess.label == 0], protocol, "pattern")
        evidence = norms.measure(unknown.curves, unknown.values)[0]
        design = norms.covariates.inputs(unknown.values).design[:, :-1].astype(float)
        chance_of_disease = expit(_prior_log_odds(evidence, design) + evidence)
    if chance_of_disease.sum() > MOST_DISEASED * len(eyes):
        raise OctdxError(
            f"Over {MOST_DISEASED:.0%} of these eyes look damaged, so they cannot be assumed to be mostly healthy. "
            "Fit on a general population, or give controls the label 0."
        )
    return labelled()


def _prior_log_odds(evidence: np.ndarray, design: np.ndarray) -> np.ndarray:
    """The prevalence at each eye's covariates that makes the cohort likeliest. It never reaches a score."""
    start = np.zeros(design.shape[1])
    start[0] = logit(LIKELY_PREVALENCE)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        prior, moved = design @ weights, weights - start
        value = (np.logaddexp(0, prior) - np.logaddexp(0, prior + evidence)).sum() + moved @ moved
        return value, design.T @ (expit(prior) - expit(prior + evidence)) + 2 * moved

    return np.asarray(design @ minimize(loss, start, jac=True, method="L-BFGS-B").x)
