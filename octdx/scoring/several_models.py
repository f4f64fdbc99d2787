"""Lets each of a cohort's models decide on its own scans, and joins their results."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions.scorer import Decision
from octdx.models import Bundle
from octdx.schema.rows import to_frame
from octdx.schema.tables import MODEL_ID
from octdx.schema.visit_order import TIMES, visit_order
from octdx.scoring.out_of_fold import add_out_of_fold
from octdx.scoring.training import in_training


def decide_by_model(bundles: Sequence[Bundle], used: pa.Table) -> Decision:
    """Make results of scans that are sorted by person, visit and eye, and keep that order."""
    used = used.append_column("in_training", in_training([bundle.scorer for bundle in bundles], used))
    if len(bundles) == 1:
        return _decide(bundles[0], used)
    shares = [(bundle, used.filter(pc.field(MODEL_ID.name) == bundle.model_id)) for bundle in bundles]
    decisions = [_decide(bundle, own) for bundle, own in shares]
    results = pa.concat_tables((each.results for each in decisions), promote_options="permissive")
    unused = [each.unused for each in decisions if each.unused is not None]
    keys = to_frame(results, ["person_id", *TIMES, "eye"]).with_row_index()
    order = keys.sort("person_id", visit_order(), "eye")["index"].to_numpy()
    return Decision(results.take(order), pa.concat_tables(unused) if unused else None)


def _decide(bundle: Bundle, used: pa.Table) -> Decision:
    results, unused = bundle.scorer.decide(used)
    return Decision(add_out_of_fold(bundle.scorer, bundle.condition, results), unused)
