"""A fitted glaucoma model."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions.glaucoma import card, covariates, pictures
from octdx.conditions.glaucoma.columns import MEANS, THICKEST_UM
from octdx.conditions.glaucoma.geometry import PROFILE, SECTORS, column_of
from octdx.conditions.glaucoma.norms import Norms
from octdx.conditions.glaucoma.readings import read_thickness
from octdx.conditions.scorer import Decision, Fit, Scorer
from octdx.learning.covariates import require_covariates
from octdx.schema.pages import Explanation, Section
from octdx.schema.scans import Scans, join_notes

CENTILES = np.linspace(0, 100, 201)
_STEPS_PER_UM = 20
CONTEXT = {"axial_length_mm", "scan_diameter_mm", "sector_convention", "clock_convention"}


class GlaucomaScorer(Scorer):
    def __init__(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(settings, arrays)
        self.norms = Norms.restore(self.settings, self.arrays)
        self.measurements = [column_of(arc) for arc in self.norms.protocol.reported_arcs]
        self.covariates = list(self.norms.covariates.ranges)
        # Looked up by thickness, since searching for each eye's sectors would take longer than its runs do.
        thickness = np.arange(THICKEST_UM * _STEPS_PER_UM) / _STEPS_PER_UM
        self._centile_at = [np.interp(thickness, each, CENTILES).round(1) for each in self.arrays["centiles"]]

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        source, needed = self.norms.protocol.source_in(available), self.norms.covariates.ranges
        require_covariates(needed, available)
        optional = CONTEXT | ({"rnfl_g_um"} if source == SECTORS else set())
        return {*source.columns, *needed, *optional & available}

    def measure(self, scans: Scans) -> dict[str, Any]:
        readings = read_thickness(scans, self.norms.protocol)
        values = covariates.values_of(scans)
        scores, found = self.norms.measure(readings.curves, values)
        columns = {
            "score": scores,
            "raw_score": found.raw_run,
            **{name: scans.table[name] for name in ("axial_length_mm", *self.covariates)},
            **pictures.sketches(self.norms, scans, readings.curves, values),
            "defect_angle_deg": found.defect_angle.round(1) % 360,
            "defect_sector": self._sector_at(found.defect_angle),
            "notes": join_notes(len(scans), [*readings.notes.items(), *self.norms.covariates.notes(values)]),
        }
        reported = list(self.norms.protocol.reported_arcs)
        steps = np.nan_to_num(found.means.T * _STEPS_PER_UM + 0.5, posinf=0, neginf=0).clip(0, 1e6).astype(np.int32)
        for arc in MEANS:
            mean = centile = np.full(len(scans), np.nan)
            if arc in reported:
                place = reported.index(arc)
                mean = readings.means[:, place]
                centile = self._centile_at[place].take(steps[place], mode="clip")
            columns |= {column_of(arc): mean, f"rnfl_{arc}_centile": centile}
        return columns

    def decide(self, measured: pa.Table) -> Decision:
        for prefix in ("", "raw_"):
            threshold = pa.scalar(self.settings[f"{prefix}threshold"], pa.float64())  # null gives null flags
            measured = measured.append_column(f"{prefix}flagged", pc.greater(measured[f"{prefix}score"], threshold))
        return Decision(measured)

    def adapt(self, batches: Sequence[Scans], order: np.ndarray) -> Fit:
        from octdx.conditions.glaucoma.fitting.adaptation import adapt_scorer

        return Fit(adapt_scorer(self, batches, order))

    def describe(self) -> dict[str, str]:
        return card.describe(self.settings)

    def card(self) -> Iterator[Section]:
        return card.sections(self.settings, "pattern" if self.norms.detector else "paper")

    def explain(self, result: Mapping[str, Any], scans: Scans, position: int) -> Explanation:
        curve = read_thickness(scans, self.norms.protocol).curves[position]
        values = {name: each[[position]] for name, each in covariates.values_of(scans).items()}
        return pictures.explain_eye(self.norms, self.arrays, curve, values, result)

    def compensate(self, scans: Scans) -> np.ndarray:
        """The compensated profiles or sectors, in the model's form. NaN for rejected scans."""
        protocol = self.norms.protocol
        compensated = self.norms.compensate(read_thickness(scans, protocol).curves, covariates.values_of(scans))
        compensated[~scans.rejections.usable] = np.nan
        return compensated if protocol.form == PROFILE else compensated[:, protocol.cell_points]

    def _sector_at(self, angles: np.ndarray) -> pa.Array:
        arcs = self.norms.protocol.named_arcs
        ends = [end for _, end in arcs.values()]
        places = np.searchsorted(ends, np.nan_to_num(angles), side="right") % len(ends)
        return pa.array([name.upper() for name in arcs]).take(pa.array(places, mask=np.isnan(angles)))
