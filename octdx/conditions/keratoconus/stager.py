"""From a classifier's outputs to a score, a stage and a flag."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from octdx.conditions.keratoconus.columns import STAGES
from octdx.learning.arrays import Arrays
from octdx.learning.classifier import Classifier
from octdx.learning.covariates import Values

# What a classifier's outputs are.
ODDS_ABOVE, LOG_PROBABILITIES, VOTES, DEVIATION = "log odds above", "log probabilities", "votes", "deviation"


class Staged(NamedTuple):
    score: np.ndarray
    probabilities: np.ndarray  # (eyes, STAGES); NaN for a stage that the model never saw
    stage: np.ndarray | None
    flagged: np.ndarray | None


@dataclass(frozen=True)
class Stager:
    """Stages by `cut_offs` if it has them. Otherwise `threshold` decides whether, and the probabilities which."""

    classifier: Classifier
    outputs: str
    stages: Sequence[int]  # those of the training data
    cut_offs: Sequence[float] | None = None
    threshold: float | None = None

    def __call__(self, values: Values) -> Staged:
        outputs, stages = self.classifier(values), np.array(self.stages)
        probabilities = np.full((len(outputs), len(STAGES)), np.nan)
        if self.outputs == DEVIATION:
            score = outputs[:, 0]
            return Staged(score, probabilities, None, None if self.threshold is None else score > self.threshold)
        probabilities[:, stages] = shares = self._shares(outputs)
        score = (shares * stages).sum(axis=1)  # the expected stage, which also ranks the flagged
        if self.cut_offs:
            stage = stage_by_cut_offs(shares, stages, self.cut_offs)
        elif self.threshold is not None:
            stage = np.where(score > self.threshold, stages[1:][shares[:, 1:].argmax(axis=1)], 0)
        else:
            return Staged(score, probabilities, None, None)
        return Staged(score, probabilities, stage, stage > 0)

    def _shares(self, outputs: np.ndarray) -> np.ndarray:
        if self.outputs == ODDS_ABOVE:
            above = np.exp(-np.logaddexp(0, -outputs))
            return np.asarray(-np.diff(above, prepend=1, append=0)).clip(0)
        if self.outputs == LOG_PROBABILITIES:
            return np.asarray(np.exp(outputs - np.logaddexp.reduce(outputs, axis=1, keepdims=True)))
        return outputs

    def store(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        settings, arrays = self.classifier.store("")
        cut_offs = self.cut_offs and list(self.cut_offs)
        rule = {"outputs": self.outputs, "stages": list(self.stages), "cut_offs": cut_offs, "threshold": self.threshold}
        return settings | rule, arrays

    @classmethod
    def restore(cls, settings: Mapping[str, Any], arrays: Arrays) -> "Stager":
        rule = (settings[name] for name in ("outputs", "stages", "cut_offs", "threshold"))
        return cls(Classifier.restore(settings, arrays, ""), *rule)


def stage_by_cut_offs(shares: np.ndarray, stages: np.ndarray, cut_offs: Sequence[float] | np.ndarray) -> np.ndarray:
    """The stage whose share is the largest multiple of its cut-off."""
    return np.asarray(stages[(shares / np.array(cut_offs)).argmax(axis=1)])


def confusion_of(labels: np.ndarray, stages: np.ndarray) -> np.ndarray:
    """(label, stage) counts."""
    return np.bincount(labels * len(STAGES) + stages, minlength=len(STAGES) ** 2).reshape(len(STAGES), -1)


def with_logarithms(values: Values, names: Sequence[str]) -> Values:
    """Keratoconus changes a measurement by a factor, and healthy ones are skewed."""
    return {name: np.log(each) if name in names else each for name, each in values.items()}
