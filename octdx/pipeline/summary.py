"""What a finished run tells its caller."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import Condition
from octdx.pipeline.job import Run
from octdx.pipeline.output import CohortOutput, Manifest
from octdx.pipeline.steps.assemble import Assembly
from octdx.schema.stratifiers import ALL
from octdx.schema.tables import PERFORMANCE, STRATA
from octdx.stats.statistics import Row, Statistics
from octdx.storage import Location

_FACTS = ("rows_read", "rows_used", "rows_rejected", "pieces_scored", "pieces_reused", "simulated", "latest_exam_date")


class RejectCount(NamedTuple):
    reason: str
    detail: str  # the commonest for this reason
    rows: int


@dataclass(frozen=True, repr=False)
class RunSummary:
    cohort: str
    run_id: str
    tables: Location
    report: Location
    facts: dict[str, Any]  # as in the `runs` table
    rejects: list[RejectCount]
    notes: Counter[str]
    strata: list[dict[str, Any]]
    performance: list[dict[str, Any]]
    headlines: Mapping[tuple[str, str], str]
    usual_strata: Sequence[str]  # the condition's own stratifiers, which use no kept column
    warnings: list[str]
    unchanged: bool = False  # nothing was new, and all of the above is the current run's

    @classmethod
    def of(
        cls, output: CohortOutput, condition: Condition, manifest: Manifest, strata: list[Row], performance: list[Row]
    ) -> "RunSummary":
        described = manifest["summary"]
        return cls(
            output.cohort,
            manifest["run_id"],
            output.root / "tables",
            output.report(manifest["run_id"]),
            {name: manifest[name] for name in _FACTS},
            [RejectCount(*each) for each in described["rejects"]],
            Counter(described["notes"]),
            strata,
            performance,
            condition.headlines,
            [each.name for each in (ALL, *condition.stratifiers)],
            [*described["input_warnings"], *described["warnings"]],
        )

    @classmethod
    def of_unchanged(cls, output: CohortOutput, condition: Condition, current: Manifest) -> "RunSummary":
        def records(name: str) -> list[dict[str, Any]]:
            rows = output.run_table(current["run_id"], name).read_table().drop_columns(["cohort", "run_id"])
            return [
                {key: value for key, value in row.items() if value is not None or key in ("lower", "upper")}
                for row in rows.to_pylist()
            ]

        latest = current["latest_exam_date"]
        current = current | {"latest_exam_date": latest and date.fromisoformat(latest)}
        summary = cls.of(output, condition, current, records(STRATA.name), records(PERFORMANCE.name))
        return replace(summary, unchanged=True)

    def warned(self, *warnings: str) -> "RunSummary":
        return replace(self, warnings=[*self.warnings, *warnings])


def facts_of(assembly: Assembly) -> dict[str, Any]:
    return {
        "rows_used": sum(part.rows_used for part in assembly.parts),
        "rows_rejected": sum(part.rows_rejected for part in assembly.parts) + assembly.rows_withdrawn,
        "simulated": bool(pc.any(assembly.column("simulated")).as_py()),
        "latest_exam_date": pc.max(assembly.column("exam_date")).as_py(),
    }


def describe(run: Run, assembly: Assembly, statistics: Statistics) -> dict[str, Any]:
    """The manifest keeps this, so that a night with nothing new can tell it again."""
    warnings = list(statistics.warnings)
    for name in run.keep:
        if not pc.count(assembly.column(name)).as_py():
            warnings.append(f"No result has a value for {name}, which is in `keep`.")
    if assembly.column("flagged").null_count:
        warnings.append("The model had too few controls to set a threshold, so `flagged` is null.")
    if run.condition.min_quality is not None and assembly.has("quality") and assembly.column("quality").null_count:
        warnings.append("Some or all scans have no `quality`, so poor ones among them were not left out.")
    everyone = statistics.strata[0]
    is_simulated = pc.any(assembly.column("simulated")).as_py()  # where cases may be common by design
    if everyone["n"] >= 50 and everyone.get("flagged_rate", 0) > 0.25 and not is_simulated:
        warnings.append(
            "Over a quarter of the results are flagged, far more than in a general population. Unless these are "
            "patients, check the input's units, column names and orientation, and its device."
        )
    rejects, notes = count_rejects(assembly.rejects()), count_notes(assembly.column("notes"))
    return {"rejects": rejects, "notes": notes, "warnings": warnings}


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
    warning = (
        "Some input files were not read: their format is unknown, or they lie beside CSV or Parquet files. "
        "To read such a file, name it in an input of its own."
    )
    return [warning] if files else []
