"""Summarises and publishes: the one way from assembled rows to a committed run, for a night and for a withdrawal."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from octdx.errors import OctdxError
from octdx.pipeline.job import Run
from octdx.pipeline.observer import Observer
from octdx.pipeline.output import FORMAT_VERSION, Manifest
from octdx.pipeline.steps.assemble import Assembly
from octdx.pipeline.summary import RunSummary, describe, facts_of
from octdx.pipeline.workers import Workers
from octdx.report.run import run_report
from octdx.schema.fields import Table
from octdx.schema.pages import Section
from octdx.schema.tables import DRIFT, PERFORMANCE, REJECTS, RUNS, SCAN_COUNTS, STRATA, UNGRADED, referrals_table
from octdx.scoring.referrals import ranked
from octdx.scoring.summarise import CohortDeciles, summarise
from octdx.stats.statistics import Statistics
from octdx.storage.swap import swap

ROW_GROUP = 1 << 16
# The limit makes the writer soon give up on a dictionary for values that hardly repeat.
_WRITING = {"dictionary_pagesize_limit": 1 << 14, "write_batch_size": 4096}


@dataclass(frozen=True, repr=False)
class Origin:
    """Where a run's rows came from."""

    facts: dict[str, Any]  # for the manifest: rows_read, pieces_scored, pieces_reused, and what later nights compare
    pieces: list[str]
    may_replace: Callable[[str], bool]  # given the id of the run that is current at the commit
    digests: dict[str, str] = field(default_factory=dict)  # by which a later night knows that nothing is new
    warnings: list[str] = field(default_factory=list)


def release(run: Run, assembly: Assembly, origin: Origin, workers: Workers, observer: Observer) -> RunSummary:
    # Each of these is serial, so two workers take one each.
    both: list[Callable[[Run], Any]] = [partial(work, assembly=assembly) for work in (_write_rows, _summarise)]
    _, (statistics, sections) = observer.step(
        "summarise", partial(workers.if_started().map, _call, run, both, observer)
    )
    return observer.step("publish", partial(_publish, run, assembly, origin, statistics, sections))


def _call(run: Run, work: Callable[[Run], Any]) -> Any:
    return work(run)


def _summarise(run: Run, assembly: Assembly) -> tuple[Statistics, list[Section]]:
    with assembly.at_hand() as near:
        statistics = summarise(near.column, near.referrals(), run.condition, run.analysis, run.keep)
        return statistics, list(run.condition.report(near.column))


def _write_rows(run: Run, assembly: Assembly) -> None:
    """The large tables, a partition at a time. Nobody sees them until the run is committed."""
    deciles = CohortDeciles(assembly.column, run.condition)
    _write(run, run.condition.results_table(run.keep), map(deciles.add_to, assembly.results()))
    _write(run, REJECTS, assembly.rejects())
    _write(run, referrals_table(run.keep), [ranked(assembly.referrals())])
    run.output.run_table(run.run_id, UNGRADED).write_table(assembly.ungraded())
    if assembly.has("n_scans"):
        _write(run, SCAN_COUNTS, assembly.results(*SCAN_COUNTS.schema.names))


def _write(run: Run, table: Table, parts: Iterable[pa.Table]) -> None:
    constants = {"cohort": run.output.cohort, "run_id": run.run_id, "model_id": run.model_id}
    # Rows are in no order that would let a query skip row groups by any other column.
    pruned_by = [name for name in ("cohort", "person_id", "rank") if name in table.schema.names]
    with (
        run.output.run_table(run.run_id, table.name).replacing() as draft,
        pq.ParquetWriter(draft, table.schema, write_statistics=pruned_by, **_WRITING) as writer,
    ):
        for rows in parts:
            for start in range(0, rows.num_rows, ROW_GROUP):
                writer.write_table(table.conform(rows.slice(start, ROW_GROUP), **constants))


def _publish(
    run: Run, assembly: Assembly, origin: Origin, statistics: Statistics, sections: list[Section]
) -> RunSummary:
    facts = origin.facts | facts_of(assembly)
    if facts["rows_read"] != facts["rows_used"] + facts["rows_rejected"]:
        raise OctdxError(
            f"The rows read are not the rows used plus the rows rejected. Delete {run.output.work} and run again."
        )
    _write(run, STRATA, [STRATA.from_records(statistics.strata)])
    _write(run, PERFORMANCE, [PERFORMANCE.from_records(statistics.performance)])
    _write(run, DRIFT, [statistics.drift])
    row = {"cohort": run.output.cohort, "run_id": run.run_id, "model_id": run.model_id, **facts}
    manifest = {
        "format_version": FORMAT_VERSION,
        "octdx_version": version("octdx"),
        "condition": run.condition.name,
        "keep": run.keep,
        **row,
        "tables": [
            run.condition.name,
            *(table.name for table in (REJECTS, referrals_table(), STRATA, PERFORMANCE, DRIFT, RUNS)),
        ],
        "analysis": run.analysis.to_json(),
        "id_layout": run.withdrawn.id_layout,
        "rows_withdrawn": assembly.rows_withdrawn,
        "digests": {"withdrawn": run.withdrawn.digest(), **origin.digests},
        "summary": describe(run, assembly, statistics) | {"input_warnings": origin.warnings},
        "pieces": origin.pieces,
    }
    run.output.report(run.run_id).write(run_report(manifest, statistics, sections).encode())
    summary = RunSummary.of(run.output, run.condition, manifest, statistics.strata, statistics.performance)
    if _commit(run, row, manifest, origin.may_replace):
        return summary
    return summary.warned("A run that started later finished first. Its tables stay current.")


def _commit(run: Run, row: Mapping[str, Any], manifest: Manifest, may_replace: Callable[[str], bool]) -> bool:
    """Goes round again when another run commits meanwhile, so that the history loses neither."""
    output = run.output
    while True:
        pointer = output.pointer.read_if_there()
        current = output.named_by(pointer)
        if current and not may_replace(current["run_id"]):
            return False
        earlier = output.run_table(current["run_id"], RUNS.name).read_table().to_pylist() if current else []
        finished = {"finished_at": datetime.now(UTC)}
        output.run_table(run.run_id, RUNS.name).write_table(RUNS.from_records([*earlier, {**row, **finished}]))
        sizes = output.sizes(run.run_id)
        if not all(output.run_table(run.run_id, name).name in sizes for name in manifest["tables"]):
            raise OctdxError("This run's tables were removed before it could publish them. Run again.")
        text = json.dumps(manifest | finished | {"sizes": sizes}, indent=2, default=lambda day: day.isoformat())
        output.manifest(run.run_id).write(text.encode())
        if swap(output.pointer, pointer, json.dumps({"run_id": run.run_id}).encode()):
            return True
