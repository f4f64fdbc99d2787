"""How a model's training scans were taken and exported, and which scans are known to differ."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from octdx.conditions.glaucoma import geometry
from octdx.conditions.glaucoma.geometry import FORMS, PROFILE, QUADRANT_ARCS, SECTORS, WHOLE, Arc, Form
from octdx.errors import ConfigurationError
from octdx.schema.scans import Scans

OTHER_DIAMETER = "other_diameter"
OTHER_CONVENTION = "other_sector_convention"

STANDARD_CIRCLE_MM = 3.5
_CONVENTIONS = (45, 40)
_ROUNDING_UM = 1 + 1e-6  # whole-µm sectors rebuild a whole-µm global mean to within this


@dataclass(frozen=True)
class Protocol:
    form_name: str
    sector_convention: int | None  # None where nothing in the training data showed it
    scan_diameter_mm: float

    @classmethod
    def of(cls, batches: Sequence[Scans]) -> "Protocol":
        """The finest form that every file gives, and the convention and circle of most scans."""
        shared = (f for f in FORMS.values() if all(geometry.source_for(f, scans.present) for scans in batches))
        if not (form := next(shared, None)):
            raise ConfigurationError("The files divide the circle in different ways. Fit a model on each kind.")
        usable = np.concatenate([scans.rejections.usable for scans in batches])
        conventions = np.concatenate([_convention_shown(scans) for scans in batches])[usable]
        votes = [int((conventions == convention).sum()) for convention in _CONVENTIONS]
        convention = _CONVENTIONS[int(np.argmax(votes))] if any(votes) else None if form == SECTORS else 45
        circles = np.nan_to_num(np.concatenate([_circle(scans) for scans in batches])[usable], nan=STANDARD_CIRCLE_MM)
        diameters, counts = np.unique([*circles, STANDARD_CIRCLE_MM], return_counts=True)
        # An export with three rings for each eye is about the inner one.
        counts[diameters == STANDARD_CIRCLE_MM] *= 2
        return cls(form.name, convention, float(diameters[np.argmax(counts)]))

    @property
    def form(self) -> Form:
        return FORMS[self.form_name]

    @property
    def points(self) -> int:
        return geometry.PROFILE_POINTS if self.form == PROFILE else geometry.SECTOR_POINTS

    @property
    def arcs(self) -> Mapping[str, Arc]:
        return geometry.arcs_of(self.form, self.sector_convention or 45)

    @property
    def named_arcs(self) -> Mapping[str, Arc]:
        """The arcs that a defect's place is named by."""
        return self.arcs if self.form in (PROFILE, SECTORS) else QUADRANT_ARCS

    @property
    def reported_arcs(self) -> Mapping[str, Arc]:
        poles = {name: QUADRANT_ARCS[name] for name in "si"} if self.form == PROFILE else {}
        return {**WHOLE, **self.named_arcs, **poles}

    @property
    def centile_spans(self) -> np.ndarray:
        """The points of a compensated curve that stand for each reported arc."""
        spans = geometry.spans_of(self.reported_arcs, self.points)
        if self.form != PROFILE and self.arcs == self.named_arcs:
            # A curve drawn through sectors has each one's own value at its centre alone.
            spans[1:, 0] = spans[1:].sum(axis=1) // 2
            spans[1:, 1] = spans[1:, 0] + 1
        return spans

    @property
    def cell_points(self) -> np.ndarray:
        """Where the `pattern` score reads a curve that was drawn through sectors. Empty for a profile."""
        centres = np.empty(0) if self.form == PROFILE else geometry.centres_of(self.arcs)
        return np.round(centres * self.points / 360).astype(np.int64)

    def source_in(self, columns: frozenset[str]) -> Form:
        source = geometry.source_for(self.form, columns)
        if not source:
            missing = ", ".join(name for name in self.form.columns if name not in columns)
            raise ConfigurationError(
                f"The model was fitted on {self.form.name}, and the file lacks {missing}"
                f"{' (or rnfl_000, rnfl_001, ...)' if self.form == PROFILE else ''}. Name the columns in the "
                "layout's `columns`, or fit a model on data in the file's own form."
            )
        if source != self.form and self.form == SECTORS and not self.sector_convention:
            raise ConfigurationError(
                "Profiles cannot be cut into the model's sectors, whose widths are not known. Fit it again with "
                "rnfl_g_um in the data, or with this in the layout: constants = { sector_convention = 45 } (or 40)"
            )
        return source

    def reject_others(self, scans: Scans) -> None:
        circle = _circle(scans)
        detail = f"the model is for the {self.scan_diameter_mm} mm circle, and thickness differs on other circles"
        scans.rejections.add(np.abs(circle - self.scan_diameter_mm) > 0.15, OTHER_DIAMETER, detail)
        if self.form == SECTORS and self.sector_convention and self.source_in(scans.present) == SECTORS:
            detail = f"the model's narrow sectors are {self.sector_convention}° wide and this scan's are not"
            scans.rejections.add(
                np.abs(_convention_shown(scans) - self.sector_convention) > 0, OTHER_CONVENTION, detail
            )


def _circle(scans: Scans) -> np.ndarray:
    """A 12° circle is 3.0 to 4.0 mm across, depending on the eye: all of those are the standard one."""
    diameter = scans.numbers("scan_diameter_mm")
    return np.where((diameter >= 3) & (diameter < 4), STANDARD_CIRCLE_MM, diameter.round(1))


def excess_over_global(scans: Scans) -> np.ndarray:
    """(scans, conventions): the mean of the six sectors, less the global mean that the file states."""
    sectors = np.column_stack([scans.numbers(name) for name in SECTORS.columns])
    weights = np.hstack([geometry.shares_of(geometry.sector_arcs(each), WHOLE) for each in _CONVENTIONS])
    return np.asarray(sectors @ weights - scans.numbers("rnfl_g_um")[:, None])


def _convention_shown(scans: Scans) -> np.ndarray:
    """The convention that each scan states, or else the only one that rebuilds its global mean; or NaN."""
    shown = scans.numbers("sector_convention")
    if scans.present.issuperset([*SECTORS.columns, "rnfl_g_um"]):
        fits = np.abs(excess_over_global(scans)) <= _ROUNDING_UM
        rebuilt = np.where(fits.sum(axis=1) == 1, fits @ _CONVENTIONS, np.nan)
        shown = np.where(np.isnan(shown), rebuilt, shown)
    return shown
