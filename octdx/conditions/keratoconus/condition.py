"""Presents keratoconus to the pipeline."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions.condition import FitOptions
from octdx.conditions.keratoconus import columns, simulator
from octdx.conditions.keratoconus.card import confusion_section
from octdx.conditions.keratoconus.scorer import KeratoconusScorer
from octdx.conditions.keratoconus.settings import KeratoconusSettings
from octdx.conditions.keratoconus.stager import confusion_of
from octdx.conditions.scorer import Fit, Scorer
from octdx.conditions.simulating import NO_IMPERFECTIONS, Imperfections, simulate_both_eyes
from octdx.conditions.tabular import TabularCondition
from octdx.learning.arrays import Arrays
from octdx.learning.severity import NO_LIMITS
from octdx.schema.pages import Grid, Section
from octdx.schema.scans import Scans
from octdx.stats.disclosure import disclose, disclose_rate
from octdx.stats.strata import LoadColumn
from octdx.stats.verification import Verification
lazy from octdx.conditions.keratoconus.fit import fit_scorer  # scikit-learn, which a worker has no use for


class Keratoconus(TabularCondition):
    name = "keratoconus"
    courses = simulator.COURSES
    per_eye = True
    methods = ("ordinal", "lda", "paper", "paper-tuned", "normative")
    own_columns = columns.COLUMNS
    features = columns.FEATURES
    usual_features = tuple(column.name for column in columns.FEATURES)
    own_fields = columns.FIELDS
    prevalence = 0.01
    explained = tuple(field.name for field in columns.FIELDS)
    headlines = {("all", "all"): "all eyes"}

    def labels_of(self, scans: pa.Table) -> np.ndarray:
        return columns.training_stages(scans)

    def report(self, load: LoadColumn) -> Iterator[Section]:
        eyes = pa.table({name: load(name) for name in ("stage", "label", "in_training")})
        eyes = eyes.filter(pc.field("stage").is_valid())
        if eyes.num_rows:
            counts = np.bincount(eyes["stage"].to_numpy(), minlength=len(columns.STAGES)).tolist()
            rows = [
                (stage, disclose(count), disclose_rate(count, eyes.num_rows))
                for stage, count in zip(columns.STAGES, counts, strict=True)
            ]
            yield Section("Stages", "Of all results.", [Grid(("stage", "eyes", "share"), rows)])
        eyes = eyes.filter(~pc.coalesce(pc.field("in_training"), False))
        is_labelled = eyes["label"].is_valid().to_numpy()
        if is_labelled.any() and not Verification.of(eyes["stage"].to_numpy() > 0, is_labelled).is_biased():
            eyes = eyes.filter(is_labelled)
            confusion = confusion_of(eyes["label"].to_numpy(), eyes["stage"].to_numpy()).tolist()
            yield confusion_section("Stage against label", "Labelled eyes, without training scans.", confusion)

    def fit(self, batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> Fit:
        return fit_scorer(batches, order, options, self.offered(batches), self.own_feature_names)

    def restore(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Scorer:
        return KeratoconusScorer(cast(KeratoconusSettings, settings), arrays)

    def migrate(self, settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
        training = settings["training"] | {"set_aside": 0, "imputed": {}}
        severe, severe_arrays = NO_LIMITS.store()
        return settings | {"training": training, "severe": severe}, {**arrays, **severe_arrays}

    def simulate(
        self, people: int, seed: int, shape: str, imperfections: Imperfections = NO_IMPERFECTIONS
    ) -> Iterator[pa.Table]:
        tables = simulate_both_eyes(people, seed, simulator.examine)
        return (imperfections.plant(table, self.usual_features, seed) for table in tables)
