"""Chooses in each training fold which layers and regions its network sees, and stores that with the network.

A model averages the networks of its person-wise folds. One trained anew on everyone would have a scale of its own,
which no held-out control had ever measured.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.stats import mannwhitneyu

from octdx.learning.arrays import Arrays, prefixed, under
from octdx.learning.validation import FOLDS
from octdx.learning.weights import WEIGHTS, Weights

LARGE_EFFECT = 0.8  # Cohen's d
BEST_SHARE = 0.1  # of the cells
REACH_SD = 6
LEAST_SD_UM = 0.1


class Preparation(NamedTuple):
    channels: np.ndarray
    mean: np.ndarray  # (channels, rows, columns), in the controls
    scale: np.ndarray  # one over their SD, and 0 outside the selected regions

    @classmethod
    def of(cls, planes: np.ndarray, label: np.ndarray, channels: np.ndarray) -> Preparation:
        controls = planes[:, channels][label == 0].astype(float)
        return cls(channels, controls.mean(axis=0), 1 / controls.std(axis=0).clip(LEAST_SD_UM))

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        return np.asarray(((planes[:, self.channels] - self.mean) * self.scale).clip(-REACH_SD, REACH_SD))


class Member(NamedTuple):
    preparation: Preparation
    weights: Weights


def store_members(name: str, members: Sequence[Member]) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for fold, (preparation, weights) in enumerate(members):
        arrays |= prefixed(f"{name}.{fold}.", preparation._asdict()) | prefixed(f"{WEIGHTS}{name}.{fold}.", weights)
    return arrays


def restore_members(name: str, arrays: Arrays) -> list[Member]:
    """Return each fold's member, or none if the model has no such network."""
    return [
        Member(Preparation(**own), under(f"{WEIGHTS}{name}.{fold}.", arrays))
        for fold in range(FOLDS)
        if (own := under(f"{name}.{fold}.", arrays))
    ]


def cohens_d(planes: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Compute each cell's effect size, which is positive where MS is thinner."""
    controls, cases = planes[label == 0], planes[label == 1]
    pooled = (len(controls) * controls.var(axis=0) + len(cases) * cases.var(axis=0)) / (len(planes) - 2)
    return np.asarray((controls.mean(axis=0) - cases.mean(axis=0)) / np.sqrt(pooled).clip(LEAST_SD_UM))


def layer_aurocs(planes: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Average each layer's AUROC over its best cells, each in the direction in which it differs."""
    controls, cases = planes[label == 0], planes[label == 1]
    aurocs = mannwhitneyu(controls, cases, method="asymptotic").statistic / (len(controls) * len(cases))
    cells = np.sort(np.maximum(aurocs, 1 - aurocs).reshape(len(aurocs), -1))
    return np.asarray(cells[:, -max(1, round(BEST_SHARE * cells.shape[1])) :].mean(axis=1))


def regions_by_effect(planes: np.ndarray, label: np.ndarray) -> Preparation:
    """Select the cells with a large effect, or where those are few, the tenth with the largest."""
    effect = np.abs(cohens_d(planes, label))
    selected = effect >= min(LARGE_EFFECT, np.quantile(effect, 1 - BEST_SHARE))
    whole = Preparation.of(planes, label, np.flatnonzero(selected.any(axis=(1, 2))))
    return whole._replace(scale=whole.scale * selected[whole.channels])


def best_layers(planes: np.ndarray, label: np.ndarray, count: int) -> Preparation:
    """Select the layers with the best AUROC. With fewer layers than `count`, the best come again."""
    ranked = np.argsort(-layer_aurocs(planes, label), kind="stable")
    return Preparation.of(planes, label, np.resize(ranked, count))


def means_and_differences(eyes: np.ndarray) -> np.ndarray:
    """Turn (2, visits, layers, rows, columns) into every layer's mean, then the size of every layer's difference."""
    right, left = eyes.astype(float)
    return np.concatenate([(right + left) / 2, np.abs(right - left)], axis=1)


def best_mean_and_difference(planes: np.ndarray, label: np.ndarray) -> Preparation:
    means, differences = layer_aurocs(planes, label).reshape(2, -1)
    return Preparation.of(planes, label, np.array([means.argmax(), len(means) + differences.argmax()]))
