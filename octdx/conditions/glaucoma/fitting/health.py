"""Finds the failed scans and the undiagnosed disease among eyes that are taken for healthy.

Plain disease is simply left out. Milder disease cannot be told from health eye by eye, but the plain cases show how
much of it there is. So each other eye is left out by its chance of being diseased, and not by a cut, which would
trim the healthy eyes' own thin tail and make the limits too strict.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit

from octdx.conditions.glaucoma.fitting.training import Eyes, assess
from octdx.conditions.glaucoma.norms import SEVERE_SHARE, Assessment, Norms
from octdx.errors import OctdxError

PLAIN_SCORE = 5  # 150 times likelier with glaucoma than without
FAILED_SHARES = (0.5, 1.4)  # of an eye's norm: beyond these, a scan has more likely failed than found glaucoma
# The shares of real healthy eyes, and of eyes with glaucoma, whose score is plain.
PLAIN_IF_HEALTHY, PLAIN_IF_DISEASED = 0.015, 0.4
LIKELY_PREVALENCE = 0.03
# The most disease to allow for at any age: among examined controls, and among eyes that nobody examined.
MOST_UNDIAGNOSED, MOST_UNEXAMINED = 0.05, 0.25
MOST_TOO_THICK = 0.15  # with more, those may be the healthy ones
ROUNDS = 4


class Health(NamedTuple):
    """Masks over the eyes that were judged."""

    plainly_unhealthy: np.ndarray
    likely_diseased: np.ndarray  # the others that are left out, by chance

    @property
    def healthy(self) -> np.ndarray:
        return ~(self.plainly_unhealthy | self.likely_diseased)


def judge_health(eyes: Eyes, fit: Callable[[Eyes], Norms], most_diseased: np.ndarray | float) -> Health:
    """Judge the eyes by norms that `fit` makes of the healthy ones, until that changes little."""
    share_of_median = (means := eyes.mean_thickness) / np.median(means)
    health = Health((share_of_median <= SEVERE_SHARE) | (share_of_median > FAILED_SHARES[1]), np.zeros(len(eyes), bool))
    if health.healthy.mean() < 0.5 or (share_of_median > FAILED_SHARES[1]).mean() > MOST_TOO_THICK:
        raise OctdxError(
            "The controls fall into groups of very different thickness, so it is not clear which are healthy. Check "
            "their labels, and that all are in µm and from one kind of device."
        )
    for _ in range(ROUNDS):
        norms, before = fit(eyes[health.healthy]), health.healthy
        found = assess(norms, eyes)
        plain = (found.score > PLAIN_SCORE) | (found.share_of_norm <= SEVERE_SHARE) | _has_failed(found)
        prevalence = _fit_prevalence(plain, _has_failed(found) | ~eyes.is_even, norms.inputs(eyes.values).linear)
        prevalence = np.minimum(prevalence, most_diseased).clip(1e-9)
        health = Health(plain, _draw(np.where(plain, 0, expit(logit(prevalence) + found.score))))
        if abs(health.healthy.mean() - before.mean()) < 0.005:
            break
    return health


def estimate_prevalence(norms: Norms, eyes: Eyes) -> float:
    """Estimate the share of the eyes that have glaucoma, from the share in which it is plain."""
    plain = assess(norms, eyes.evenly()).score > PLAIN_SCORE
    return float((plain.mean() - PLAIN_IF_HEALTHY) / (PLAIN_IF_DISEASED - PLAIN_IF_HEALTHY))


def _has_failed(found: Assessment) -> np.ndarray:
    return np.asarray((found.share_of_norm < FAILED_SHARES[0]) | (found.share_of_norm > FAILED_SHARES[1]))


def _fit_prevalence(plain: np.ndarray, ignored: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Return the prevalence at each eye's covariates that best explains the plain cases. It never reaches a score.

    More of the old and the long-eyed are diseased. One prevalence for all would learn their disease as ageing.
    """
    known, is_plain = terms[~ignored].astype(float), plain[~ignored]
    start = np.append(logit(LIKELY_PREVALENCE), np.zeros(terms.shape[1] - 1))

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        prevalence, moved = expit(known @ weights), weights - start
        extra = (PLAIN_IF_DISEASED - PLAIN_IF_HEALTHY) * prevalence
        chance = np.where(is_plain, PLAIN_IF_HEALTHY + extra, 1 - PLAIN_IF_HEALTHY - extra)
        slopes = np.where(is_plain, -1, 1) * extra * (1 - prevalence) / chance
        return moved @ moved / 2 - np.log(chance).sum(), moved + slopes @ known

    return np.asarray(expit(terms @ minimize(loss, start, jac=True, method="L-BFGS-B").x))


def _draw(chances: np.ndarray) -> np.ndarray:
    """Draw each eye by its chance, evenly over the range of chances, so that the draw adds little noise."""
    order, drawn = np.argsort(chances, kind="stable"), np.zeros(len(chances), bool)
    drawn[order] = np.diff(np.cumsum(chances[order]).round(), prepend=0) > 0
    return drawn
