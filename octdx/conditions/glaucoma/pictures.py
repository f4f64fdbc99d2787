"""Glaucoma's curves: one eye over its own normal bands, and a cohort's mean profiles."""

from collections.abc import Iterator, Mapping
from statistics import NormalDist
from typing import Any

import numpy as np
import pyarrow as pa

from octdx.conditions.glaucoma.columns import AXIAL_LENGTH_BANDS, MEANS
from octdx.conditions.glaucoma.defects import DEGREES, describe_loss, find_loss
from octdx.conditions.glaucoma.form_model import FormModel
from octdx.conditions.glaucoma.forms import PROFILE
from octdx.conditions.glaucoma.geometry import MACULA, column_of, curves_through
from octdx.conditions.glaucoma.norms import Norms
from octdx.conditions.scorer import Circles
from octdx.learning.covariates import Values
from octdx.schema.pages import Axis, Band, Chart, Explanation, Gauge, Grid, Line, Section
from octdx.schema.scans import Scans
from octdx.stats.disclosure import disclose
from octdx.stats.strata import MISSING, Label, LoadColumn, divide

TSNIT = Axis("around the disc", dict(zip((0, 90, 180, 270, 360), ("TMP", "SUP", "NAS", "INF", "TMP"), strict=True)))
THICKNESS = Axis("RNFL, µm")
FROM_EXPECTED = Axis("difference from the expected thickness, %")
SKETCH_POINTS = 72
ANGLES = np.arange(SKETCH_POINTS) * 360 / SKETCH_POINTS
SKETCHED_EYES = 150  # in each band of axial length
FEWEST_EYES = 20


def explain_eye(form: FormModel, curve: np.ndarray, values: Values, result: Mapping[str, Any]) -> Explanation:
    """Draw one eye over the range of healthy eyes with its covariates, which are in `values`."""
    norms, means = form.norms, _means_table(result)
    if form.protocol.is_one_mean:
        return Explanation("The means as measured, among healthy eyes of this age and biometry.", [means])
    angles, curve = np.linspace(0, 360, len(curve) + 1), np.append(curve, curve[0])
    mean, fifth = norms.mean_curve, norms.limits.compensated_limit
    spread = np.sqrt(np.log1p(np.square(form.spread.sd_curve / mean)))
    first, top = (mean * np.exp(NormalDist().inv_cdf(share) * spread - spread**2 / 2) for share in (0.01, 0.95))
    first, fifth, mean, top = _on_scan(norms, values, np.stack([np.minimum(first, fifth), fifth, mean, top]), angles)
    bands = [
        Band("normal: 5th to 95th centile", angles, fifth, top, "normal"),
        Band("borderline: 1st to 5th", angles, first, fifth, "borderline"),
        Band("below the 1st", angles, np.zeros_like(first), first, "abnormal"),
    ]
    where = "It is nowhere below the 5th centile."
    if not np.isnan(angle := result["defect_angle_deg"]):
        defect = _run_around(curve[:-1] < fifth[:-1], round(angle / angles[1]))
        bands.append(
            Band("longest thin stretch", angles, np.where(np.append(defect, defect[0]), curve, np.nan), fifth, "defect")
        )
        where = f"The longest stretch below the 5th centile is deepest at {angle:.0f}°, in {result['defect_sector']}."
    lines = [Line("healthy mean", angles, mean, "colour2"), Line("this eye", angles, curve, "measured")]
    drawn = "" if norms.protocol.form == PROFILE else " The curves are drawn through the sectors' means."
    why, pattern = _explain_flag(form, curve[:-1], values, result) if result["flagged"] else Explanation("")
    # A second place, which the score does not rest on, would only confuse.
    where = "The other chart has its difference from what the score expects of this eye." if pattern else where
    shown = f"The TSNIT chart has the scan over healthy eyes of this age and biometry.{drawn} {where}"
    return Explanation(f"{why}\n{shown}", [Chart("TSNIT", TSNIT, THICKNESS, lines, bands), *pattern, means])


def _explain_flag(form: FormModel, curve: np.ndarray, values: Values, result: Mapping[str, Any]) -> Explanation:
    """Say what the score has found in a flagged eye, which its sectors need not show."""
    norms = form.norms
    centiles = [result[column_of(arc, "centile")] for arc in (*MEANS, *MACULA)]
    sentences = ["Every sector is green, but the score does not judge the sectors one by one."] * bool(
        np.nanmin(centiles) >= 5
    )
    if not norms.pattern_model:
        sentences.append(f"The layer is below the 5th centile for {result['compensated_score']:.0f}° without a break.")
        return Explanation(" ".join(sentences))
    loss = find_loss(norms, curve, values, _probe(norms, values, len(curve))[2])
    sentences.append(describe_loss(loss, form.protocol))
    if loss.evidence <= (form.settings["threshold"] or 0) and "severe_loss" not in str(result["notes"]):
        sentences.append("That alone would not flag the eye. It also resembles the cases that the model was fitted on.")
    pattern = Band("the pattern that fits best", DEGREES, -100 * loss.pattern, 0 * DEGREES, "abnormal")
    measured = Line("this eye", DEGREES, -100 * loss.measured, "measured")
    return Explanation(" ".join(sentences), [Chart("Pattern of loss", TSNIT, FROM_EXPECTED, [measured], [pattern])])


def _means_table(result: Mapping[str, Any]) -> Grid:
    rows = [
        (arc.upper(), f"{result[column_of(arc)]:.0f}", _centile_cell(result[column_of(arc, "centile")]))
        for arc in (*MEANS, *MACULA)
        if not np.isnan(result[column_of(arc)])
    ]
    return Grid(("sector", "µm", "centile"), rows, "Sectors")


def _on_scan(norms: Norms, values: Values, compensated: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Undo one eye's compensation."""
    offset, gain, read_at = _probe(norms, values, len(angles) - 1)
    return np.stack([np.interp(angles, read_at, (each - offset) / gain, period=360) for each in compensated])


def _probe(norms: Norms, values: Values, points: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Give each compensated point's offset, gain and angle on the scan. That is linear, so four probes show it."""
    turn = np.linspace(0, 2 * np.pi, points, endpoint=False)
    probes = 100 * np.stack([0 * turn, 0 * turn + 1, np.cos(turn), np.sin(turn)]).astype(np.float32)
    offset, *moved = norms.compensate(probes, {name: each.repeat(4) for name, each in values.items()})
    gain, cos, sin = (np.array(moved) - offset) / 100
    return offset, gain, np.degrees(np.arctan2(sin, cos))


def _run_around(below: np.ndarray, point: int) -> np.ndarray:
    """Mark the stretch of the circle that holds `point`."""
    inside = np.roll(below, -point)
    inside[0] = True
    return np.roll(np.logical_and.accumulate(inside) | np.logical_and.accumulate(inside[::-1])[::-1], point)


def _centile_cell(centile: float) -> Gauge:
    tone = "abnormal" if centile < 1 else "borderline" if centile < 5 else "normal"
    return Gauge("under 1" if centile < 1 else f"{centile:.0f}", 0, 1, centile / 100, tone)


def sketches(norms: Norms, scans: Scans, curves: np.ndarray, values: Values, among: np.ndarray) -> dict[str, pa.Array]:
    """Pack a few eyes' coarse curves, before and after compensation: whole profiles are too wide to gather.

    Those with the lowest hashes are taken, so the lowest of the whole cohort are among them however it is split.
    """
    keys = scans.table["scan:hash"].to_numpy()
    eligible = among & scans.rejections.usable & ~scans.equals("label", 1) & (not norms.protocol.is_one_mean)
    bands = (each.rows[eligible[each.rows]] for each in divide(AXIAL_LENGTH_BANDS, scans.table.column, len(scans)))
    chosen = np.sort(np.concatenate([_lowest(keys, rows) for rows in bands] or [np.arange(0)]))
    both = before_and_after(norms, curves[chosen], {name: each[chosen] for name, each in values.items()}).astype(
        np.float16
    )
    places = np.full(len(scans), -1)
    places[chosen] = np.arange(len(chosen))
    packed = pa.Array.from_buffers(pa.binary(4 * SKETCH_POINTS), len(chosen), [None, pa.py_buffer(both)])
    return {"_sketch": packed.cast(pa.binary()).take(pa.array(places, mask=places < 0))}


def before_and_after(norms: Norms, curves: np.ndarray, values: Values) -> np.ndarray:
    """Give the curves at ANGLES, as (eyes, measured and compensated, angles)."""
    points = np.arange(SKETCH_POINTS) * curves.shape[1] // SKETCH_POINTS
    protocol, compensated = norms.protocol, norms.compensate(curves, values)
    if protocol.form != PROFILE:  # only the sectors' centres were measured, so draw it through those as well
        compensated = curves_through(compensated[:, protocol.cell_points], protocol.arcs)
    return np.stack([each.take(points, axis=1) for each in (curves, compensated)], axis=1)


def sample_circles(load: LoadColumn) -> Circles | None:
    """Unpack the sketches of the same random eyes in each band of axial length, however the cohort is split."""
    if not (samples := list(_sketches_by_band(load))):
        return None
    rows, both = (np.concatenate([each[at] for each in samples]) for at in (1, 2))
    return Circles(rows, ANGLES, both[:, 0], both[:, 1])


def _sketches_by_band(load: LoadColumn) -> Iterator[tuple[Label, np.ndarray, np.ndarray]]:
    """Yield each band, its chosen rows, and their curves as (eyes, before and after, points)."""
    eyes = pa.table({name: load(name) for name in ("_sketch", "scan:hash", "axial_length_mm")})
    is_sketched = eyes["_sketch"].is_valid()
    eyes, sketched = eyes.filter(is_sketched), np.flatnonzero(is_sketched.to_numpy())
    for band in divide(AXIAL_LENGTH_BANDS, eyes.column, eyes.num_rows):
        rows = _lowest(eyes["scan:hash"].to_numpy(), band.rows)
        packed = np.frombuffer(b"".join(eyes["_sketch"].take(rows).to_pylist()), np.float16)
        yield band.label, sketched[rows], packed.reshape(len(rows), 2, -1).astype(float)


def mean_profiles(load: LoadColumn) -> Iterator[Section]:
    means = {
        f"{name_length(band)} ({disclose(len(rows))})": both.mean(axis=0)
        for band, rows, both in _sketches_by_band(load)
        if len(rows) >= FEWEST_EYES
    }
    if means:
        angles, top = np.linspace(0, 360, SKETCH_POINTS + 1), int(np.max(list(means.values())) // 50 + 1) * 50
        axis = THICKNESS._replace(ticks={tick: str(tick) for tick in range(0, top + 1, 50)})  # the same for both
        charts = [
            Chart(
                title,
                TSNIT,
                axis,
                [Line(name, angles, np.append(both[at], both[at][0])) for name, both in means.items()],
            )
            for at, title in enumerate(("As measured", "Compensated"))
        ]
        text = f"By axial length, of up to {SKETCHED_EYES} eyes in each band, chosen at random without known cases."
        yield Section("Mean profiles", text, charts)


def name_length(band: Label) -> str:
    if band.lower is None:
        return f"under {band.upper:g} mm" if band.upper else band.name.replace(MISSING, "length unknown")
    return f"{band.lower:g} to {band.upper:g} mm" if band.upper else f"{band.lower:g} mm or more"


def _lowest(keys: np.ndarray, rows: np.ndarray) -> np.ndarray:
    if len(rows) > SKETCHED_EYES:
        rows = rows[keys[rows] <= np.partition(keys[rows], SKETCHED_EYES)[SKETCHED_EYES]]
    return rows[np.argsort(keys[rows])[:SKETCHED_EYES]]
