"""Checks the labels of a training set, whose controls hold failed scans and undiagnosed disease."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from octdx.errors import ConfigurationError
from octdx.learning.calibration import controls_needed, robust_sd
from octdx.learning.classifier import Adjustment
from octdx.learning.examples import Examples

FAILED_SDS = 7  # in any one feature, either way
DISEASED_SDS = 3  # in all features together, towards the cases
_MOST_MILDER_FOR_EACH = 3  # where few cases are plain, one plain control says little
_MOST_FAILED = 0.25  # of the controls. Any more, and the features are simply not bell-shaped
_OUTLYING_SDS = 4  # beyond this, a value does not shape the norms
_SHRINKAGE = 0.25  # of the controls' correlations, which a few people give poorly
_FEWEST_FOR_A_SLOPE, _FEWEST_FOR_A_SPREAD = 10, 20  # controls

# The correlation of health with the label, in its standard errors.
_SURELY_REVERSED_SES, _LIKELY_REVERSED_SES = 4, 2
_STRONG_CORRELATION, _SES_IF_STRONG = 0.4, 2.5  # a small study can never reach four
_WIDER_CONTROLS = 1.4  # a ratio of SDs


@dataclass(frozen=True)
class RobustNorms:
    """Describes each feature in the controls, in a way that a few bad rows cannot move."""

    adjustment: Adjustment | None
    median: np.ndarray
    sd: np.ndarray  # 0 for a feature on which most controls agree

    @classmethod
    def of(cls, controls: Examples) -> RobustNorms:
        norms = cls(None, np.median(controls.features, axis=0), robust_sd(controls.features))
        # The first pass can miss an outlier that the covariates' own effects hide.
        for _ in range(2 if controls.covariates else 0):
            usual = controls[(np.abs(norms.deviations(controls)) < _OUTLYING_SDS).all(axis=1)]
            if len(usual) < max(_FEWEST_FOR_A_SLOPE, len(controls) / 2):
                usual = controls
            adjustment = Adjustment.of(usual.features, usual.covariates)
            adjusted = adjustment.remove_from(controls.features, controls.covariates)
            varies = robust_sd(controls.features) > 0
            norms = cls(adjustment, np.median(adjusted, axis=0), robust_sd(adjusted) * varies)
        return norms

    def deviations(self, examples: Examples) -> np.ndarray:
        """Return (rows, features) in SDs from the median."""
        features = examples.features
        if self.adjustment:
            features = self.adjustment.remove_from(features, examples.covariates)
        return np.asarray((features - self.median) / np.where(self.sd > 0, self.sd, np.inf))


class Screening(NamedTuple):
    set_aside: np.ndarray  # a mask of the controls that are plainly not healthy
    specificity: float  # to calibrate for among the other controls


def screen_controls(examples: Examples, specificity: float) -> Screening:
    """Find the controls that are plainly not healthy: failed scans, and those far towards the disease."""
    examples = _measurements(examples)
    deviations = RobustNorms.of(examples[examples.is_control]).deviations(examples)
    has_failed = (np.abs(deviations) > FAILED_SDS).any(axis=1) & examples.is_control
    if has_failed.sum() > _MOST_FAILED * examples.is_control.sum():
        has_failed[:] = False
    return find_hidden_disease(_sickness(examples, deviations), examples, specificity, has_failed)


def find_hidden_disease(
    sickness: np.ndarray,
    examples: Examples,
    specificity: float,
    has_failed: np.ndarray | np.bool = np.False_,
    is_skewed: bool = False,
) -> Screening:
    """Mark the plainly diseased controls, and lower the specificity by the milder disease that they point to.

    The labelled cases show how many people would be flagged without being plain for each one who is plain. As many
    must be hidden among the other controls, where they would push the threshold up.

    A network's score `is_skewed`, with a long healthy tail, so a control must then also be worse than the median case.
    """
    is_control = examples.is_control & ~has_failed
    # The healthy old vary more than the young, and must not be taken for diseased because of that.
    sd = max(robust_sd(sickness[is_control]), robust_sd(sickness[_as_old_as_the_cases(examples, is_control)]))
    sds = (sickness - np.median(sickness[is_control])) / (sd or np.inf)
    cases = sds[~examples.is_control]
    cut = max(DISEASED_SDS, float(np.median(cases))) if is_skewed else DISEASED_SDS
    is_diseased = is_control & (sds > cut)
    set_aside = has_failed | is_diseased
    if examples[examples.is_control].people < controls_needed(specificity):
        return Screening(set_aside, specificity)
    if len(cases):
        found = max(0, is_diseased.sum() / is_control.sum() - NormalDist().cdf(-cut))
        plain, flagged = (cases > cut).mean(), (cases > NormalDist().inv_cdf(specificity)).mean()
        milder_for_each = np.clip((flagged - plain) / max(plain, 1e-9), 0, _MOST_MILDER_FOR_EACH)
        specificity -= min(found * milder_for_each, 1 - specificity, specificity / 2)
    # A study with just enough controls keeps a threshold: the highest score of those that are left.
    left = examples[is_control & ~is_diseased].people
    return Screening(set_aside, min(specificity, left / (left + 1)))


def check_label_direction(examples: Examples, advice: str) -> list[str]:
    """Refuse labels that are surely reversed, and return a warning if they may be.

    A classifier would learn reversed labels just as well, and then flag the healthy.
    """
    examples, is_control = _measurements(examples.varying()), examples.is_control
    way_out = f"{advice}: correct them, or the layout's `codes`."
    if examples.signs.any():
        low, high = np.quantile(examples.features, [0.02, 0.98], axis=0)  # so that a failed scan decides nothing
        sickness = (examples.features.clip(low, high) / examples.features.std(axis=0)) @ examples.signs
        against = -np.corrcoef(sickness, examples.label)[0, 1] if np.ptp(sickness) else 0
        standard_error = 1 / np.sqrt(examples.people)
        is_strong = against > max(_STRONG_CORRELATION, _SES_IF_STRONG * standard_error)
        if is_strong or against > _SURELY_REVERSED_SES * standard_error:
            raise ConfigurationError(f"The controls look worse than the cases, so the labels look reversed. {way_out}")
        if against > _LIKELY_REVERSED_SES * standard_error:
            return [f"The controls look somewhat worse than the cases, so the labels may be reversed. {way_out}"]
        return []
    # With no known direction, one sign is left: disease makes people differ more from each other.
    scores = (examples.features - examples.features.mean(axis=0)) / examples.features.std(axis=0)
    sickness = scores @ (scores[~is_control].mean(axis=0) - scores[is_control].mean(axis=0))
    if robust_sd(sickness[is_control]) > _WIDER_CONTROLS * robust_sd(sickness[~is_control]):
        return [f"The controls vary more than the cases, which is unusual, so the labels may be reversed. {way_out}"]
    return []


def _as_old_as_the_cases(examples: Examples, is_control: np.ndarray) -> np.ndarray:
    """Mark the controls who are as old as the younger cases, or all of them if those are few."""
    age = examples.covariates.get("age", np.full(len(examples), np.nan))
    ages_of_cases = age[~examples.is_control & ~np.isnan(age)]
    is_old = is_control & (age >= (np.quantile(ages_of_cases, 0.05) if len(ages_of_cases) else np.inf))
    return is_old if is_old.sum() >= _FEWEST_FOR_A_SPREAD else is_control


def _measurements(examples: Examples) -> Examples:
    """Leave out age and sex, which some methods take as features."""
    return examples.only([at for at, name in enumerate(examples.names) if name not in examples.covariates])


def _sickness(examples: Examples, deviations: np.ndarray) -> np.ndarray:
    """Combine the deviations by a linear discriminant: towards the cases, or without any along the known directions.

    Unlike a classifier's own score this is near normal in the healthy, so a distance in SDs means the same everywhere.
    """
    is_control, bounded = examples.is_control, deviations.clip(-FAILED_SDS, FAILED_SDS)
    shift = examples.signs if is_control.all() else bounded[~is_control].mean(axis=0) - bounded[is_control].mean(axis=0)
    usual = bounded[is_control].clip(-DISEASED_SDS, DISEASED_SDS)
    covariance = (1 - _SHRINKAGE) * np.atleast_2d(np.cov(usual, rowvar=False)) + _SHRINKAGE * np.eye(len(shift))
    return np.asarray(bounded @ np.linalg.solve(covariance, shift))
