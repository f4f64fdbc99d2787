"""Strata, performance and drift, from only the columns that they need."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition
from octdx.learning.covariates import Values, values_in
from octdx.report.drift import drift_warnings
from octdx.schema.scans import mask_of
from octdx.schema.stratifiers import ALL, Categories, Deciles
from octdx.schema.tables import DRIFT, UNGRADABLE
from octdx.scoring.analysis import Analysis
from octdx.scoring.deciding import measured_name
from octdx.scoring.referrals import STATUS
from octdx.stats.drift import Days, drift
from octdx.stats.labelled import Labelled, Variant
from octdx.stats.rates import Cell, Standard, rates, renumbered
from octdx.stats.reference import Reference
from octdx.stats.statistics import Row, Statistics
from octdx.stats.strata import LoadColumn, decile_edges, decile_of, divide

_ROWS_IN_CACHE = 1 << 15

FORGETFUL = (
    "The model does not know its training data, so `drift` is empty and `performance` may include training scans. "
    "Fit it again."
)


class CohortDeciles:
    """The columns of the results that depend on the whole cohort."""

    def __init__(self, load: LoadColumn, condition: Condition) -> None:
        stratifiers = [each for each in condition.stratifiers if isinstance(each, Deciles)]
        self._edges = {each: decile_edges(load(each.column).to_numpy()) for each in stratifiers}

    def add_to(self, results: pa.Table) -> pa.Table:
        for each, edges in self._edges.items():
            results = results.append_column(each.name, decile_of(results[each.column].to_numpy(), edges))
        return results


def summarise(
    load: LoadColumn, referrals: pa.Table, condition: Condition, analysis: Analysis, keep: Sequence[str] = ()
) -> Statistics:
    person = np.cumsum(load("new_person").to_numpy(), dtype=np.int32)
    variants = {
        name: Variant(load(score).to_numpy(), _flags(load(flag))) for name, (score, flag) in condition.variants.items()
    }
    sites = (each.rows for each in divide(Categories("site", "site"), load, len(person)))
    labelled = Labelled(load("label"), load("in_training"), person, variants, sites)
    standard = _standard(analysis.standard, load)
    ungradable = referrals.filter(pc.field(STATUS) == UNGRADABLE)

    def with_ungradable(name: str) -> pa.ChunkedArray:
        column = load(name)
        more = ungradable[name] if name in ungradable.column_names else pa.chunked_array([pa.nulls(len(ungradable))])
        return pa.chunked_array([*column.chunks, *more.cast(column.type).chunks], column.type)

    strata, figures = [], []
    for stratifier in analysis.stratifiers(condition, keep):
        for stratum in divide(stratifier, with_ungradable, len(person)):
            rows, recalls = np.split(stratum.rows, [stratum.rows.searchsorted(len(person))])
            name, lower, upper = stratum.label
            key = {"stratifier": stratifier.name, "stratum": name, "stratum_order": stratum.order}
            counts = _count(rows, person, variants, standard)
            strata.append({**key, "lower": lower, "upper": upper, **counts, "n_ungradable": len(recalls)})
            figures += [key | row for row in labelled.figures(rows)]
    groups = (each for by in dict.fromkeys([ALL, condition.roc_stratifier]) for each in divide(by, load, len(person)))
    curves = [curve for each in groups for curve in labelled.curves(condition.name_group(each.label), each.rows)]
    drifts = _drift(analysis.reference, load, person, keep)
    warnings = [*drift_warnings(drifts), *_warn_of_empty_cells(analysis.standard, standard)]
    return Statistics(strata, figures, drifts, curves, [*warnings, *([] if analysis.reference else [FORGETFUL])])


def _count(rows: np.ndarray, person: np.ndarray, variants: Mapping[str, Variant], standard: Standard | None) -> Row:
    people, model = renumbered(person.take(rows)), variants["model"]
    counts: Row = {"n": len(rows), "n_people": int(people[-1]) + 1 if len(rows) else 0}
    if len(rows):
        counts["mean_score"] = model.scores.take(rows).mean()
    if model.flags is not None:
        counts |= rates(people, model.flags.take(rows), standard and standard.take(rows))
    if "raw" in variants and (raw := variants["raw"].flags) is not None:
        counts["n_raw_flagged"] = int(np.count_nonzero(raw.take(rows)))
    return counts


def _flags(flagged: pa.ChunkedArray) -> np.ndarray | None:
    """None from a model without a threshold."""
    return None if flagged.null_count else mask_of(flagged.combine_chunks())


def _standard(cells: Sequence[Cell], load: LoadColumn) -> Standard | None:
    if not cells:
        return None
    return Standard.of(cells, load("age").to_numpy(), {sex: mask_of(pc.equal(load("sex"), sex)) for sex in "FM"})


def _warn_of_empty_cells(cells: Sequence[Cell], standard: Standard | None) -> Iterator[str]:
    if standard and len(empty := np.setdiff1d(np.arange(len(cells)), standard.cell)):
        ages = ", ".join(
            dict.fromkeys(f"{cells[at].low:g}{f' ({cells[at].sex})' * bool(cells[at].sex)}" for at in empty)
        )
        yield (
            f"Standardised rates are null, since no result lies in the standard population's groups from age {ages}. "
            "Cut the standard to the cohort's ages, or merge groups."
        )


def _drift(reference: Reference | None, load: LoadColumn, person: np.ndarray, keep: Sequence[str]) -> pa.Table:
    """Known cases are left out, since the reference is of controls."""
    rows = ~mask_of(pc.greater(load("label"), 0))
    if not reference or not rows.any():
        return DRIFT.without_run().from_records([])

    days = Days(load("site").filter(rows), load("exam_date").filter(rows), person[rows])
    columns = {name: measured_name(name, keep) for name in reference.columns}
    return drift(reference, days, _values_in_batches(load, columns, rows))


def _values_in_batches(load: LoadColumn, columns: Mapping[str, str], rows: np.ndarray) -> Iterator[Values]:
    """Each is let go after its turn, so that no more than a few are in memory."""
    batches = deque(pa.table({name: load(stored) for name, stored in columns.items()}).to_batches(_ROWS_IN_CACHE))
    while batches:
        wanted, rows = np.split(rows, [len(batch := batches.popleft())])
        yield values_in(pa.table(batch.filter(wanted)), columns)
