"""What a model remembers of its training data: its controls, which scans they were, and their scores."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition, Fit, Scorer
from octdx.learning.covariates import values_in
from octdx.learning.sample import Sample, is_even, lots_of
from octdx.schema.rows import to_frame
from octdx.schema.scans import mask_of
from octdx.scoring.out_of_fold import OUT_OF_FOLD, store_out_of_fold
from octdx.scoring.training_keys import keys_of
from octdx.stats.rarity import tail_of
from octdx.stats.reference import Reference

KEYS = "training_keys"


def remember_training(
    condition: Condition, fit: Fit, scans: pa.Table, results: pa.Table, set_aside: pa.Table, sample: Sample | None
) -> Scorer:
    """Add to a new model the keys of its measured training `scans`, and a summary of its controls' `results`."""
    scorer = fit.scorer

    def learnt_from(rows: pa.Table) -> pa.Table:
        rows = rows if fit.used_unlabelled else rows.filter(rows["label"].is_valid())
        return rows.filter(scorer.learnt_from(rows))

    controls = learnt_from(results).filter(pc.coalesce(pc.field("label"), 0) == 0)
    controls = controls.filter(~pc.field("person_id").isin(pc.unique(set_aside["person_id"])))
    controls = controls.filter(is_even(lots_of(controls, sample)))
    reference = Reference.of(
        values_in(controls, scorer.measurements),
        values_in(controls, dict.fromkeys(["age", "sex", *scorer.covariates])),
        len(pc.unique(controls["person_id"])),
        scorer.false_alarms,
    )
    keys = keys_of(scorer, scans := learnt_from(scans))
    arrays = scorer.arrays | {KEYS: np.union1d(scorer.arrays.get(KEYS, keys), keys)}
    arrays |= store_out_of_fold(scorer, results, pc.unique(scans["person_id"]))
    held_out = to_frame(controls, [f"{OUT_OF_FOLD}score"]).to_series().drop_nulls().to_numpy()
    return condition.restore(scorer.settings | {"reference": asdict(reference), "tail": tail_of(held_out)}, arrays)


def in_training(scorers: Sequence[Scorer], scans: pa.Table, rejects: pa.Table) -> pa.ChunkedArray:
    """Mark all the scans of each person who has one that a model was fitted on. An id alone never shows that.

    That one may be among the `rejects`, as when a better or corrected scan has taken its place.
    """
    if any(KEYS not in scorer.arrays for scorer in scorers):  # while it is being fitted
        return pa.chunked_array([pa.nulls(len(scans), pa.bool_())])
    people = []
    for rows in filter(len, (scans, rejects)):
        known = [mask_of(pc.is_in(pa.array(keys_of(each, rows)), pa.array(each.arrays[KEYS]))) for each in scorers]
        people += rows["person_id"].filter(np.any(known, axis=0)).chunks
    return pc.is_in(scans["person_id"], pc.unique(pa.chunked_array(people, scans["person_id"].type)))
