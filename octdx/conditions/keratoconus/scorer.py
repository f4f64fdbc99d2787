"""Scores and stages eyes with a fitted keratoconus model."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions.following import Panel, has_note, panels_of
from octdx.conditions.keratoconus import card
from octdx.conditions.keratoconus.columns import (
    DEVICE_CUT_OFFS,
    DIRECTIONS,
    FALLING,
    POSITIVE,
    RISING,
    SEVERE,
    STAGES,
    device_indices,
    out_of_scope,
    stages_of,
)
from octdx.conditions.keratoconus.settings import KeratoconusSettings
from octdx.conditions.keratoconus.stager import Stager, with_logarithms
from octdx.conditions.scorer import Scorer
from octdx.learning.covariates import values_in
from octdx.learning.features import directions_by_name, reject_incomplete, require_features
from octdx.learning.severity import SevereLimits
from octdx.schema.pages import Section
from octdx.schema.scans import Scans, join_notes, mask_of


class KeratoconusScorer(Scorer[KeratoconusSettings]):
    def __init__(self, settings: KeratoconusSettings, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(settings, arrays)
        self.stager = Stager.restore(self.settings["stager"], self.arrays)
        self.severe = SevereLimits.restore(self.settings["severe"], self.arrays)
        self.method, self.measurements = self.settings["method"], self.stager.classifier.names

    @property
    def threshold(self) -> float | None:
        return self.stager.threshold

    @property
    def false_alarms(self) -> float:
        if not self.stager.cut_offs:
            return super().false_alarms
        return max(super().false_alarms, 1 - float(self.settings["validation"]["detection"][0]["specificity"]))

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        require_features(self.stager.classifier.names, available)
        return {*self.stager.classifier.names, *DEVICE_CUT_OFFS, "operated"} & available

    def measure(self, scans: Scans) -> dict[str, Any]:
        classifier, eyes = self.stager.classifier, len(scans)
        reject_incomplete(scans, classifier.names)
        measured = values_in(scans.table, classifier.names)
        values = with_logarithms(measured, self.settings["logarithms"])
        with np.errstate(invalid="ignore"):  # in the rows just rejected
            excess = self.severe.excess(values if self.settings["logarithms"] else with_logarithms(measured, POSITIVE))
            staged = self.stager(values, excess)
        partial = np.full(eyes, 1 < len(self.stager.stages) < len(STAGES))
        notes = [*out_of_scope(scans.table).items(), *classifier.notes(values)]
        notes += [("stages_untrained", partial), (SEVERE, staged.overruled)]
        return {
            "score": staged.score,
            "stage": pa.nulls(eyes, pa.int32()) if staged.stage is None else staged.stage.astype(np.int32),
            "flagged": pa.nulls(eyes, pa.bool_()) if staged.flagged is None else staged.flagged,
            **{
                f"probability_{stage}": pa.array(each, from_pandas=True)
                for stage, each in zip(STAGES, staged.probabilities.T, strict=True)
            },
            **{name: scans.table[name] for name in classifier.names},
            **{name: pa.array(each, from_pandas=True) for name, each in device_indices(scans.table).items()},
            "label": stages_of(scans.table),
            "notes": join_notes(eyes, notes),
        }

    def learnt_from(self, training: pa.Table) -> np.ndarray:
        left_out = mask_of(pc.match_substring_regex(training["notes"], "(^|;)(operated|tkc_4)(;|$)"))
        return np.asarray(~left_out & np.isin(training["label"].to_numpy(), self.stager.stages))

    def panels(self, device: str | None) -> list[Panel]:
        """Follow logarithms where there are any, since a weak cornea's measurements are the noisier."""
        directions = directions_by_name(self.measurements, FALLING, RISING) | DIRECTIONS
        own = sorted(directions.keys() & self.measurements, key=lambda name: (name != "integrated_radius", name))
        positive = [name for name in own if name in POSITIVE]
        return panels_of([positive or own], directions, logarithmic=bool(positive))

    def form_of_scan(self) -> pl.Expr:
        return has_note("operated")

    def describe(self) -> dict[str, str]:
        return card.describe(self.settings)

    def card(self) -> Iterator[Section]:
        return card.sections(self.settings)
