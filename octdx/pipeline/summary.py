"""What a finished run tells its caller."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from octdx.pipeline.assemble import Assembly
from octdx.pipeline.job import Job
from octdx.pipeline.score import Receipt
from octdx.pipeline.summarise import Statistics
from octdx.storage import Location


class RejectCount(NamedTuple):
    reason: str
    detail: str  # the commonest for this reason
    rows: int


@dataclass(frozen=True, repr=False)
class RunSummary:
    cohort: str
    run_id: str
    tables: Location
    facts: dict[str, Any]  # as in the `runs` table
    rejects: list[RejectCount]
    notes: Counter[str]
    strata: list[dict[str, Any]]
    performance: list[dict[str, Any]]
    headlines: Mapping[tuple[str, str], str]
    warnings: list[str]
    unchanged: bool = False  # nothing was new, and all of the above is the current run's

    @classmethod
    def of(
        cls, job: Job, assembly: Assembly, facts: dict[str, Any], statistics: Statistics, is_current: bool, unread: int
    ) -> "RunSummary":
        warnings = warn_of_other_formats(unread)
        for name in job.reader.keep:
            if not pc.count(assembly.column(name)).as_py():
                warnings.append(f"No result has a value for {name}, which is in `keep`.")
        if assembly.column("flagged").null_count:
            warnings.append("The model had too few controls to set a threshold, so `flagged` is null.")
        if job.bundle.condition.min_quality is not None and assembly.column("quality").null_count:
            warnings.append("Some or all scans have no `quality`, so poor ones among them were not left out.")
        everyone = statistics.strata[0]
        if everyone["n"] >= 50 and everyone.get("flagged_rate", 0) > 0.25:
            warnings.append(
                "Over a quarter of the results are flagged, far more than in a general population. Unless these are "
                "patients, check the input's units, column names and orientation, and its device."
            )
        if not is_current:
            warnings.append("A run that started later finished first. Its tables stay current.")
        return cls(
            job.output.cohort,
            job.run_id,
            job.output.root / "tables",
            facts,
            count_rejects(assembly.rejects()),
            count_notes(assembly.column("notes")),
            statistics.strata,
            statistics.performance,
            job.bundle.condition.headlines,
            warnings,
        )


def facts_of(rows_read: int, receipts: Sequence[Receipt], assembly: Assembly) -> dict[str, Any]:
    return {
        "rows_read": rows_read,
        "rows_used": sum(part.rows_used for part in assembly.parts),
        "rows_rejected": sum(part.rows_rejected for part in assembly.parts),
        "pieces_scored": sum(not receipt.reused for receipt in receipts),
        "pieces_reused": sum(receipt.reused for receipt in receipts),
        "simulated": bool(pc.any(assembly.column("simulated")).as_py()),
        "latest_exam_date": pc.max(assembly.column("exam_date")).as_py(),
    }


def count_rejects(tables: Iterable[pa.Table]) -> list[RejectCount]:
    details: dict[str, Counter[str]] = {}
    for rejects in tables:
        for row in rejects.group_by(["reason", "detail"]).aggregate([([], "count_all")]).to_pylist():
            details.setdefault(row["reason"], Counter())[row["detail"]] += row["count_all"]
    counts = (RejectCount(reason, each.most_common(1)[0][0], each.total()) for reason, each in details.items())
    return sorted(counts, key=lambda count: (-count.rows, count.reason))


def count_notes(notes: pa.ChunkedArray) -> Counter[str]:
    counts: Counter[str] = Counter()
    for each in pc.value_counts(notes.drop_null()).to_pylist():
        counts.update(dict.fromkeys(each["values"].split(";"), each["counts"]))
    return counts


def warn_of_other_formats(files: int) -> list[str]:
    return [f"{files:,} input file(s) are in a format that octdx does not know, and were not read."] if files else []
