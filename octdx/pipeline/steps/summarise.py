"""Step 4, on two workers: one computes the strata, while the other measures drift and writes the large tables."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from octdx.memory import release_memory
from octdx.pipeline import withdrawn_list
from octdx.pipeline.context import Run, StepRunner
from octdx.pipeline.feed import ChangeCounts, EarlierFeed, continue_feed
from octdx.pipeline.file_states import complete_files
from octdx.pipeline.findings import Finding, FindingKind
from octdx.pipeline.manifest import Sites
from octdx.pipeline.partitions import StoredPartitions
from octdx.pipeline.sites import with_doubts
from octdx.pipeline.steps.assemble import Assembly
from octdx.progression.fitting import TOO_FEW
from octdx.progression.pages import report_sections
from octdx.report.drift import drift_warnings
from octdx.schema.fields import KEPT, Table
from octdx.schema.pages import Section
from octdx.schema.tables import (
    DRIFT,
    FILES,
    LOST_SCANS,
    NO_AGEING_MODEL,
    PERFORMANCE,
    PROGRESSION,
    REFERRAL_CHANGES,
    REJECTS,
    STRATA,
    referrals_table,
)
from octdx.scoring.cohort_statistics import compute_statistics, drift_by_source, load_column, results_with_deciles
from octdx.scoring.referrals import rank_referrals
from octdx.stats.statistics import Statistics
from octdx.storage import concurrently

ROW_GROUP = 1 << 16
# The limit makes the writer soon give up on a dictionary for values that hardly repeat.
_WRITING = {"dictionary_pagesize_limit": 1 << 14, "write_batch_size": 4096}

TableRows = dict[Table, Iterable[pa.Table]]


@dataclass(frozen=True, repr=False)
class Summary:
    """A run whose tables, all but `runs`, are in its folder. Nobody sees them until it is published."""

    assembly: Assembly
    tables: list[str]
    statistics: Statistics
    drift: pa.Table
    sections: list[Section]  # the condition's own part of the report
    findings: list[Finding]
    changes: ChangeCounts  # to the referrals


class _Written(NamedTuple):
    """What a worker tells of the tables that have rows for people."""

    tables: list[str]
    drift: pa.Table
    sections: list[Section]
    changes: ChangeCounts


def summarise(assembly: Assembly, steps: StepRunner, earlier: EarlierFeed | None) -> Summary:
    rows_withdrawn = withdrawn_list.rows_withdrawn(assembly.totals)
    tasks: list[Callable[[Run], Any]] = [
        partial(_write_rows, assembly.partitions, assembly.sites, rows_withdrawn, assembly.files, earlier),
        partial(_write_strata, assembly.partitions),
    ]
    rows, (of_strata, statistics) = steps.map("summarise", _do, assembly.run, tasks)
    findings = [
        *assembly.findings,
        *(Finding(FindingKind.DRIFT, warning) for warning in drift_warnings(rows.drift)),
        *(Finding(FindingKind.STRATA, warning) for warning in statistics.warnings),
        *(Finding(FindingKind.RESULTS, warning) for warning in _warn_of_results(assembly, statistics)),
    ]
    return Summary(assembly, [*rows.tables, *of_strata], statistics, rows.drift, rows.sections, findings, rows.changes)


def _do(run: Run, task: Callable[[Run], Any]) -> Any:
    release_memory()  # what the worker's earlier tasks left, which these have no use for
    return task(run)


def _write_rows(
    stored: StoredPartitions,
    sites: Sites | None,
    rows_withdrawn: int,
    files: pa.Table | None,
    earlier: EarlierFeed | None,
    run: Run,
) -> _Written:
    """Write `drift`, and the tables that have rows for people. Draw the condition's own part of the report."""
    withdrawn = REJECTS.from_records([{"reason": withdrawn_list.REASON, "detail": withdrawn_list.DETAIL}])
    results = run.condition.results_table(run.keep)
    with stored.download_locally() as partitions, ThreadPoolExecutor(1) as meanwhile:
        # The results take the longest to write, and wait for nothing.
        writing = meanwhile.submit(_write_table, run, results, results_with_deciles(partitions, run.condition))
        sections = list(run.condition.report(partial(load_column, partitions)))
        sections += report_sections(each.progression for each in partitions)
        drift = drift_by_source(partitions, run.analysis.references)
        listings = pa.concat_tables(each.listings for each in partitions)
        feed = continue_feed(run, earlier, _ranked_referrals(partitions, sites), listings)
        tables: TableRows = {
            REJECTS: chain((each.rejects for each in partitions), [withdrawn.take(pa.repeat(0, rows_withdrawn))]),
            referrals_table(run.keep): [feed.referrals],
            REFERRAL_CHANGES: [feed.changes],
            LOST_SCANS: (each.lost_scans for each in partitions),
            PROGRESSION: (each.progression for each in partitions),
            DRIFT: [drift],
        }
        if files is not None:
            tables[FILES] = [complete_files(files, partitions, run.withdrawn)]
        others = _write_tables(run, tables)
        writing.result()
    return _Written([results.name, *others], drift, sections, feed.counts)


def _ranked_referrals(partitions: StoredPartitions, sites: Sites | None) -> pa.Table:
    referrals = pa.concat_tables((each.referrals for each in partitions), promote_options="default")
    return rank_referrals(with_doubts(referrals, sites))


def _write_strata(stored: StoredPartitions, run: Run) -> tuple[list[str], Statistics]:
    """Compute and write the tables that have rows for strata."""
    with stored.download_locally() as partitions:
        statistics = compute_statistics(partitions, run.condition, run.analysis, run.keep)
    tables: TableRows = {
        STRATA: [STRATA.from_records(statistics.strata)],
        PERFORMANCE: [PERFORMANCE.from_records(statistics.performance)],
    }
    return _write_tables(run, tables), statistics


def _write_tables(run: Run, tables: TableRows) -> list[str]:
    concurrently(lambda table: _write_table(run, table, tables[table]), tables)
    return [table.name for table in tables]


def _write_table(run: Run, table: Table, parts: Iterable[pa.Table]) -> None:
    constants = {"cohort": run.output.cohort, "run_id": run.run_id}
    if table == REFERRAL_CHANGES:  # whose rows name the runs that made them
        del constants["run_id"]
    # Rows are in no order that would let a query skip row groups by any other column. The run's id in the footer is
    # also what tells one run's file from another's in `tables/`.
    with_statistics = [name for name in ("cohort", "run_id", "person_id", "rank") if name in table.names]
    with (
        run.output.run_table(run.run_id, table.name).replacing() as draft,
        pq.ParquetWriter(draft, table.schema, write_statistics=with_statistics, **_WRITING) as writer,
    ):
        for rows in parts:
            for start in range(0, rows.num_rows, ROW_GROUP):
                writer.write_table(table.conform(rows.slice(start, ROW_GROUP), **constants))


def _warn_of_results(assembly: Assembly, statistics: Statistics) -> Iterator[str]:
    run, totals, everyone = assembly.run, assembly.totals, statistics.strata[0]
    for name in run.keep:
        if totals.blanks[KEPT + name] == totals.results:
            yield f"No result has a value for {name}, which is in `keep`."
    if totals.blanks["flagged"]:
        yield "The model had too few controls to set a threshold, so `flagged` is null."
    if totals.blanks[NO_AGEING_MODEL]:
        yield TOO_FEW
    if run.condition.min_quality is not None and totals.blanks["quality"]:
        yield "Some or all scans have no `quality`, so poor ones among them were not left out."
    # In simulated data, cases may be common by design.
    if everyone["n"] >= 50 and everyone.get("flagged_rate", 0) > 0.25 and not totals.simulated:
        yield (
            "Over a quarter of the results are flagged, far more than in a general population. Unless these are "
            "patients, check the input's units, column names and orientation, and its device."
        )
