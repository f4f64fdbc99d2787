"""Compares a new partition with the same people's share of the current run, on the worker that made it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from octdx.pipeline.context import ScoringRun
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.near_matches import find_near_matches
from octdx.pipeline.partitions import StoredPartitions
from octdx.pipeline.sites import deliveries_to_remember
from octdx.pipeline.withdrawn_list import WithdrawnList
from octdx.schema.rows import LOST_SCAN, Partition, to_frame
from octdx.schema.scans import SUPERSEDED
from octdx.schema.tables import NEW_SCAN, SCAN_REMOVED, UNKNOWN
from octdx.scoring.arrivals import Arrivals, with_arrivals
from octdx.scoring.changes import compare_scans, count_newly_noted
from octdx.scoring.listing import Earlier, list_people, list_people_afresh
from octdx.stats.reference import Reference


class Baseline(NamedTuple):
    """The current run, as a worker needs to know it."""

    run_id: str  # of the new run
    partitions: StoredPartitions
    withdrawn: WithdrawnList  # with each id as the current run has it
    side_tables: list[str]
    expiry_dates: dict[str, date]  # by source: the last day whose scans its rolling window no longer holds
    files_correct: bool  # whether later files replace the scans of earlier ones
    deliveries: range  # those whose scans are told apart, up to the new run's
    references: Mapping[str, Reference | None]

    @classmethod
    def of(cls, run: ScoringRun, current: Manifest, listed: str | None) -> Baseline:
        has_same_ids = current.withdrawn.id_layout == run.withdrawn.id_layout
        withdrawn = run.withdrawn if has_same_ids else WithdrawnList.read_for_run(listed, current)
        windows = {name: source.reader.layout.rolling_days for name, source in run.sources.items()}
        # `latest_date` is tomorrow, which allows for the exporter's time zone and for a day's rounding.
        expiry_dates = {name: run.latest_date - timedelta(days) for name, days in windows.items() if days}
        of_sites = deliveries_to_remember(current.sites), run.analysis.references
        files_correct = any(each.reader.layout.corrections not in (None, "none") for each in run.sources.values())
        partitions = run.output.partitions(current)
        return cls(run.run_id, partitions, withdrawn, current.side_tables, expiry_dates, files_correct, *of_sites)

    def read(self, number: int, partitions: int) -> Earlier | None:
        """Read what the current run has of one new partition's people. None if that is lost or damaged."""
        try:
            earlier = Earlier(*self.partitions.load_share(number, partitions, Earlier._fields))
        except FileNotFoundError, pa.ArrowInvalid:
            return None
        withdrawn = self.withdrawn.with_other_ids(earlier.scans)  # whose scans are no loss
        has_any = withdrawn.includes_any(earlier.scans["person_id"])
        return Earlier(*map(withdrawn.remove_from, earlier)) if has_any else earlier


@dataclass(frozen=True, repr=False)
class Comparison:
    """Counts of what the current run has and the new one lacks. Those of the partitions add up."""

    scans: int = 0  # in the current run, without superseded ones and those of withdrawn people
    used: int = 0  # of those
    lost_by_file: Counter[str] = field(default_factory=Counter)  # without expired scans
    matched: Counter[str] = field(default_factory=Counter)  # the used scans that each side table had a row for
    unmatched: Counter[str] = field(default_factory=Counter)  # those of them that it no longer has one for
    removed_referrals: Counter[str] = field(default_factory=Counter)  # by cause, without withdrawals
    is_complete: bool = True  # false if some of the current run could not be read
    arrivals: Arrivals = field(default_factory=Arrivals)  # what is new, by site

    def __add__(self, other: Comparison) -> Comparison:
        return Comparison(
            self.scans + other.scans,
            self.used + other.used,
            self.lost_by_file + other.lost_by_file,
            self.matched + other.matched,
            self.unmatched + other.unmatched,
            self.removed_referrals + other.removed_referrals,
            self.is_complete and other.is_complete,
            self.arrivals + other.arrivals,
        )


def compare(
    partition: Partition, seen: pl.DataFrame, baseline: Baseline | None, earlier: Earlier | None
) -> tuple[Partition, Comparison]:
    """Record in the partition which scans it has lost, and why its referrals have changed. Seen people leave those."""
    if not baseline or not earlier:
        # After a damaged run, any undated scan may be new.
        cause, undated_since = (UNKNOWN, date.today()) if baseline else (NEW_SCAN, None)
        partition = list_people_afresh(partition, seen, cause, undated_since)
        return partition, Comparison(is_complete=not baseline, arrivals=Arrivals.of(partition.results, {}))
    changes = compare_scans(earlier.scans, partition.scans, baseline.expiry_dates, baseline.files_correct)
    partition = with_arrivals(partition, earlier.scans, changes.arrived, baseline.deliveries)
    partition = list_people(partition, seen, earlier, changes, date.today())
    old, new = (to_frame(each.referrals, ["person_id"]) for each in (earlier, partition))
    left = to_frame(partition.listings, ["person_id", "cause"]).join(old.join(new, "person_id", "anti"), "person_id")
    lost_scans = LOST_SCAN.conform(changes.lost.to_arrow(), found_by=baseline.run_id)

    reason = to_frame(earlier.scans, ["reason"]).to_series()
    notes = {name: f"{name}_unmatched" for name in baseline.side_tables}
    comparison = Comparison(
        scans=int(reason.ne_missing(SUPERSEDED).sum()),
        used=reason.null_count(),
        lost_by_file=Counter(changes.lost.filter(cause=SCAN_REMOVED)["source_file"]),
        matched=Counter({name: _count_used_without(earlier.scans, note) for name, note in notes.items()}),
        unmatched=Counter({name: count_newly_noted(changes, note) for name, note in notes.items()}),
        removed_referrals=Counter(left["cause"]),
        arrivals=Arrivals.of(partition.results, baseline.references),
    )
    return partition._replace(lost_scans=lost_scans), comparison


def find_mistyped_in_seen(partition: Partition, seen: pl.DataFrame) -> list[str]:
    """Give the entries in `seen` that nearly match someone who is listed, and has no entry of their own."""
    if seen.is_empty():
        return []
    entries = seen.join(to_frame(partition.scans, ["person_id"]), "person_id", "anti")["person_id"]
    unseen = to_frame(partition.referrals, ["person_id"]).join(seen, "person_id", "anti")["person_id"]
    return find_near_matches(entries.to_arrow().cast(pa.string()), unseen)


def _count_used_without(scans: pa.Table, note: str) -> int:
    notes = to_frame(scans, ["reason", "notes"]).filter(pl.col("reason").is_null())["notes"]
    return sum(count for codes, count in notes.value_counts().iter_rows() if note not in (codes or "").split(";"))
