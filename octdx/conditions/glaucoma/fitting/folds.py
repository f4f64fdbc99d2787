"""Fits norms and thresholds without each fold's people, and judges every eye by those that never saw its person."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from octdx.conditions.glaucoma.fitting.evaluation import Verdicts
from octdx.conditions.glaucoma.fitting.training import Eyes, assess
from octdx.conditions.glaucoma.form_model import with_severe_loss_flagged
from octdx.conditions.glaucoma.norms import SEVERE_SHARE, Norms
from octdx.learning.calibration import threshold_for
from octdx.learning.threads import side_by_side
from octdx.learning.validation import FOLDS, folds_of
from octdx.stats.rarity import tail_of

# Of the false alarms: those kept for healthy eyes that look plainly diseased, as a few real ones do.
RESERVED_ALARMS = 0.1


@dataclass(frozen=True, repr=False)
class HeldOutEyes:
    """Some eyes' out-of-fold scores."""

    fold: np.ndarray
    scores: dict[str, np.ndarray]  # by variant
    share_of_norm: np.ndarray


class Folds:
    """The folds of one form's training eyes. `norms` and `thresholds` are the final model's, from all of the folds."""

    def __init__(self, eyes: Eyes, fit: Callable[[np.ndarray], Norms], specificity: float) -> None:
        fold = folds_of(eyes.person, eyes.is_healthy)
        self._people, first = np.unique(eyes.person, return_index=True)
        self._fold_of_person = fold[first]
        training = [np.arange(len(eyes)), *(np.flatnonzero(fold != each) for each in range(FOLDS))]
        self.norms, *self._norms = side_by_side(fit, training, len(eyes))
        self.held_out = self.assess(eyes)
        calibrating = _calibrating(eyes, self.held_out.scores["model"], specificity)

        def threshold(variant: str, rows: np.ndarray) -> float | None:
            return threshold_for(self.held_out.scores[variant][rows], eyes.person[rows], specificity)

        self.thresholds = {variant: threshold(variant, calibrating) for variant in self.held_out.scores}
        self.tail = tail_of(self.held_out.scores["model"][calibrating])
        self._fold_thresholds = {
            variant: [threshold(variant, calibrating & (fold != each)) for each in range(FOLDS)]
            for variant in self.thresholds
        }

    def assess(self, eyes: Eyes) -> HeldOutEyes:
        """Score each eye by its person's fold. Any fold serves for a person who is in none."""
        fold = self._fold_of_person[np.searchsorted(self._people, eyes.person).clip(max=len(self._people) - 1)]
        values = np.empty((4, len(eyes)))
        for each in np.unique(fold):
            found = assess(self._norms[each], eyes[fold == each])
            values[:, fold == each] = found.score, found.compensated_score, found.raw_score, found.share_of_norm
        return HeldOutEyes(fold, dict(zip(("model", "compensated", "raw"), values[:3], strict=True)), values[3])

    def verdicts(self, held: HeldOutEyes) -> dict[str, Verdicts]:
        """Flag each eye by a threshold from the other folds' controls, if those are enough to set one."""
        verdicts: dict[str, Verdicts] = {}
        for variant, thresholds in self._fold_thresholds.items():
            scores, is_severe = held.scores[variant], (held.share_of_norm <= SEVERE_SHARE) & (variant == "model")
            flags = None if None in thresholds else (scores > np.array(thresholds)[held.fold]) | is_severe
            verdicts[variant] = scores, flags
        return verdicts

    def as_results(self, eyes: Eyes) -> dict[str, Verdicts]:
        """Give the verdicts on the scale of the results, where a severe loss scores above the threshold."""
        verdicts, threshold = self.verdicts(held := self.assess(eyes)), self.thresholds["model"]
        if threshold is None:
            return verdicts
        scores, flags = verdicts["model"]
        return verdicts | {"model": (with_severe_loss_flagged(scores, held.share_of_norm, threshold), flags)}


def _calibrating(eyes: Eyes, scores: np.ndarray, specificity: float) -> np.ndarray:
    """Mark the eyes that set the thresholds: the healthy, and a few of the other controls, who may be so after all."""
    healthy, others = (
        eyes.is_even & eyes.is_healthy,
        np.flatnonzero(eyes.is_even & (eyes.label == 0) & ~eyes.is_healthy),
    )
    reserved = int(RESERVED_ALARMS * (1 - specificity) * healthy.sum())
    return np.asarray(healthy | np.isin(np.arange(len(eyes)), others[np.argsort(-scores[others])[:reserved]]))
