"""What a model remembers of its training data: a summary of the controls, and which scans they were."""

from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition, Scorer
from octdx.inputs.hashing import hash_scans
from octdx.learning.covariates import values_in
from octdx.stats.reference import Reference

KEYS = "training_keys"
_STEPS = 64  # to a unit: rounding errors lie between them, and decimal values never on one
_TELLING_MEASUREMENTS = 3


def remembering(condition: Condition, scorer: Scorer, results: pa.Table, used_unlabelled: bool) -> Scorer:
    """`results` are the scorer's own, for the scans that it was just fitted on or adapted to."""
    labels = results["label"].fill_null(0) if used_unlabelled else results["label"]
    controls = results.filter(pc.equal(labels, 0))
    reference = Reference.of(
        values_in(controls, scorer.measurements),
        values_in(controls, dict.fromkeys(["age", "sex", *scorer.covariates])),
        len(pc.unique(controls["person_id"])),
        scorer.false_alarms,
    )
    keys = _keys(scorer, results.filter(labels.is_valid()))
    arrays = scorer.arrays | {KEYS: np.union1d(scorer.arrays.get(KEYS, keys), keys)}
    return condition.restore(scorer.settings | {"reference": asdict(reference)}, arrays)


def in_training(scorer: Scorer, results: pa.Table) -> pa.Array:
    """All null from a model that does not remember."""
    if KEYS not in scorer.arrays:
        return pa.nulls(results.num_rows, pa.bool_())
    return pc.is_in(pa.array(_keys(scorer, results)), pa.array(scorer.arrays[KEYS]))


def _keys(scorer: Scorer, results: pa.Table) -> np.ndarray:
    """From the id and the measurements: studies share ids, and labels, dates and covariates get corrected.

    Nobody can be found in the keys without already having their scan.
    """
    measured = values_in(results, scorer.measurements[:_TELLING_MEASUREMENTS])
    columns = {name: pa.array(np.round(values * _STEPS), from_pandas=True) for name, values in measured.items()}
    return hash_scans(columns | {"person_id": results["person_id"].combine_chunks()}, None, results.num_rows)
