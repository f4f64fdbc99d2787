"""Scores people with a fitted dementia model."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions.dementia import card
from octdx.conditions.dementia.alignment import Geometry, Orientation
from octdx.conditions.dementia.columns import (
    DIRECTIONS,
    EIGENBRAINS,
    FALLING,
    FIELDS,
    MASKED,
    OLD,
    RISING,
    SEVERE,
    TRAITS,
)
from octdx.conditions.dementia.eigenbrains import Eigenbrain
from octdx.conditions.dementia.settings import DementiaSettings
from octdx.conditions.dementia.sources import Sources, images_in
from octdx.conditions.following import Panel, panels_of
from octdx.conditions.scorer import Scorer
from octdx.learning.arrays import under
from octdx.learning.covariates import require_covariates, values_in
from octdx.learning.detector import Detector
from octdx.learning.features import directions_by_name, reject_incomplete, require_features
from octdx.learning.severity import SevereLimits, floored
from octdx.schema.pages import Section
from octdx.schema.scans import Scans, join_notes

AGE_SQUARED = "age_squared"
ORIENTATION, GEOMETRY = "orientation.", "geometry."  # prefixes of arrays


def covariates_in(scans: pa.Table) -> dict[str, np.ndarray]:
    """Return age, its square and sex. With a straight line in age, the healthy old would look ill."""
    values = values_in(scans, TRAITS)
    return values | {AGE_SQUARED: np.square(values["age"] - OLD)}


class DementiaScorer(Scorer[DementiaSettings]):
    def __init__(self, settings: DementiaSettings, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(settings, arrays)
        self.detector = Detector.restore(self.settings["detector"], self.arrays, "")
        self.sources = Sources(**self.settings["sources"])
        self.orientation = Orientation(**under(ORIENTATION, self.arrays)) if self.sources.grid else None
        self.geometry = Geometry(**own) if (own := under(GEOMETRY, self.arrays)) else None
        self.severe = SevereLimits.restore(self.settings["severe"], self.arrays)
        self.eigenbrains = {
            plane: Eigenbrain(self.arrays[f"eigenbrain.{plane}"], **each)
            for plane, each in self.settings["eigenbrains"].items()
        }
        classifier = self.detector.classifier
        self.measurements = [name for name in classifier.names if name not in TRAITS]
        self.covariates = [name for name in classifier.covariates if name in TRAITS]
        self.holds_training_rows = classifier.holds_training_rows
        images = {name: image.name for name, image in self.sources.features.items()}
        images |= dict.fromkeys(EIGENBRAINS.values(), MASKED.name)
        # Age is never imputed: it moves the norms more than the disease moves the brain.
        needed = [images.get(name, name) for name in classifier.names] + ["age"] * ("age" in self.covariates)
        self._needed = list(dict.fromkeys(needed))

    @property
    def threshold(self) -> float | None:
        return self.detector.threshold

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        require_features(self._needed, available)
        require_covariates(self.covariates, available)
        return set(self._needed)

    def measure(self, scans: Scans) -> dict[str, Any]:
        scans = self.sources.added_to(scans)
        reject_incomplete(scans, self._needed)
        if self.orientation:
            self.orientation.reject_turned(scans)
        if self.geometry:
            self.geometry.reject_misfits(scans)
        usable = zip(images_in(scans, MASKED), scans.rejections.usable, strict=True)
        volumes = [each if is_usable else None for each, is_usable in usable]
        values = {
            EIGENBRAINS[plane]: np.array([eigenbrain(each[plane]) if each else np.nan for each in volumes])
            for plane, eigenbrain in self.eigenbrains.items()
        }
        values |= values_in(scans.table, (name for name in self.measurements if name not in values))
        measured = {name: pa.array(values[name], from_pandas=True) for name in self.measurements}
        values |= covariates_in(scans.table)
        excess = self.severe.excess(values)
        scores = floored(self.detector.score(values), excess, self.threshold)
        notes = [each for each in self.detector.classifier.notes(values) if not each[0].startswith(AGE_SQUARED)]
        notes.append((SEVERE, excess > 0))
        if self.sources.grid:
            notes.append(("orientation_assumed", np.array([bool(each and each["assumed"]) for each in volumes])))
        return {
            **{field.name: pa.nulls(len(scans), field.type) for field in FIELDS},
            **measured,
            "score": scores,
            "flagged": pc.greater(scores, pa.scalar(self.threshold, pa.float64())),
            "notes": join_notes(len(scans), notes),
        }

    def panels(self, device: str | None) -> list[Panel]:
        directions = DIRECTIONS | directions_by_name(sorted(self.settings["own_features"]), FALLING, RISING)
        return panels_of([[name for name in directions if name in self.measurements]], directions)

    def describe(self) -> dict[str, str]:
        return card.describe(self.settings)

    def card(self) -> Iterator[Section]:
        return card.sections(self.settings)
