"""Presents dementia to the pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pyarrow as pa

from octdx.conditions.condition import FitOptions, ImageFile
from octdx.conditions.dementia import columns, simulator
from octdx.conditions.dementia.alignment import screen_volumes
from octdx.conditions.dementia.scorer import DementiaScorer
from octdx.conditions.dementia.settings import DementiaSettings
from octdx.conditions.dementia.sources import Sources
from octdx.conditions.dementia.volumes import SYMMETRIES
from octdx.conditions.scorer import Fit, Scorer
from octdx.conditions.simulating import NO_IMPERFECTIONS, Imperfections
from octdx.conditions.tabular import TabularCondition
from octdx.errors import ConfigurationError
from octdx.learning.arrays import Arrays
from octdx.learning.classifier import Classifier
from octdx.learning.features import screen_features
from octdx.learning.severity import NO_LIMITS, SevereLimits
from octdx.schema.names import plain
from octdx.schema.scans import Scans
from octdx.schema.stratifiers import Categories
lazy from octdx.conditions.dementia.fit import fit_scorer  # scikit-learn, which a scoring worker has no use for


class Dementia(TabularCondition):
    name = "dementia"
    courses = simulator.COURSES
    per_eye = scans_eyes = False
    methods = ("adjusted", "adjusted-gaussian", "paper", "paper-gaussian")
    own_columns = columns.COLUMNS
    features = columns.FEATURES
    usual_features = tuple(column.name for column in (*columns.FEATURES, columns.MASKED, columns.SEGMENTED))
    own_fields = columns.FIELDS
    prevalence = 0.05
    headlines = {("all", "all"): "all people"}
    roc_stratifier = Categories("sex", "sex")
    shapes = ("table", "images")

    def check_feature(self, name: str) -> None:
        if columns.RATINGS.search(plain(name)):
            raise ConfigurationError(
                f"{name!r} cannot be a feature: the diagnosis is made from the MMSE and the CDR, so a model would "
                "only read it back. Leave it out."
            )

    def offered(self, batches: Sequence[Scans]) -> list[str]:
        return [*super().offered(batches), *(name for name in SYMMETRIES if name in batches[0].present)]

    def screen(self, batches: Sequence[Scans]) -> None:
        batches = list(map(Sources.of(batches).added_to, batches))
        screen_volumes(batches)
        screen_features(batches, [*columns.TRAITS, *self.offered(batches)], self.labels_of)

    def fit(self, batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> Fit:
        batches = list(map((sources := Sources.of(batches)).added_to, batches))
        return fit_scorer(batches, order, options, sources, self.offered(batches), self.own_feature_names)

    def restore(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Scorer:
        return DementiaScorer(cast(DementiaSettings, settings), arrays)

    def migrate(self, settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
        limits, settings = NO_LIMITS, dict(settings)
        if sds := settings.pop("severe_sd", None):
            limits = _limits_of_format_1(Classifier.restore(settings["detector"], arrays, ""), sds)
        severe, severe_arrays = limits.store()
        training = settings["training"] | {"set_aside": 0, "imputed": {}}
        return settings | {"training": training, "severe": severe}, {**arrays, **severe_arrays}

    def simulate(
        self, people: int, seed: int, shape: str, imperfections: Imperfections = NO_IMPERFECTIONS
    ) -> Iterator[pa.Table | ImageFile]:
        return simulator.simulate(people, seed, shape == "images", imperfections)


def _limits_of_format_1(classifier: Classifier, sds: float) -> SevereLimits:
    """Restate a Gaussian model's rule, which counted the SDs of all its training rows from the controls' mean."""
    assert classifier.healthy
    mean, sd, *_ = classifier.scaling
    signs = np.array([columns.DIRECTIONS.get(name, 0) for name in classifier.names])
    limits = mean + sd * (classifier.healthy.centre + signs * sds)
    return SevereLimits(classifier.names, limits, signs * sd, classifier.adjustment).only(set(columns.DIRECTIONS))
