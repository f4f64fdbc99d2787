"""The `status` table, which says how a cohort's last attempt went."""

from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

from octdx.errors import OctdxError
from octdx.pipeline.output import CohortOutput, Manifest
from octdx.schema.tables import STATUS


def write_status(output: CohortOutput, outcome: str, detail: str, file: str | None = None) -> None:
    _write(output, {"outcome": outcome, "checked_at": datetime.now(UTC), "detail": detail or None, "source_file": file})


def point_status_at_current(output: CohortOutput) -> None:
    """For a cohort that changed without its input being looked at: the last attempt's outcome still stands."""
    try:
        (status,) = output.table(STATUS.name).read_table().to_pylist()
    except FileNotFoundError:
        return
    if (current := output.current()) and current["run_id"] != status["run_id"]:
        _write(output, status)


def _write(output: CohortOutput, attempt: dict[str, Any]) -> None:
    current: Manifest = {}
    with suppress(OctdxError):  # an analyst must see a failure even when the current run is what is damaged
        current = output.current() or {}
    latest = current.get("latest_exam_date")
    run = {"run_id": current.get("run_id"), "latest_exam_date": latest and date.fromisoformat(latest)}
    output.table(STATUS.name).write_table(STATUS.from_records([attempt | run], cohort=output.cohort))
