"""Chooses the eyes that a model takes as healthy, from the labelled controls and, where needed, the unlabelled."""

from typing import NamedTuple

import numpy as np
from scipy.stats import mannwhitneyu

from octdx.conditions.glaucoma.covariates import NAMES
from octdx.conditions.glaucoma.fitting.health import (
    MOST_UNDIAGNOSED,
    MOST_UNEXAMINED,
    Health,
    estimate_prevalence,
    judge_health,
)
from octdx.conditions.glaucoma.fitting.norms import fit_norms
from octdx.conditions.glaucoma.fitting.training import FEWEST_PEOPLE, Eyes, assess
from octdx.conditions.glaucoma.forms import GCIPL_ALONE
from octdx.conditions.glaucoma.norms import Norms
from octdx.conditions.glaucoma.settings import Unlabelled
from octdx.errors import ConfigurationError, OctdxError
from octdx.learning.covariates import Covariates
from octdx.learning.sample import is_even

FEWEST_UNLABELLED_PEOPLE = 200  # fewer cannot show how prevalence follows age
JUDGED_BY = 3000  # eyes: norms from more would judge no better
BY_CHANCE = 0.01  # that labelled controls who are like the rest seem not to be
MOST_UNCOVERED = 0.1  # of the unlabelled eyes, beyond the range of a covariate in the labelled controls
CLINIC_PREVALENCE, MOST_DISEASED = 0.25, 0.4


class Controls(NamedTuple):
    """Masks over the training eyes, and what became of those without a label."""

    healthy: np.ndarray
    set_aside: np.ndarray  # labelled controls that are plainly not healthy
    unlabelled: Unlabelled


def choose_controls(eyes: Eyes, assume_mostly_healthy: bool) -> Controls:
    if assume_mostly_healthy:
        return _assume_mostly_healthy(eyes)
    if len(eyes) and np.isnan(eyes.label).all():
        raise ConfigurationError(
            "A model is fitted on controls, and no scan has a `label`. Give controls the label 0. If the eyes come "
            "from a general population, use --assume-mostly-healthy. If every one is known to be healthy, add to "
            "the layout: constants = { label = 0 }"
        )
    unlabelled = eyes[np.isnan(eyes.label)]
    advice = "Several hundred give stable limits."
    if unlabelled.people >= FEWEST_UNLABELLED_PEOPLE:
        advice = "If the eyes without a label come from a general population, use --assume-mostly-healthy."
    eyes[eyes.label == 0].require_people(FEWEST_PEOPLE, "with label 0", advice)

    labelled = _judge(eyes, eyes.label == 0, "not needed")
    if unlabelled.people < FEWEST_PEOPLE:
        return labelled
    everyone = _judge(eyes, eyes.label != 1, "unlike the controls")
    are_unlike = _look_worse(eyes, labelled.healthy, everyone.healthy & np.isnan(eyes.label))
    chosen = everyone if are_unlike or not _cover(eyes[labelled.healthy].evenly(), unlabelled.evenly()) else labelled
    if estimate_prevalence(_pattern_norms(eyes[chosen.healthy]), unlabelled) > CLINIC_PREVALENCE:
        return labelled._replace(unlabelled="patients")
    return chosen


def _assume_mostly_healthy(eyes: Eyes) -> Controls:
    candidates = eyes[eyes.label != 1]
    advice = "With fewer, have controls examined and label them 0."
    candidates.require_people(FEWEST_UNLABELLED_PEOPLE, "that may be healthy", advice)
    controls = _judge(eyes, eyes.label != 1, "assumed healthy")
    if estimate_prevalence(_pattern_norms(eyes[controls.healthy]), candidates) > MOST_DISEASED:
        raise OctdxError(
            f"Over {MOST_DISEASED:.0%} of these eyes look damaged, so they cannot be assumed to be mostly healthy. "
            "Fit on a general population, or give controls the label 0."
        )
    return controls


def _judge(eyes: Eyes, candidates: np.ndarray, unlabelled: Unlabelled) -> Controls:
    """Keep the candidates that look healthy in their RNFL and, where they have it, their GCIPL."""
    is_labelled = eyes.label == 0
    most_diseased = np.where(is_labelled, MOST_UNDIAGNOSED, MOST_UNEXAMINED)
    healthy, plain = candidates.copy(), np.zeros(len(eyes), bool)

    def keep_healthy(rows: np.ndarray, health: Health) -> None:
        healthy[rows], plain[rows] = health.healthy, health.plainly_unhealthy

    keep_healthy(candidates, judge_health(eyes[candidates], _pattern_norms, most_diseased[candidates]))
    if eyes.protocol.form != GCIPL_ALONE and eyes[rows := healthy & eyes.has_gcipl].people >= FEWEST_PEOPLE:
        maculas = eyes[rows].in_protocol(eyes.protocol.in_form(GCIPL_ALONE))
        keep_healthy(rows, judge_health(maculas, _pattern_norms, np.zeros(len(maculas))))
    return Controls(healthy, plain & is_labelled, unlabelled)


def _look_worse(eyes: Eyes, labelled: np.ndarray, unlabelled: np.ndarray) -> bool:
    """Test whether the labelled controls score higher than the unlabelled eyes, as they do if they were referred."""
    both = eyes[is_even(eyes.lots, labelled) | is_even(eyes.lots, unlabelled)]
    scores = assess(_pattern_norms(both), both).score
    first, second = (
        _mean_of_each_person(scores[rows], both.person[rows]) for rows in (both.label == 0, both.label != 0)
    )
    return bool(mannwhitneyu(first, second, alternative="greater").pvalue < BY_CHANCE)


def _cover(controls: Eyes, others: Eyes) -> bool:
    """Tell whether the controls span the others' ages and biometry. Young volunteers cannot show how old eyes look."""
    by_chance = 4 / controls.people
    for name, held in Covariates.of({name: controls.values[name] for name in NAMES}).ranges.items():
        if ((others.values[name] < held.low) | (others.values[name] > held.high)).mean() > MOST_UNCOVERED + by_chance:
            return False
    return True


def _mean_of_each_person(scores: np.ndarray, person: np.ndarray) -> np.ndarray:
    starts = np.flatnonzero(np.diff(person, prepend=-1))
    return np.asarray(np.add.reduceat(scores, starts) / np.diff(starts, append=len(scores)))


def _pattern_norms(controls: Eyes) -> Norms:
    return fit_norms(controls.evenly().at_most(JUDGED_BY), "pattern")
