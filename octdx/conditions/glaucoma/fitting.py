"""Fits a glaucoma model on the controls among the training scans."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pyarrow as pa

from octdx.conditions.glaucoma import covariates
from octdx.conditions.glaucoma.compensation import fit_compensation
from octdx.conditions.glaucoma.geometry import CLOCK_HOURS, PROFILE
from octdx.conditions.glaucoma.kernel import Compensation, Limits, compensate_eyes, measure_eyes, span_means
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.readings import read_thickness
from octdx.conditions.glaucoma.scorer import CENTILES, GlaucomaScorer
from octdx.errors import ConfigurationError, OctdxError
from octdx.learning.validation import score_out_of_fold, threshold_for
from octdx.schema.scans import Scans

FEWEST_PEOPLE = 20  # the 5th centile of fewer is below their thinnest eye
LIMIT_CENTILE = 5


def fit_scorer(batches: Sequence[Scans], order: np.ndarray, specificity: float) -> GlaucomaScorer:
    table = pa.concat_tables([scans.table.select(["person_id", "eye", "label"]) for scans in batches])
    controls = order[table["label"].to_numpy()[order] == 0]
    people = table["person_id"].take(controls).combine_chunks().dictionary_encode().indices.to_numpy()
    _require_controls(len(np.unique(people)), labelled=table["label"].null_count < table.num_rows)

    protocol = Protocol.of(batches)
    curves = np.concatenate([read_thickness(scans, protocol).curves for scans in batches])[controls]
    if protocol.form == CLOCK_HOURS:
        _check_mirroring(curves, table["eye"].to_numpy()[controls] == "OS")
    by_batch = [covariates.values_of(scans) for scans in batches]
    values = {name: np.concatenate([each[name] for each in by_batch])[controls] for name in covariates.NAMES}
    ranges = covariates.ranges_of(values)
    inputs = covariates.standardise(values, ranges)

    def fit_on(rows: np.ndarray) -> tuple[Compensation, Limits, np.ndarray]:
        compensation = fit_compensation(curves[rows], inputs.take(rows), can_shift=protocol.form == PROFILE)
        compensated = compensate_eyes(curves[rows], *inputs.take(rows), compensation)
        limits = (np.percentile(each, LIMIT_CENTILE, axis=0).astype(np.float32) for each in (compensated, curves[rows]))
        return compensation, Limits(*limits), compensated

    def fit_and_score(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        found = measure_eyes(curves[test], *inputs.take(test), *fit_on(train)[:2], protocol.centile_spans)
        return np.column_stack([found.run, found.raw_run])

    runs, raw_runs = score_out_of_fold(people, fit_and_score).T
    threshold = threshold_for(runs, specificity)
    compensation, limits, compensated = fit_on(np.arange(len(curves)))
    centiles = np.percentile(span_means(compensated, protocol.centile_spans), CENTILES, axis=0).T
    offered = {name for scans in batches for name in scans.present}
    settings = {
        "protocol": asdict(protocol),
        "covariates": {name: held._asdict() for name, held in ranges.items()},
        "specificity": specificity,
        "threshold": threshold,
        "raw_threshold": threshold_for(raw_runs, specificity),
        "training": {
            "controls": len(controls),
            "people": int(people.max()) + 1,
            "covariates_left_out": [name for name in values if name in offered and name not in ranges],
            "out_of_fold_specificity": None if threshold is None else float((runs <= threshold).mean()),
        },
    }
    return GlaucomaScorer(settings, {**compensation._asdict(), **limits._asdict(), "centiles": centiles})


def _require_controls(people: int, labelled: bool) -> None:
    if not labelled:
        raise ConfigurationError(
            "A model is fitted on controls, and no scan has a `label`. Give controls the label 0, or if every "
            "eye is healthy, add to the layout: constants = { label = 0 }"
        )
    if people < FEWEST_PEOPLE:
        raise OctdxError(
            f"A model needs usable scans with label 0 from at least {FEWEST_PEOPLE} people, and there are {people}. "
            "Add controls: several hundred give stable limits."
        )


def _check_mirroring(curves: np.ndarray, is_left: np.ndarray) -> None:
    """Devices number a left eye's hours in two ways, and the wrong one swaps its temporal and nasal sides."""
    if min(is_left.sum(), (~is_left).sum()) < FEWEST_PEOPLE:
        return
    right, left = curves[~is_left].mean(axis=0), curves[is_left].mean(axis=0)
    swapped = left[(len(left) // 2 - np.arange(len(left))) % len(left)]
    if np.abs(right - left).mean() > 2 * np.abs(right - swapped).mean():
        raise ConfigurationError(
            "Left eyes look like mirror images of right eyes, so their clock hours were read the wrong way round. "
            'If hour 3 is nasal in both eyes, add to the layout: constants = { clock_convention = "right_eye" }. '
            "If it is there already, remove it."
        )
