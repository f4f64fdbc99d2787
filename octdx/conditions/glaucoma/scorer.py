"""A fitted glaucoma model."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions.contract import Decision, Scorer
from octdx.conditions.glaucoma import covariates
from octdx.conditions.glaucoma.columns import MEANS, THICKEST_UM
from octdx.conditions.glaucoma.geometry import PROFILE, SECTORS, centres_of, column_of
from octdx.conditions.glaucoma.kernel import Compensation, Limits, compensate_eyes, measure_eyes
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.readings import read_thickness
from octdx.errors import ConfigurationError
from octdx.learning.validation import controls_needed
from octdx.schema.scans import Scans, join_notes

CENTILES = np.linspace(0, 100, 201)
_STEPS_PER_UM = 20
CONTEXT = {"axial_length_mm", "scan_diameter_mm", "sector_convention", "clock_convention"}


class GlaucomaScorer(Scorer):
    def __init__(self, settings: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__(settings, arrays)
        self.protocol = Protocol(**settings["protocol"])
        self.ranges = {name: covariates.Range(**held) for name, held in settings["covariates"].items()}
        self.compensation = Compensation(*(self.arrays[name] for name in Compensation._fields))
        self.limits = Limits(*(self.arrays[name] for name in Limits._fields))
        # Looked up by thickness, since searching for each eye's sectors would take longer than its runs do.
        thickness = np.arange(THICKEST_UM * _STEPS_PER_UM) / _STEPS_PER_UM
        self._centile_at = [np.interp(thickness, each, CENTILES).round(1) for each in self.arrays["centiles"]]

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        source = self.protocol.source_in(available)
        if missing := [name for name in self.ranges if name not in available]:
            raise ConfigurationError(
                f"The model needs {', '.join(missing)}, which the file lacks. If it has another name, add to the "
                f'layout: columns = {{ {missing[0]} = "its name" }}. If it was not measured, fit a model without it, '
                f"with this in the layout: ignore = {json.dumps(missing)}"
            )
        return {
            *source.columns,
            *self.ranges,
            *(CONTEXT | ({"rnfl_g_um"} if source == SECTORS else set())) & available,
        }

    def measure(self, scans: Scans) -> dict[str, Any]:
        readings = read_thickness(scans, self.protocol)
        values = covariates.values_of(scans)
        inputs = covariates.standardise(values, self.ranges)
        found = measure_eyes(readings.curves, *inputs, self.compensation, self.limits, self.protocol.centile_spans)
        columns = {
            "score": found.run,
            "raw_score": found.raw_run,
            "axial_length_mm": scans.table["axial_length_mm"],
            "defect_angle_deg": found.defect_angle.round(1) % 360,
            "defect_sector": self._sector_at(found.defect_angle),
            "notes": join_notes(len(scans), [*readings.notes.items(), *covariates.notes_on(values, self.ranges)]),
        }
        reported = list(self.protocol.reported_arcs)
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

    def compensate(self, scans: Scans) -> np.ndarray:
        """The compensated profiles or sectors, in the model's form. NaN for rejected scans."""
        curves = read_thickness(scans, self.protocol).curves
        inputs = covariates.standardise(covariates.values_of(scans), self.ranges)
        compensated = compensate_eyes(curves, *inputs, self.compensation)
        compensated[~scans.rejections.usable] = np.nan
        if self.protocol.form == PROFILE:
            return compensated
        return compensated[:, (centres_of(self.protocol.arcs) * self.protocol.points / 360).round().astype(int)]

    def describe(self) -> dict[str, str]:
        settings, training = self.settings, self.settings["training"]
        facts = {
            "controls": f"{training['controls']:,} eyes of {training['people']:,} people",
            "input": f"{self.protocol.form.name}, on the {self.protocol.scan_diameter_mm} mm circle",
            "covariates": ", ".join(self.ranges) or "none, so nothing is compensated",
        }
        if self.protocol.form == SECTORS:
            known = self.protocol.sector_convention
            facts["sector convention"] = f"{known}°" if known else "not known, so the model cannot score profiles"
        if training["covariates_left_out"]:
            facts["not used"] = f"{', '.join(training['covariates_left_out'])} (constant, or mostly empty)"
        if settings["threshold"] is None:
            needed = controls_needed(settings["specificity"])
            facts["threshold"] = f"none, so `flagged` will be null. This specificity needs {needed:,} controls"
        else:
            facts["threshold"] = (
                f"a run of over {settings['threshold']:.1f}°, which clears "
                f"{training['out_of_fold_specificity']:.1%} of out-of-fold controls"
            )
        return facts

    def _sector_at(self, angles: np.ndarray) -> pa.Array:
        arcs = self.protocol.named_arcs
        ends = [end for _, end in arcs.values()]
        places = np.searchsorted(ends, np.nan_to_num(angles), side="right") % len(ends)
        return pa.array([name.upper() for name in arcs]).take(pa.array(places, mask=np.isnan(angles)))
