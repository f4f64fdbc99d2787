"""Turns a classifier's outputs into a score, a stage and a flag."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from octdx.conditions.keratoconus.columns import STAGES
from octdx.conditions.keratoconus.settings import StagerSettings
from octdx.learning.arrays import Arrays
from octdx.learning.classifier import Classifier
from octdx.learning.covariates import Values
from octdx.learning.severity import floored

# What a classifier's outputs are.
ODDS_ABOVE, LOG_PROBABILITIES, VOTES, DEVIATION = "log odds above", "log probabilities", "votes", "deviation"


class Staged(NamedTuple):
    score: np.ndarray
    probabilities: np.ndarray  # (eyes, STAGES); NaN for a stage that the model never saw
    stage: np.ndarray | None
    flagged: np.ndarray | None
    overruled: np.ndarray  # the eyes that the classifier alone would have called healthy


@dataclass(frozen=True)
class Stager:
    """Stages by `cut_offs` if it has them. Otherwise `threshold` decides whether, and the probabilities which."""

    classifier: Classifier
    outputs: str
    stages: Sequence[int]  # those of the training data
    cut_offs: Sequence[float] | None = None
    threshold: float | None = None

    def __call__(self, values: Values, excess: np.ndarray | float = 0.0) -> Staged:
        """Stage each eye. One with an `excess` over the limits of severe disease is never called healthy."""
        outputs, stages = self.classifier(values), np.array(self.stages)
        probabilities, is_severe = np.full((len(outputs), len(STAGES)), np.nan), np.asarray(excess) > 0
        if self.outputs == DEVIATION:
            score = floored(outputs[:, 0], np.asarray(excess), self.threshold)
            if self.threshold is None:
                return Staged(score, probabilities, None, None, score > outputs[:, 0])
            overruled = is_severe & (outputs[:, 0] <= self.threshold)
            return Staged(score, probabilities, None, score > self.threshold, overruled)
        probabilities[:, stages] = shares = self._shares(outputs)
        score = (shares * stages).sum(axis=1)  # the expected stage, which also ranks the flagged
        if self.cut_offs:
            stage = stage_by_cut_offs(shares, stages, self.cut_offs)
        elif self.threshold is not None:
            stage = np.where(score > self.threshold, self._likeliest_disease(shares), 0)
        else:
            return Staged(score, probabilities, None, None, np.zeros(len(score), bool))
        overruled = is_severe & (stage == 0)
        stage[overruled] = self._likeliest_disease(shares[overruled])
        score[overruled] = np.maximum(stage[overruled], np.nextafter(self.threshold or 0, np.inf))
        return Staged(score, probabilities, stage, stage > 0, overruled)

    def _likeliest_disease(self, shares: np.ndarray) -> np.ndarray:
        return np.asarray(np.array(self.stages)[1:][shares[:, 1:].argmax(axis=1)])

    def _shares(self, outputs: np.ndarray) -> np.ndarray:
        if self.outputs == ODDS_ABOVE:
            above = np.exp(-np.logaddexp(0, -outputs))
            return np.asarray(-np.diff(above, prepend=1, append=0)).clip(0)
        if self.outputs == LOG_PROBABILITIES:
            return np.asarray(np.exp(outputs - np.logaddexp.reduce(outputs, axis=1, keepdims=True)))
        return outputs

    def store(self) -> tuple[StagerSettings, dict[str, np.ndarray]]:
        classifier, arrays = self.classifier.store("")
        settings: StagerSettings = {
            **classifier,
            "outputs": self.outputs,
            "stages": list(self.stages),
            "cut_offs": list(self.cut_offs) if self.cut_offs else None,
            "threshold": self.threshold,
        }
        return settings, arrays

    @classmethod
    def restore(cls, settings: StagerSettings, arrays: Arrays) -> Stager:
        classifier = Classifier.restore(settings, arrays, "")
        return cls(classifier, settings["outputs"], settings["stages"], settings["cut_offs"], settings["threshold"])


def stage_by_cut_offs(shares: np.ndarray, stages: np.ndarray, cut_offs: Sequence[float] | np.ndarray) -> np.ndarray:
    """Pick the stage whose share is the largest multiple of its cut-off."""
    return np.asarray(stages[(shares / np.array(cut_offs)).argmax(axis=1)])


def confusion_of(labels: np.ndarray, stages: np.ndarray) -> np.ndarray:
    """Count the eyes by label (rows) and stage (columns)."""
    return np.bincount(labels * len(STAGES) + stages, minlength=len(STAGES) ** 2).reshape(len(STAGES), -1)


def with_logarithms(values: Values, names: Sequence[str]) -> Values:
    """Take these columns' logarithms, since keratoconus changes a measurement by a factor."""
    return {name: np.log(each) if name in names else each for name, each in values.items()}
