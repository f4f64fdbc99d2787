"""Cross-validates a network, with the folds split by record, by eye or by person."""

from dataclasses import dataclass, replace

import numpy as np

from octdx.conditions.ms.maps.learners import Learner, NetworkInput
from octdx.conditions.ms.maps.preparation import Member
from octdx.conditions.ms.maps.study import EYE, FELLOW, ROW
from octdx.conditions.ms.maps.thinning import SHARE_OF_FALSE_ALARMS
from octdx.learning.calibration import controls_needed, threshold_for
from octdx.learning.controls import find_hidden_disease
from octdx.learning.examples import Examples
from octdx.learning.nested import HeldOut
from octdx.learning.selection import aurocs_of, best_by_auroc
from octdx.learning.settings import ScoreScale
from octdx.learning.validation import FOLDS

UNITS = {"record-wise": ROW, "eye-wise": EYE}  # what the papers keep within one fold, in place of the person


@dataclass(frozen=True, repr=False)
class Trial:
    held: HeldOut[Member]
    logits: np.ndarray  # one for each of `held.examples`
    among: np.ndarray  # those that count

    @classmethod
    def of(cls, learner: Learner, records: NetworkInput, examples: Examples, unit: str | None = None) -> Trial:
        """Train a network in each fold. An example's `row` is its place in `records`."""
        split = replace(examples, person=examples.carried[unit]) if unit else examples
        held = HeldOut(split, lambda train: learner.fit(records.at(train.carried[ROW]), train.label))
        logits = held.collect(lambda member, test: learner.logits(member, records.at(test.carried[ROW])))
        return cls(held, logits, np.ones(len(logits), bool))

    def of_both_eyes(self) -> Trial:
        """Average each visit's eyes, which person-wise folds keep together."""
        row, fellow = (self.held.examples.carried[name] for name in (ROW, FELLOW))
        return Trial(self.held, (self.logits + self.logits[np.argsort(row)[fellow]]) / 2, fellow >= 0)

    def scale(self, specificity: float) -> ScoreScale:
        is_healthy, limit = self._calibrate(self.among, specificity)
        centre, spread = float(self.logits[is_healthy].mean()), float(self.logits[is_healthy].std()) or 1.0
        return {"centre": centre, "spread": spread, "threshold": None if limit is None else (limit - centre) / spread}

    def set_aside(self, specificity: float) -> np.ndarray:
        """Return the `row` of each control that its fold's network finds plainly diseased."""
        examples, is_healthy = self.held.examples, self._calibrate(self.among, specificity)[0]
        return examples.carried[ROW][self.among & examples.is_control & ~is_healthy]

    def figures(self, specificity: float) -> dict[str, float]:
        """Measure the network, flagging each fold at the threshold that the other folds give."""
        limits = [self._calibrate(self.among & (self.held.fold != fold), specificity)[1] for fold in range(FOLDS)]
        flags = None if None in limits else self.logits > np.array(limits)[self.held.fold]
        return self.held.figures(~self.held.examples.is_control, self.logits, flags, self.among)

    def _calibrate(self, rows: np.ndarray, specificity: float) -> tuple[np.ndarray, float | None]:
        """Return a mask of the healthy controls among these rows, and the threshold that they give."""
        examples, is_healthy = self.held.examples, rows.copy()
        set_aside, among_rest = find_hidden_disease(self.logits[rows], examples[rows], specificity, is_skewed=True)
        is_healthy[rows] = examples.is_control[rows] & ~set_aside
        # The rule for diffuse thinning flags some of the healthy too, so the network may flag that many fewer. In a
        # small study that would put the threshold at the highest control, and one odd control would hide most cases.
        stricter = among_rest + SHARE_OF_FALSE_ALARMS * (1 - specificity)
        if examples[is_healthy].people >= 2 * controls_needed(stricter):
            among_rest = stricter
        return is_healthy, threshold_for(self.logits[is_healthy], examples.person[is_healthy], among_rest)


def best_single_feature(examples: Examples) -> dict[str, float]:
    """Measure what a network has to beat, in its person-wise folds. Each chooses the feature and its direction."""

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
