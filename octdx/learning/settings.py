"""Declares the parts of `model.json` that MS, keratoconus and dementia share."""

from typing import Any, NotRequired, TypedDict

FigureRow = dict[str, Any]  # as in the `performance` table, without the figures that are undefined


class CovariateSettings(TypedDict):
    name: str
    mean: float
    sd: float
    low: float
    high: float


class ClassifierSettings(TypedDict):
    family: str  # in words
    features: list[str]
    predictor: str  # a key of PREDICTORS
    holds_training_rows: bool
    covariates: NotRequired[list[CovariateSettings]]  # if the features are adjusted


class ScoreScale(TypedDict):
    """Turns an output into the controls' SDs above their mean, and says where flags begin."""

    centre: float
    spread: float
    threshold: float | None  # None with too few controls


class DetectorSettings(ClassifierSettings, ScoreScale):
    pass


class NestedResults(TypedDict):
    repeats: int
    results: list[FigureRow]  # for everyone, and then for each group


class SevereSettings(TypedDict):
    features: list[str]
    covariates: NotRequired[list[CovariateSettings]]


class TrainingSettings(TypedDict):
    set_aside: int  # controls that were plainly not healthy
    imputed: dict[str, float]  # for each covariate, a share of the rows


class ModelSettings(TypedDict):
    specificity: float
    prevalence: float
    own_features: dict[str, list[float] | None]  # the limits of each; None if it was left out
    reference: NotRequired[dict[str, Any]]  # added after fitting
