"""Declares what a keratoconus model keeps in `model.json`."""

from typing import Any, NotRequired, TypedDict

from octdx.learning.settings import ClassifierSettings, FigureRow, ModelSettings, SevereSettings, TrainingSettings


class StagerSettings(ClassifierSettings):
    outputs: str  # what the classifier's outputs are
    stages: list[int]  # those of the training data
    cut_offs: list[float] | None
    threshold: float | None


class KeratoconusTraining(TrainingSettings):
    eyes: list[int]  # for each stage
    people: int
    not_used: dict[str, int]  # eyes, by the reason
    left_out: list[str]  # features


class KeratoconusValidation(TypedDict):
    repeats: int
    detection: list[FigureRow]  # the model's first, and then the device's indices'
    # Only a model that gives stages has these.
    accuracy: NotRequired[float]
    confusion: NotRequired[list[list[int]]]
    stages: NotRequired[list[FigureRow]]
    importances: NotRequired[list[dict[str, Any]]]


class KeratoconusSettings(ModelSettings):
    method: str
    stager: StagerSettings
    logarithms: list[str]  # the features that the stager takes as logarithms
    severe: SevereSettings  # takes the logarithm of every feature that is always positive
    training: KeratoconusTraining
    validation: KeratoconusValidation
