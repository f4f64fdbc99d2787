"""Step 5: writes the run's folder, commits it, and makes `tables/` match whichever run is current."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from importlib.metadata import version
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from octdx.errors import OctdxError
from octdx.pipeline.assemble import Assembly
from octdx.pipeline.failures import failing_safely
from octdx.pipeline.job import Job
from octdx.pipeline.output import FORMAT_VERSION, CohortOutput
from octdx.pipeline.summarise import CohortDeciles, Statistics
from octdx.schema.tables import PERFORMANCE, REJECTS, RUNS, STATUS, STRATA, Table

ROW_GROUP = 1 << 16
DICTIONARY_BYTES = 1 << 14  # so that the writer soon gives up on a dictionary for values that hardly repeat


def write_rows(job: Job, assembly: Assembly) -> None:
    """The two large tables, a partition at a time. Nobody sees them until the run is committed."""
    condition = job.bundle.condition
    deciles = CohortDeciles(assembly.column, condition)
    _write(job, condition.results_table(job.reader.keep), map(deciles.add_to, assembly.results()))
    _write(job, REJECTS, assembly.rejects())


def commit(job: Job, statistics: Statistics, facts: Mapping[str, Any], started_after: str | None) -> bool:
    """Returns False when a run that started later has committed meanwhile, and so stays current."""
    if facts["rows_read"] != facts["rows_used"] + facts["rows_rejected"]:
        raise OctdxError(
            f"The rows read are not the rows used plus the rows rejected. Delete {job.output.work} and run again."
        )
    results = job.bundle.condition.results_table()
    _write(job, STRATA, [STRATA.from_records(statistics.strata)])
    _write(job, PERFORMANCE, [PERFORMANCE.from_records(statistics.performance)])

    output, current = job.output, job.output.current()
    # Comparing only with a run that is new since the start keeps one wrong clock from blocking every later run.
    if current and current["run_id"] != started_after and current["run_id"] > job.run_id:
        return False
    run = {"cohort": output.cohort, "run_id": job.run_id, "model_id": job.bundle.model_id, **facts}
    run["finished_at"] = datetime.now(UTC)
    earlier = output.run_table(current["run_id"], RUNS.name).read_table().to_pylist() if current else []
    output.run_table(job.run_id, RUNS.name).write_table(RUNS.from_records([*earlier, run]))
    manifest = {
        "format_version": FORMAT_VERSION,
        "octdx_version": version("octdx"),
        "condition": results.name,
        "keep": job.reader.keep,
        **run,
        "tables": [table.name for table in (results, REJECTS, STRATA, PERFORMANCE, RUNS)],
    }
    output.manifest(job.run_id).write(json.dumps(manifest, indent=2, default=lambda day: day.isoformat()).encode())
    output.pointer.write(json.dumps({"run_id": job.run_id}).encode())
    return True


def _write(job: Job, table: Table, parts: Iterable[pa.Table]) -> None:
    constants = {"cohort": job.output.cohort, "run_id": job.run_id, "model_id": job.bundle.model_id}
    with (
        job.output.run_table(job.run_id, table.name).replacing() as draft,
        pq.ParquetWriter(draft, table.schema, dictionary_pagesize_limit=DICTIONARY_BYTES) as writer,
    ):
        for rows in parts:
            for start in range(0, rows.num_rows, ROW_GROUP):
                writer.write_table(table.conform(rows.slice(start, ROW_GROUP), **constants))


def mirror_current(output: CohortOutput) -> dict[str, Any] | None:
    """Copy the current run's tables into `tables/`, `runs` last, until no other run commits meanwhile."""
    mirrored = None
    while (current := output.current()) and current != mirrored:
        for name in current["tables"]:
            output.table(name).copy_from(output.run_table(current["run_id"], name))
        mirrored = current
    return current


def end_attempt(output: CohortOutput, error: OctdxError | None) -> None:
    """Every attempt ends here, so the next one also finishes the work of one that was killed."""
    current: dict[str, Any] = {}
    try:
        with failing_safely():
            current = output.current() or {}
            current = mirror_current(output) or {}
    except OctdxError as later:
        error = error or later
        raise
    finally:  # an analyst must see a failure even when the current run is what is damaged
        _write_status(output, current, error)


def _write_status(output: CohortOutput, current: Mapping[str, Any], error: OctdxError | None) -> None:
    latest = current.get("latest_exam_date")
    status = {
        "cohort": output.cohort,
        "run_id": current.get("run_id"),
        "checked_at": datetime.now(UTC),
        "outcome": "failed" if error else "published",
        "latest_exam_date": latest and date.fromisoformat(latest),
        "detail": error and str(error),
        "source_file": error and error.file,
    }
    output.table(STATUS.name).write_table(STATUS.from_records([status]))
