"""Declares what a dementia model keeps in `model.json`."""

from typing import NotRequired, TypedDict

from octdx.learning.settings import (
    DetectorSettings,
    FigureRow,
    ModelSettings,
    NestedResults,
    SevereSettings,
    TrainingSettings,
)


class ImageSettings(TypedDict):
    segmented: bool
    grid: list[float] | None


class EigenbrainSettings(TypedDict):
    offset: float
    number: int
    largest_share: float


class DementiaTraining(TrainingSettings):
    people: int
    unlabelled: int  # visits
    left_out: list[str]  # features
    orientation_assumed: int  # volumes


class DementiaValidation(NestedResults):
    age_alone: list[FigureRow]


class PaperProtocol(TypedDict):
    shuffles: int
    results: list[FigureRow]


class DementiaSettings(ModelSettings):
    detector: DetectorSettings
    severe: SevereSettings
    sources: ImageSettings
    eigenbrains: dict[str, EigenbrainSettings]  # by plane
    training: DementiaTraining
    validation: DementiaValidation
    as_in_paper: NotRequired[PaperProtocol]  # only for the paper's methods
