"""What a model remembers of its training data: a summary of the controls, and which scans they were."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition, Fit, Scorer
from octdx.inputs.hashing import hash_scans
from octdx.learning.covariates import values_in
from octdx.schema.scans import as_array, mask_of
from octdx.schema.visit_order import visit_order_of
from octdx.stats.reference import Reference

KEYS = "training_keys"
_STEPS = 64  # to a unit: rounding errors lie between them, and decimal values never on one
_TELLING_MEASUREMENTS = 3


def remember_training(
    condition: Condition, fit: Fit, scans: pa.Table, results: pa.Table, set_aside: pa.Table
) -> Scorer:
    """Add to a new model the keys of its measured training `scans`, and a summary of its controls' `results`."""
    scorer = fit.scorer

    def learnt_from(rows: pa.Table) -> pa.Table:
        rows = rows if fit.used_unlabelled else rows.filter(rows["label"].is_valid())
        return rows.filter(scorer.learnt_from(rows))

    controls = learnt_from(results).filter(pc.coalesce(pc.field("label"), 0) == 0)
    controls = controls.filter(~pc.field("person_id").isin(pc.unique(set_aside["person_id"])))
    reference = Reference.of(
        values_in(controls, scorer.measurements),
        values_in(controls, dict.fromkeys(["age", "sex", *scorer.covariates])),
        len(pc.unique(controls["person_id"])),
        scorer.false_alarms,
    )
    keys = _keys(scorer, learnt_from(scans))
    arrays = scorer.arrays | {KEYS: np.union1d(scorer.arrays.get(KEYS, keys), keys)}
    return condition.restore(scorer.settings | {"reference": asdict(reference)}, arrays)


def in_training(scorer: Scorer, scans: pa.Table, per_eye: bool) -> pa.Array:
    """Mark the sorted scans that the model was fitted on. Where a result is a visit's, one marks all of it."""
    if KEYS not in scorer.arrays:  # while it is being fitted
        return pa.nulls(scans.num_rows, pa.bool_())
    known = mask_of(pc.is_in(pa.array(_keys(scorer, scans)), pa.array(scorer.arrays[KEYS])))
    if known.any() and not per_eye:
        same_person = mask_of(pc.equal(scans["person_id"][1:], scans["person_id"][:-1]))
        visit = np.cumsum(np.append(False, ~same_person | (np.diff(visit_order_of(scans)) != 0)))
        known = np.bincount(visit, known)[visit] > 0
    return pa.array(known)


def _keys(scorer: Scorer, scans: pa.Table) -> np.ndarray:
    """Hash each scan's id and measurements: studies share ids, and labels, dates and covariates get corrected.

    Nobody can be found in the keys without already having their scan.
    """
    measured = values_in(
        scans, [name for name in scorer.measurements if name in scans.column_names][:_TELLING_MEASUREMENTS]
    )
    columns = {name: pa.array(np.round(values * _STEPS), from_pandas=True) for name, values in measured.items()}
    return hash_scans(columns | {"person_id": as_array(scans["person_id"])}, None, scans.num_rows)
