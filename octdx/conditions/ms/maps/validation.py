"""Cross-validation of a network, with the folds split by record, by eye or by person."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from octdx.conditions.ms.maps.members import Member
from octdx.conditions.ms.maps.methods import Learner, Records
from octdx.conditions.ms.maps.study import EYE, FELLOW, ROW
from octdx.learning.calibration import threshold_for
from octdx.learning.examples import Examples
from octdx.learning.nested import HeldOut
from octdx.learning.selection import aurocs_of, best_by_auroc
from octdx.learning.validation import FOLDS

UNITS = {"record-wise": ROW, "eye-wise": EYE}  # what the papers keep within one fold, in place of the person


@dataclass(frozen=True, repr=False)
class Trial:
    held: HeldOut[Member]
    logits: np.ndarray  # one for each of `held.examples`
    among: np.ndarray  # those that count

    @classmethod
    def of(cls, learner: Learner, records: Records, examples: Examples, unit: str | None = None) -> "Trial":
        """An example's `row` is its place in `records`."""
        split = replace(examples, person=examples.covariates[unit]) if unit else examples
        held = HeldOut(split, lambda train: learner.fit(records.at(train.covariates[ROW]), train.label))
        logits = held.collect(lambda member, test: learner.logits(member, records.at(test.covariates[ROW])))
        return cls(held, logits, np.ones(len(logits), bool))

    def of_both_eyes(self) -> "Trial":
        """The mean of a visit's eyes, which person-wise folds keep together."""
        row, fellow = (self.held.examples.covariates[name] for name in (ROW, FELLOW))
        return Trial(self.held, (self.logits + self.logits[np.argsort(row)[fellow]]) / 2, fellow >= 0)

    def scale(self, specificity: float) -> dict[str, Any]:
        healthy = self.logits[self._controls]
        centre, spread = float(healthy.mean()), float(healthy.std()) or 1.0
        limit = self._threshold(self._controls, specificity)
        return {"centre": centre, "spread": spread, "threshold": None if limit is None else (limit - centre) / spread}

    def figures(self, specificity: float) -> dict[str, float]:
        """Each fold is flagged at the threshold that the other folds' controls give."""
        limits = [self._threshold(self._controls & (self.held.fold != fold), specificity) for fold in range(FOLDS)]
        flags = None if None in limits else self.logits > np.array(limits)[self.held.fold]
        return self.held.figures(~self.held.examples.is_control, self.logits, flags, self.among)

    @property
    def _controls(self) -> np.ndarray:
        return np.asarray(self.among & self.held.examples.is_control)

    def _threshold(self, controls: np.ndarray, specificity: float) -> float | None:
        return threshold_for(self.logits[controls], self.held.examples.person[controls], specificity)


def best_single_feature(examples: Examples) -> dict[str, float]:
    """What a network has to beat, in its person-wise folds. Each fold chooses the feature and its direction."""

    def choose(train: Examples) -> tuple[int, float]:
        (best,) = best_by_auroc(train, 1)
        return best, np.sign(aurocs_of(train)[best] - 0.5)

    held = HeldOut(examples, choose)
    scores = held.collect(lambda choice, test: choice[1] * test.features[:, choice[0]])
    return held.figures(~held.examples.is_control, scores, None)


def baselines(examples: Examples) -> dict[str, dict[str, float]]:
    figures, age = {"whole-map mean": best_single_feature(examples)}, examples.covariates["age"]
    if not np.isnan(age).any():
        figures["age alone"] = best_single_feature(replace(examples, names=("age",), features=age[:, None]))
    return figures
