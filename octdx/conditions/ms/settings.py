"""Declares what an MS model keeps in `model.json`, whether it reads columns or maps."""

from collections.abc import Mapping
from typing import Any, NotRequired

from octdx.learning.settings import (
    DetectorSettings,
    FigureRow,
    ModelSettings,
    NestedResults,
    ScoreScale,
    SevereSettings,
    TrainingSettings,
)

BOTH_EYES, ONE_EYE = "both_eyes", "one_eye"  # a model's detectors. One that saw too few pairs has only the second


def main_first[T](detectors: Mapping[str, T]) -> dict[str, T]:
    return {name: detectors[name] for name in (BOTH_EYES, ONE_EYE) if name in detectors}


def main_detector[T](detectors: Mapping[str, T]) -> T:
    """Return the detector whose threshold and figures are the model's."""
    return detectors.get(BOTH_EYES, detectors[ONE_EYE])


class MSDetectorSettings(DetectorSettings, NestedResults):
    people: int
    # Only the main detector has these.
    as_in_papers: NotRequired[FigureRow]
    ranking: NotRequired[list[dict[str, Any]]]  # every feature, with its AUROC and group comparisons


class MSTraining(TrainingSettings):
    unlabelled: int  # visits, like the other counts but `exclusions`
    label_conflicts: int
    left_out: list[str]  # features
    exclusions: dict[str, int]  # eyes that the paper left out, by their note
    controls_with_rule: int
    controls_meeting_rule: int


class MSSettings(ModelSettings):
    detectors: dict[str, MSDetectorSettings]
    severe: SevereSettings
    training: MSTraining


class MapDetectorSettings(ScoreScale):
    people: int
    results: list[FigureRow]
    flattering: dict[str, FigureRow]  # by protocol
    baselines: dict[str, FigureRow]


class MapSettings(ModelSettings):
    network: str  # the method
    pretrained: bool
    layers: list[str]
    size: list[int]  # rows and columns
    slo_size: list[int] | None
    detectors: dict[str, MapDetectorSettings]
    ranking: dict[str, list[float]]  # for each statistic, a value for each layer
    not_used: dict[str, int]
    training: TrainingSettings
