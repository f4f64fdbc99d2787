"""What a finished run tells its caller."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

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
    is_current: bool
    facts: dict[str, Any]  # as in the `runs` table
    rejects: list[RejectCount]
    notes: Counter[str]
    strata: list[dict[str, Any]]
    performance: list[dict[str, Any]]
    headlines: Mapping[tuple[str, str], str]
    warnings: list[str]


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
    return [f"{files:,} input file(s) are neither Parquet nor CSV, and were not read."] if files else []
