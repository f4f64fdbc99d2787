"""A fitted glaucoma model, which scores each scan in the finest form that both have."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions.following import Panel, has_note
from octdx.conditions.glaucoma import card, covariates, diameters, pictures
from octdx.conditions.glaucoma.choosing import choose_forms, thickness_columns
from octdx.conditions.glaucoma.columns import GCIPL, MEANS, OTHER_COVARIATES
from octdx.conditions.glaucoma.form_model import FormModel
from octdx.conditions.glaucoma.forms import FORMS, GCIPL_ALONE, PROFILE
from octdx.conditions.glaucoma.geometry import MACULA, PROFILE_COLUMNS, column_of, shares_of
from octdx.conditions.glaucoma.kernel import Measures
from octdx.conditions.glaucoma.panels import panels_for
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.quality import Reject
from octdx.conditions.glaucoma.readings import APPROXIMATED, read_thickness
from octdx.conditions.glaucoma.settings import GlaucomaSettings
from octdx.conditions.scorer import Circles, Fit, Scorer, TrainingPlan
from octdx.learning.arrays import Arrays
from octdx.learning.covariates import Values, require_covariates, values_in
from octdx.schema.pages import Explanation, Section
from octdx.schema.rows import COMPENSATED, PRECEDENCE
from octdx.schema.scans import Scans, join_notes
from octdx.stats.rarity import Tail
lazy from octdx.conditions.glaucoma.fitting.adaptation import plan_adaptation

CONTEXT = {"axial_length_mm", "sector_convention", "clock_convention"}  # read if a file has them


class GlaucomaScorer(Scorer[GlaucomaSettings]):
    def __init__(self, settings: GlaucomaSettings, arrays: Arrays) -> None:
        super().__init__(settings, arrays)
        self.protocols = [Protocol(**each["protocol"]) for each in settings["forms"]]
        forms = zip(settings["forms"], self.protocols, strict=True)
        self.forms = {protocol.name: FormModel.restore(each, self.arrays, protocol.name) for each, protocol in forms}
        self.finest = self.forms[self.protocols[0].name]
        own = self.finest.protocol
        self.measurements = [*map(column_of, own.reported_arcs), *[GCIPL] * own.with_gcipl]
        used = {name for form in self.forms.values() for name in form.norms.covariates.ranges}
        self.covariates = [name for name in covariates.NAMES if name in used]

    @classmethod
    def of(
        cls, forms: Sequence[FormModel], settings: GlaucomaSettings, earlier: Arrays | None = None
    ) -> GlaucomaScorer:
        """Put a model together from its forms. Of `earlier` arrays, it keeps those that belong to no form."""
        arrays = {name: array for name, array in (earlier or {}).items() if "." not in name}
        arrays |= {name: array for form in forms for name, array in form.arrays.items()}
        return cls({**settings, "forms": [form.settings for form in forms]}, arrays)

    @property
    def threshold(self) -> float | None:
        return self.finest.settings["threshold"]

    def threshold_of(self, result: Mapping[str, Any]) -> float | None:
        return self.forms[result["scored_form"]].settings["threshold"]

    def tail_of(self, result: Mapping[str, Any]) -> Tail:
        return self.forms[result["scored_form"]].settings.get("tail", [])

    def choose_columns(self, available: frozenset[str]) -> set[str]:
        thickness = thickness_columns(self.protocols, available)
        require_covariates(self.covariates, available)
        context = CONTEXT | (diameters.COLUMNS if "scan_diameter_mm" in available else set())
        return {*thickness, *self.covariates, *context & available}

    def measure(self, scans: Scans) -> dict[str, Any]:
        by_size = diameters.reject_other_diameters(scans, self.finest.protocol.scan_diameter_mm, scans.rejections.add)
        values, chosen = covariates.values_of(scans), choose_forms(self.protocols, scans)
        columns: dict[str, Any] = {}
        for place in np.unique(chosen) if len(chosen) else [0]:
            rows = chosen == place
            # Reading bridges gaps in place, which would hide a failed profile from the next form's quality control.
            unread = scans if rows.all() or scans.series is None else replace(scans, series=scans.series.copy())
            own = self._measure_in(self.forms[self.protocols[place].name], unread, values, rows, by_size)
            columns = {name: pc.if_else(rows, own[name], each) for name, each in columns.items()} or own
        carried = {name: scans.table[name] for name in ("axial_length_mm", *OTHER_COVARIATES)}
        return columns | carried | {PRECEDENCE.name: _precedence(self.protocols, chosen, by_size)}

    def _measure_in(
        self, form: FormModel, scans: Scans, values: Values, rows: np.ndarray, by_size: np.ndarray
    ) -> dict[str, Any]:
        """Measure every scan in one form. Only those in `rows`, which are scored in it, can be rejected."""
        protocol, norms = form.protocol, form.norms
        readings = read_thickness(scans, protocol, _rejecting_among(scans, rows))
        found = norms.assess(readings.curves, values)
        means, centiles = dict(zip(protocol.reported_arcs, readings.means.T, strict=True)), form.centiles(found)
        compensated = _compensated_means(found.measures, protocol)
        if protocol.with_gcipl:
            macula = self.forms[GCIPL_ALONE.name]
            curves = read_thickness(scans, macula.protocol, _rejecting_among(scans, rows)).curves
            means["gcipl"] = values[GCIPL]
            in_macula = macula.norms.assess(curves, values)
            centiles |= macula.centiles(in_macula)
            compensated["gcipl"] = in_macula.measures.means[:, 0]
            found = found._replace(share_of_norm=np.minimum(found.share_of_norm, in_macula.share_of_norm))
        scores = form.final_scores(found)

        everyone, nothing = np.ones(len(scans), bool), np.full(len(scans), np.nan)
        notes = readings.notes | dict(norms.covariates.notes(values))
        notes |= {
            "circle_scaled_with_eye": by_size,
            "coarser_form": everyone & _is_coarser(protocol, self.protocols[0]),
        }
        notes[APPROXIMATED] = notes.get(APPROXIMATED, ~everyone) | form.settings["is_approximate"]
        notes["severe_loss"] = (scores > found.score) & (found.score <= (form.settings["threshold"] or 0))
        angle = nothing if protocol.is_one_mean else found.measures.defect_angle
        return {
            "score": scores,
            "flagged": _flags(scores, form.settings["threshold"]),
            "compensated_score": found.compensated_score,
            "compensated_flagged": _flags(found.compensated_score, form.settings["compensated_threshold"]),
            "raw_score": found.raw_score,
            "raw_flagged": _flags(found.raw_score, form.settings["raw_threshold"]),
            "scored_form": pa.repeat(protocol.name, len(scans)),
            **pictures.sketches(norms, scans, readings.curves, values, rows),
            "defect_angle_deg": angle.round(1) % 360,
            "defect_sector": _sector_at(angle, protocol),
            "notes": join_notes(len(scans), notes.items()),
            **{column_of(arc): means.get(arc, nothing) for arc in (*MEANS, *MACULA)},
            **{column_of(arc, "centile"): centiles.get(arc, nothing) for arc in (*MEANS, *MACULA)},
            **{COMPENSATED + column_of(arc): np.float32(compensated.get(arc, nothing)) for arc in (*MEANS, *MACULA)},
        }

    def screen(self, batches: Sequence[Scans]) -> None:
        self.plan_adaptation(batches).screen(batches)

    def adapt(self, batches: Sequence[Scans], order: np.ndarray) -> Fit:
        return self.plan_adaptation(batches).learn(batches, order, None)

    def plan_adaptation(self, outlines: Sequence[Scans]) -> TrainingPlan:
        return plan_adaptation(self, outlines)

    def panels(self, device: str | None) -> list[Panel]:
        return panels_for(self.protocols[0], device)

    def form_of_scan(self) -> pl.Expr:
        # A GCIPL beside the RNFL changes nothing in how the RNFL was measured.
        return pl.struct(pl.col("scored_form").str.strip_suffix("+gcipl"), has_note(APPROXIMATED))

    def describe(self) -> dict[str, str]:
        return card.describe(self.settings)

    def card(self) -> Iterator[Section]:
        return card.sections(self.settings, self._scoring_rule)

    def describe_method(self) -> str:
        return card.describe_method(self.settings, self._scoring_rule)

    @property
    def _scoring_rule(self) -> str:
        return "pattern" if self.finest.norms.pattern_model else "paper"

    def explain(self, result: Mapping[str, Any], scans: Scans, position: int) -> Explanation:
        form = self.forms[result["scored_form"]]
        curve = read_thickness(scans, form.protocol, lambda *_: None).curves[position]
        values = {name: each[[position]] for name, each in covariates.values_of(scans).items()}
        return pictures.explain_eye(form, curve, values, result)

    def compensated_columns(self) -> list[str]:
        form = self.finest.protocol.form
        return list(PROFILE_COLUMNS if form == PROFILE else form.columns)

    def compensate(self, scans: Scans) -> np.ndarray:
        """Return the compensated profiles or means in the model's finest form, with NaN for rejected scans."""
        protocol = self.protocols[0].without_gcipl()
        thickness_columns([protocol], scans.present)  # raises if the scans are coarser
        diameters.reject_other_diameters(scans, protocol.scan_diameter_mm, scans.rejections.add)
        choose_forms([protocol], scans)  # rejects sectors of other widths
        curves = read_thickness(scans, protocol, scans.rejections.add).curves
        compensated = self.forms[protocol.name].norms.compensate(curves, covariates.values_of(scans))
        compensated[~scans.rejections.usable] = np.nan
        return compensated if protocol.form == PROFILE else compensated[:, protocol.cell_points]

    def circles(self, scans: Scans, positions: np.ndarray, results: pa.Table) -> Circles:
        values, both = values_in(results, covariates.NAMES), np.full((len(results), 2, len(pictures.ANGLES)), np.nan)
        measured, forms = results[column_of("g")].to_numpy(), results["scored_form"].to_numpy()
        for form in (self.forms[name] for name in set(forms)):
            if form.protocol.form.source_in(scans.present) and not form.protocol.is_one_mean:
                readings = read_thickness(scans, form.protocol.without_gcipl(), lambda *_: None)
                rows = (forms == form.protocol.name) & np.isclose(
                    readings.means[positions, 0], measured, equal_nan=True
                )
                own = {name: each[rows] for name, each in values.items()}
                both[rows] = pictures.before_and_after(form.norms, readings.curves[positions[rows]], own)
        rows = np.flatnonzero(~np.isnan(both).any(axis=(1, 2)))
        return Circles(rows, pictures.ANGLES, both[rows, 0], both[rows, 1])


def _compensated_means(measures: Measures, protocol: Protocol) -> dict[str, np.ndarray]:
    """Average the compensated thickness as the measured one is. A curve through sectors has other means."""
    is_profile = protocol.form == PROFILE
    means = measures.means if is_profile else measures.cells @ shares_of(protocol.arcs, protocol.reported_arcs)
    return dict(zip(protocol.reported_arcs, means.T, strict=True))


def _rejecting_among(scans: Scans, rows: np.ndarray) -> Reject:
    return lambda failed, reason, detail: scans.rejections.add(failed & rows, reason, detail)


def _precedence(protocols: Sequence[Protocol], chosen: np.ndarray, by_size: np.ndarray) -> np.ndarray:
    """Order the scans of one eye and visit: the finest form first, then circles that may be outer rings, then GCIPL."""
    forms = list(FORMS.values())
    places = np.array([2 * len(forms) if each.form == GCIPL_ALONE else forms.index(each.form) for each in protocols])
    return np.asarray(places[chosen] + len(forms) * by_size, np.int32)


def _is_coarser(protocol: Protocol, finest: Protocol) -> bool:
    return (protocol.form, protocol.with_gcipl) != (finest.form, finest.with_gcipl)


def _flags(scores: np.ndarray, threshold: float | None) -> pa.Array:
    """Flag the scores above the threshold. Without one, every flag is null."""
    return pc.greater(pa.array(scores), pa.scalar(threshold, pa.float64()))


def _sector_at(angles: np.ndarray, protocol: Protocol) -> pa.Array:
    ends = [end for _, end in protocol.named_arcs.values()]
    places = np.searchsorted(ends, np.nan_to_num(angles), side="right") % len(ends)
    return pa.array([name.upper() for name in protocol.named_arcs]).take(pa.array(places, mask=np.isnan(angles)))
