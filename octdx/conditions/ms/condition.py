"""Multiple sclerosis as the pipeline sees it."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from octdx.conditions.contract import FitOptions, Scorer
from octdx.conditions.ms import columns, simulator
from octdx.conditions.ms.scorer import MSScorer
from octdx.conditions.simulating import simulate_both_eyes
from octdx.conditions.tabular import TabularCondition
from octdx.schema.scans import Scans
from octdx.schema.stratifiers import Categories


class MultipleSclerosis(TabularCondition):
    name = "ms"
    per_eye = False
    methods = ("adjusted", "paper", "kenney")
    own_columns = columns.COLUMNS
    features = columns.FEATURES
    usual_features = (*columns.REPORTED, "low_contrast_letters")
    own_fields = columns.FIELDS
    min_quality = 15
    prevalence = 0.0027  # in UK Biobank
    headlines = {("all", "all"): "all people"}
    explained = ("eyes", "inter_eye_rule")
    roc_stratifier = Categories("sex", "sex")
    shapes = ("table", "paper")

    def fit(self, batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> Scorer:
        from octdx.conditions.ms.fit import fit_scorer  # scikit-learn, which a scoring worker has no use for

        return fit_scorer(batches, order, options, self.offered(batches), self.own_feature_names)

    def restore(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Scorer:
        return MSScorer(settings, arrays)

    def simulate(self, people: int, seed: int, shape: str) -> Iterator[pa.Table]:
        return simulate_both_eyes(people, seed, partial(simulator.examine, as_in_paper=shape == "paper"))
