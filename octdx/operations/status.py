"""Says how each cohort stands: its last outcome, its findings, its held files and each site's latest scan."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from octdx.errors import OctdxError
from octdx.operations.opening import open_output
from octdx.pipeline.attempts import read_attempts
from octdx.pipeline.failures import failing_safely
from octdx.pipeline.file_states import read_held
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.outcome import ATTENTION_EXIT_STATUS, RunState
from octdx.pipeline.output import CohortOutput
from octdx.schema.fields import SOURCE
from octdx.schema.rows import to_frame
from octdx.schema.tables import STATUS

NEVER_RUN = "never_run"
_OF_SITES = (SOURCE.name, "site", "exam_date")


@dataclass(frozen=True, repr=False)
class CohortStatus:
    """One cohort, with the keys of `octdx status --json`."""

    cohort: str
    outcome: str = NEVER_RUN
    checked_at: datetime | None = None
    run_id: str | None = None
    published_at: datetime | None = None
    error: str | None = None
    failed_file: str | None = None
    findings: list[dict[str, Any]] = field(default_factory=list)  # kind, message, needs_attention
    held_files: list[dict[str, Any]] = field(default_factory=list)  # source_file, detail
    sites: list[dict[str, Any]] = field(default_factory=list)  # source, site, latest_exam_date


def read_statuses(where: str) -> list[CohortStatus]:
    """Read the status of each cohort of a programme, or of an output folder. It changes nothing."""
    with failing_safely():
        opened = open_output(where)
        return [_status_of(CohortOutput(opened.root, name)) for name in opened.cohorts]


def exit_status_of(statuses: Sequence[CohortStatus]) -> int:
    """Give 1 if a cohort's last run failed, or else 3 if one needs attention or has never run."""
    outcomes = {each.outcome for each in statuses}
    if RunState.FAILED in outcomes or any(each.error for each in statuses):
        return 1
    return ATTENTION_EXIT_STATUS if outcomes & {RunState.ATTENTION, NEVER_RUN} else 0


def to_json(statuses: Sequence[CohortStatus]) -> str:
    return json.dumps({"cohorts": list(map(vars, statuses))}, indent=2, default=lambda time: time.isoformat())


def _status_of(output: CohortOutput) -> CohortStatus:
    status = last_attempt(output)
    try:
        if not (current := output.current()):
            return status
        output.check_whole(current)
    except OctdxError as error:  # one damaged cohort must not hide the others
        return replace(status, error=status.error or str(error))
    return replace(
        status,
        outcome=status.outcome if status.checked_at else RunState.PUBLISHED,  # killed before it wrote `status`
        run_id=current.run_id,
        published_at=current.finished_at,
        held_files=[{"source_file": url, "detail": detail} for url, detail in read_held(output, current)],
        sites=_latest_scans(output, current),
    )


def last_attempt(output: CohortOutput) -> CohortStatus:
    """Say how a cohort's last run ended, without opening its current one."""
    try:
        (row,) = output.table(STATUS.name).read_table().to_pylist()
    except FileNotFoundError:
        return CohortStatus(output.cohort)
    has_failed = row["outcome"] == RunState.FAILED
    same = pl.DataFrame(read_attempts(output)).filter(pl.col("checked_at") == row["checked_at"])
    if len(same):
        error, findings = same["error"][-1], json.loads(same["findings"][-1])
    else:  # `status` has both as one text
        error = row["detail"] if has_failed else None
        whole = {"kind": None, "message": row["detail"], "needs_attention": row["outcome"] == RunState.ATTENTION}
        findings = [whole] if row["detail"] and not has_failed else []
    failed_file = row["source_file"] if has_failed else None
    return CohortStatus(
        output.cohort, row["outcome"], row["checked_at"], error=error, failed_file=failed_file, findings=findings
    )


def _latest_scans(output: CohortOutput, run: Manifest) -> list[dict[str, Any]]:
    """Find the date of each site's latest usable scan."""
    with output.run_table(run.run_id, run.condition).open(read_ahead=False) as stream:
        results = pq.ParquetFile(stream, pre_buffer=True)
        wanted = ["site", "exam_date", *[SOURCE.name] * (SOURCE.name not in run.keep)]
        scans = to_frame(results.read([name for name in wanted if name in results.schema_arrow.names]), _OF_SITES)
    sites = scans.group_by(pl.col(SOURCE.name).cast(pl.String), "site").agg(latest_exam_date=pl.max("exam_date"))
    return sites.sort(SOURCE.name, "site", nulls_last=True).to_dicts()
