"""Keratoconus as the pipeline sees it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from octdx.conditions.contract import FitOptions, Scorer
from octdx.conditions.keratoconus import columns, simulator
from octdx.conditions.keratoconus.scorer import KeratoconusScorer
from octdx.conditions.simulating import simulate_both_eyes
from octdx.conditions.tabular import TabularCondition
from octdx.schema.scans import Scans


class Keratoconus(TabularCondition):
    name = "keratoconus"
    per_eye = True
    methods = ("ordinal", "lda", "paper", "paper-tuned", "normative")
    own_columns = columns.COLUMNS
    features = columns.FEATURES
    usual_features = tuple(column.name for column in columns.FEATURES)
    own_fields = columns.FIELDS
    prevalence = 0.01
    headlines = {("all", "all"): "all eyes"}

    def labels_of(self, scans: pa.Table) -> np.ndarray:
        return columns.training_stages(scans)

    def fit(self, batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> Scorer:
        from octdx.conditions.keratoconus.fit import fit_scorer  # scikit-learn, which a worker has no use for

        return fit_scorer(batches, order, options, self.offered(batches), self.own_feature_names)

    def restore(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Scorer:
        return KeratoconusScorer(settings, arrays)

    def simulate(self, people: int, seed: int, shape: str) -> Iterator[pa.Table]:
        return simulate_both_eyes(people, seed, simulator.examine)
