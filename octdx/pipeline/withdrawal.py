"""Takes withdrawn people out of a cohort's current run.

It filters that run's partitions into a new run, which is then summarised and published like any other. So it needs no
input, model, `work/` or Dask cluster, and works even when scoring fails.
"""

import operator
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from octdx.conditions import find_condition
from octdx.pipeline.context import Run, StepRunner
from octdx.pipeline.feed import EarlierFeed
from octdx.pipeline.file_states import count_named_after, read_files
from octdx.pipeline.findings import NEAR_MISS, ONLY_WITHDRAWAL, Finding
from octdx.pipeline.manifest import InputRecord, Manifest, WithdrawnRecord
from octdx.pipeline.observer import Observer
from octdx.pipeline.outcome import Outcome
from octdx.pipeline.output import CohortOutput, new_run_id
from octdx.pipeline.partitions import StoredPartitions
from octdx.pipeline.steps.assemble import Assembly
from octdx.pipeline.steps.publish import publish
from octdx.pipeline.steps.summarise import summarise
from octdx.pipeline.withdrawn_list import WithdrawnList, rows_withdrawn, totals_of_withdrawn
from octdx.pipeline.workers import Workers
from octdx.schema.rows import N_SCANS, OTHER_ID, Partition
from octdx.stats.totals import Totals
from octdx.storage import concurrently


class ScanCounts(NamedTuple):
    used: int = 0
    rejected: int = 0
    lost: int = 0  # rows about earlier runs' scans and referrals
    files: int = 0  # that have their name, and gave no scan

    @property
    def total(self) -> int:
        return self.used + self.rejected


def remove_withdrawn(output: CohortOutput, listed: str, observer: Observer) -> Outcome | None:
    """Publish a run without the listed people. None if the current run holds none of them."""
    outcome, steps = None, StepRunner(Workers(), observer)
    while current := output.current():  # again after publishing, since another run may have been committed meanwhile
        withdrawn = WithdrawnList.read_for_run(listed, current)
        leaving = count_withdrawn_scans(output, current, withdrawn)
        if not any(leaving):
            break
        condition = find_condition(current.condition)
        run = Run(new_run_id(), output, condition, current.model_id, current.keep, current.analysis, withdrawn)
        with run.cleaning_up_on_failure():
            summary = summarise(
                _filter_partitions(run, current, leaving, steps), steps, EarlierFeed.of(current, withdrawn)
            )
            # It may replace only the run that it was made from, or it would undo a newer one.
            outcome = publish(summary, steps, may_replace=partial(operator.eq, current.run_id))
            outcome = outcome.with_findings(ONLY_WITHDRAWAL)
    return outcome


def count_withdrawn_scans(output: CohortOutput, manifest: Manifest, withdrawn: WithdrawnList) -> ScanCounts:
    """Count the scans in a run that name someone on the list."""
    if withdrawn.is_applied_in(manifest):
        return ScanCounts()
    used, rejected, lost = 0, 0, EarlierFeed.of(manifest, withdrawn).count_withdrawn(output)
    for results, rejects, *records in people_in(output.partitions(manifest)):
        listed = withdrawn.with_other_ids(results, rejects, *records)
        used += pc.sum(results[N_SCANS.name].filter(listed.includes(results["person_id"])), min_count=0).as_py()
        rejected += pc.sum(listed.includes(rejects["person_id"]), min_count=0).as_py()
        lost += sum(pc.sum(listed.includes(each["person_id"]), min_count=0).as_py() for each in records)
    return ScanCounts(used, rejected, lost, count_named_after(output, manifest, withdrawn))


def find_near_misses(output: CohortOutput, listed: str | None) -> list[Finding]:
    """Look in the current run for an id that is almost on the list. Scoring does the same in the input."""
    if not (current := output.current()) or not (withdrawn := WithdrawnList.read_for_run(listed, current)):
        return []
    tables = (table for both in people_in(output.partitions(current)) for table in both)
    return [NEAR_MISS] if any(withdrawn.nearly_includes_any(table["person_id"]) for table in tables) else []


def _filter_partitions(run: Run, current: Manifest, leaving: ScanCounts, steps: StepRunner) -> Assembly:
    """Copy the current run's partitions into the new run, without the withdrawn."""
    old, new = run.output.partitions(current), StoredPartitions(run.folder, current.partitions)

    def filter_partition(withdrawn: WithdrawnList, number: int) -> Totals:
        stored = old[number]
        listed = withdrawn.with_other_ids(stored.results, stored.rejects, stored.lost_scans, stored.listings)
        partition = Partition(*map(listed.remove_from, stored))
        new.save(number, partition)
        return Totals.of(partition)

    totals = steps.map("withdraw", filter_partition, run.withdrawn, range(len(old)))
    return Assembly(
        run=run,
        partitions=new,
        totals=sum(totals, totals_of_withdrawn(rows_withdrawn(current.totals) + leaving.total)),
        side_tables=current.side_tables,
        sites=current.sites,
        withdrawn=_record_list(run.withdrawn, current.withdrawn),
        input=InputRecord(rows_read=current.input.rows_read, index=current.input.index),
        files=read_files(run.output, current),
    )


def _record_list(withdrawn: WithdrawnList, before: WithdrawnRecord) -> WithdrawnRecord:
    """Describe the list that later ones must hold: this one, and any ids that it has lost.

    Otherwise a faulty list, or restoring the one before it, would bring people back.
    """
    record = withdrawn.record()
    demanded = {
        "ids": sorted({*before.ids, *record.ids}),
        "spellings": sorted({*before.spellings, *record.spellings}),
        **(before.model_dump(include={"length", "members_digest"}) if withdrawn.has_lost_since(before) else {}),
    }
    return record.model_copy(update=demanded)


def people_in(partitions: StoredPartitions) -> Iterator[list[pa.Table]]:
    """Read the ids of each partition's results, with their numbers of scans, and of its other tables."""
    for number in range(len(partitions)):
        reads = [
            (number, "results", ["person_id", OTHER_ID, N_SCANS.name]),
            *((number, table, ["person_id", OTHER_ID]) for table in ("rejects", "lost_scans")),
        ]
        yield concurrently(lambda read: partitions.load_columns(*read), reads)
