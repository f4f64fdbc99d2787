"""A cohort's counts of rows. Each partition is counted alone, and the counts are added up."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from octdx.schema.rows import N_SCANS, REJECTION, Partition, kept_columns, to_frame
from octdx.schema.scans import IN_THE_FUTURE
from octdx.schema.tables import NO_AGEING_MODEL


class RejectCount(NamedTuple):
    reason: str
    detail: str  # the commonest for this reason
    rows: int


@dataclass(frozen=True, repr=False)
class Totals:
    results: int = 0
    rows_used: int = 0
    rejections: dict[str, Counter[str]] = field(default_factory=dict)  # rows by reason, and then by detail
    notes: Counter[str] = field(default_factory=Counter)  # results by code
    blanks: Counter[str] = field(default_factory=Counter)  # rows without a flag, a quality or a kept value
    simulated: bool = False
    latest_exam_date: date | None = None
    first_future_date: date | None = None  # of the scans that were rejected because their date has not come

    @classmethod
    def of(cls, partition: Partition) -> Totals:
        results = to_frame(partition.results, [N_SCANS.name, "notes", "simulated", "exam_date"])
        rejects = to_frame(partition.rejects, ["exam_date", "detail"])
        notes: Counter[str] = Counter()
        for codes, count in results["notes"].drop_nulls().value_counts().iter_rows():
            notes.update(dict.fromkeys(codes.split(";"), count))
        names = partition.results.column_names
        may_be_blank = [name for name in ("flagged", "quality", *kept_columns(names)) if name in names]
        of_series = to_frame(partition.progression, ["notes"])["notes"]
        unjudged = {NO_AGEING_MODEL: int(of_series.str.contains(NO_AGEING_MODEL, literal=True).sum())}
        return cls(
            results=len(results),
            rows_used=int(results[N_SCANS.name].sum()),
            rejections=_count_rejections(partition.rejects),
            notes=notes,
            blanks=Counter({name: partition.results[name].null_count for name in may_be_blank} | unjudged),
            simulated=results["simulated"].any(),
            latest_exam_date=results.select(pl.max("exam_date")).item(),
            first_future_date=rejects.filter(detail=IN_THE_FUTURE).select(pl.min("exam_date")).item(),
        )

    def __add__(self, other: Totals) -> Totals:
        rejections = {
            reason: self.rejections.get(reason, Counter()) + other.rejections.get(reason, Counter())
            for reason in self.rejections | other.rejections
        }
        return Totals(
            results=self.results + other.results,
            rows_used=self.rows_used + other.rows_used,
            rejections=rejections,
            notes=self.notes + other.notes,
            blanks=self.blanks + other.blanks,
            simulated=self.simulated or other.simulated,
            latest_exam_date=max(filter(None, (self.latest_exam_date, other.latest_exam_date)), default=None),
            first_future_date=min(filter(None, (self.first_future_date, other.first_future_date)), default=None),
        )

    @property
    def rows_rejected(self) -> int:
        return sum(details.total() for details in self.rejections.values())

    @property
    def rejects(self) -> list[RejectCount]:
        """The rejected rows by reason, the commonest first."""
        counts = (
            RejectCount(reason, max(sorted(details), key=details.__getitem__), details.total())
            for reason, details in self.rejections.items()
        )
        return sorted(counts, key=lambda count: (-count.rows, count.reason))


def count_rejects(rejects: pa.Table) -> list[RejectCount]:
    """Count rejected rows by reason, the commonest first."""
    return Totals(rejections=_count_rejections(rejects)).rejects


def _count_rejections(rejects: pa.Table) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = {}
    for reason, detail, rows in to_frame(rejects, REJECTION.names).group_by(REJECTION.names).len().iter_rows():
        counts.setdefault(reason, Counter())[detail] = rows
    return counts
