"""Dementia as the pipeline sees it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from octdx.conditions.condition import FitOptions, ImageFile
from octdx.conditions.dementia import columns, simulator
from octdx.conditions.dementia.orientation import screen_orientation
from octdx.conditions.dementia.scorer import DementiaScorer
from octdx.conditions.dementia.sources import Sources
from octdx.conditions.dementia.volumes import SYMMETRIES
from octdx.conditions.scorer import Fit, Scorer
from octdx.conditions.tabular import TabularCondition
from octdx.errors import ConfigurationError
from octdx.learning.features import screen_features
from octdx.schema.names import plain
from octdx.schema.scans import Scans
from octdx.schema.stratifiers import Categories


class Dementia(TabularCondition):
    name = "dementia"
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
        screen_orientation(batches)
        screen_features(batches, [*columns.TRAITS, *self.offered(batches)], self.labels_of)

    def fit(self, batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> Fit:
        from octdx.conditions.dementia.fit import fit_scorer  # scikit-learn, which a scoring worker has no use for

        batches = list(map((sources := Sources.of(batches)).added_to, batches))
        return Fit(fit_scorer(batches, order, options, sources, self.offered(batches), self.own_feature_names))

    def restore(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Scorer:
        return DementiaScorer(settings, arrays)

    def simulate(self, people: int, seed: int, shape: str) -> Iterator[pa.Table | ImageFile]:
        return simulator.simulate(people, seed, with_images=shape == "images")
