"""Carries `referral_changes` from the current run to the next, and gives the referrals their ids.

A run can replace only the run that it was compared with. So of two that overlap, only one's changes are ever published.
"""

import operator
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import OctdxError
from octdx.pipeline.context import Run
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.output import CohortOutput
from octdx.pipeline.withdrawn_list import WithdrawnList
from octdx.schema.rows import OTHER_ID, OTHER_IDS, to_frame, with_columns
from octdx.schema.tables import NEW_SCAN, REFERRAL_CHANGES, referrals_table
from octdx.scoring.feed import add_changes, find_updated, forget, no_changes, open_referrals
from octdx.storage import Location, concurrently

type ChangeCounts = Counter[tuple[str, str]]  # by change and cause


class Feed(NamedTuple):
    """A run's two tables."""

    referrals: pa.Table
    changes: pa.Table
    counts: ChangeCounts  # of the run's own changes


class EarlierFeed(NamedTuple):
    """Where the current run's changes are, as a worker needs to know it."""

    run_id: str
    finished_at: datetime
    has_changes: bool
    has_other_ids: bool
    withdrawn: WithdrawnList  # with each id as that run has it

    @classmethod
    def of(cls, run: Manifest, withdrawn: WithdrawnList) -> EarlierFeed:
        has_other_ids = f"{OTHER_IDS.name}.parquet" in run.sizes
        return cls(run.run_id, run.finished_at, REFERRAL_CHANGES.name in run.tables, has_other_ids, withdrawn)

    def read_other_ids(self, output: CohortOutput) -> pa.Table:
        file = output.run_table(self.run_id, OTHER_IDS.name)
        return file.read_table() if self.has_other_ids else OTHER_IDS.schema.empty_table()

    def count_withdrawn(self, output: CohortOutput) -> int:
        """Count the changes that name someone on the list, who may have no scan left."""
        if not self.has_changes:
            return 0
        people = output.run_table(self.run_id, REFERRAL_CHANGES.name).read_table()["person_id"]
        return int(pc.sum(self.withdrawn.with_other_ids(self.read_other_ids(output)).includes(people)).as_py() or 0)


def continue_feed(run: Run, earlier: EarlierFeed | None, ranked: pa.Table, listings: pa.Table) -> Feed:
    """Add a run's changes to the earlier ones, and take withdrawn people out of those."""
    changes, before, other_ids = _read(run.output, earlier)
    other_ids = pa.concat_tables([other_ids, OTHER_IDS.conform(listings.filter(pc.is_valid(listings[OTHER_ID])))])
    for withdrawn in (run.withdrawn, *([earlier.withdrawn] if earlier else [])):
        named = withdrawn.with_other_ids(other_ids)
        changes, other_ids = forget(changes, pl.Series(named.people)), named.remove_from(other_ids)

    referrals = to_frame(ranked, ["person_id", "status"])
    updated = referrals["person_id"] if before is None else find_updated(_as_published(ranked, run), before)
    causes = to_frame(listings, ["person_id", "cause"])
    changes = add_changes(changes, referrals, updated, causes, run.run_id, datetime.now(UTC))

    if other_ids := pl.DataFrame(other_ids).join(changes, "person_id", "semi").unique().to_arrow():
        run.output.run_table(run.run_id, OTHER_IDS.name).write_table(OTHER_IDS.conform(other_ids))
    ids = referrals.select("person_id").join(open_referrals(changes), "person_id", "left", maintain_order="left")
    counts = changes.filter(run_id=run.run_id).group_by("change", "cause", maintain_order=True).len()
    return Feed(
        with_columns(ranked, ids.select("referral_id", "first_listed_at")),
        changes.to_arrow(),
        Counter({(change, cause): count for change, cause, count in counts.iter_rows()}),
    )


def _as_published(ranked: pa.Table, run: Run) -> pl.DataFrame:
    not_yet_known = dict.fromkeys(("cohort", "run_id", "referral_id", "first_listed_at"))
    return pl.DataFrame(referrals_table(run.keep).conform(ranked, **not_yet_known))


def _read(output: CohortOutput, earlier: EarlierFeed | None) -> tuple[pl.DataFrame, pl.DataFrame | None, pa.Table]:
    """Read the changes so far, the referrals that they lead to if those can be had, and their people's other ids.

    Where the current run has lost its changes, or there is no such run, they go on from those that consumers have seen.
    """
    published = output.table(REFERRAL_CHANGES.name)
    if not earlier:
        changes = _read_if_sound(published)
        return no_changes() if changes is None else changes, None, OTHER_IDS.schema.empty_table()
    files = (output.run_table(earlier.run_id, table.name) for table in (REFERRAL_CHANGES, referrals_table()))
    reads = [*(partial(_read_if_sound, file) for file in files), partial(earlier.read_other_ids, output)]
    changes, referrals, other_ids = concurrently(operator.call, reads)
    if not earlier.has_changes:
        return no_changes() if referrals is None else _first_changes(referrals, earlier), referrals, other_ids
    if changes is not None:
        return changes, referrals, other_ids
    if (changes := _read_if_sound(published)) is None:
        raise OctdxError(
            f"`referral_changes` is lost or damaged, both in the current run and in {published.parent}. Restore "
            f"either, or remove {output.pointer} to start the cohort's history again. Its consumers must then too."
        )
    return changes, None, other_ids


def _first_changes(referrals: pl.DataFrame, earlier: EarlierFeed) -> pl.DataFrame:
    """List everyone in a run that kept no changes, so that those who now leave have a cause."""
    causes = referrals.select("person_id", cause=pl.lit(NEW_SCAN))
    return add_changes(no_changes(), referrals, referrals["person_id"], causes, earlier.run_id, earlier.finished_at)


def _read_if_sound(file: Location) -> pl.DataFrame | None:
    with suppress(FileNotFoundError, ValueError):
        return pl.DataFrame(file.read_table())
    return None
