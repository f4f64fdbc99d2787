"""Keeps withdrawn people out until `--reinstate` asks for them back."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import ConfigurationError, OctdxError
from octdx.pipeline.context import Run
from octdx.pipeline.findings import Finding, FindingKind
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.output import current_runs
from octdx.pipeline.partitions import StoredPartitions
from octdx.pipeline.withdrawal import people_in
from octdx.pipeline.withdrawn_list import WithdrawnList, hash_ids
from octdx.schema.rows import OTHER_ID
from octdx.storage import Location, explaining_store_errors


class ListChange(NamedTuple):
    """What the `withdrawn` list has lost since the current run."""

    listed: str | None  # its file
    reinstate: bool
    lost_ids: int | None = 0  # None if some are lost, and the run did not record which
    lost_hashes: frozenset[int] = frozenset()  # of those ids, and of entries that are now spelt in another way

    @classmethod
    def since(
        cls, current: Manifest | None, withdrawn: WithdrawnList, listed: str | None, reinstate: bool
    ) -> ListChange:
        """Compare the list with the one that the current run was made with."""
        if not current:
            return cls(listed, reinstate)
        record = current.withdrawn
        if record.id_layout != withdrawn.id_layout:
            withdrawn = WithdrawnList.read_for_run(listed, current)
        lost = frozenset({*record.ids, *record.spellings} - withdrawn.hashes)
        count = len(lost.intersection(record.ids)) or (None if withdrawn.has_lost_since(record) else 0)
        return cls(listed, reinstate, count, lost)

    def check(self) -> None:
        """Fail if the list has lost an id, unless that was asked for."""
        if self.lost_ids != 0 and not self.reinstate:
            raise self._refusal(self.lost_ids)

    def check_returning(self, partitions: StoredPartitions) -> list[Finding]:
        """Say how many people a new run brings back, or fail if that was not asked for."""
        self.check()
        if self.lost_ids == 0 and not self.lost_hashes:
            return []
        returning = sum(map(self._count_among, people_in(partitions)))
        if returning and not self.reinstate:
            raise self._refusal(returning)
        if self.lost_ids is None:
            return [Finding(FindingKind.REINSTATED, "Reinstated everyone who is no longer on the `withdrawn` list.")]
        if not (count := max(self.lost_ids, returning)):
            return []
        message = (
            f"Reinstated {count:,} {'person' if count == 1 else 'people'} who had left the `withdrawn` list. "
            f"This cohort has scans of {returning:,}."
        )
        return [Finding(FindingKind.REINSTATED, message)]

    def _count_among(self, tables: list[pa.Table]) -> int:
        """Count the people whom a lost entry named, by their id or by its other form."""
        rows, people = pa.concat_tables(each.select(["person_id", OTHER_ID]) for each in tables[:2]), set()
        for column in rows.columns:
            is_lost = np.isin(hash_ids(column.combine_chunks()), list(self.lost_hashes))
            people.update(pc.drop_null(rows["person_id"].filter(is_lost)).to_pylist())
        return len(people)

    def _refusal(self, count: int | None) -> OctdxError:
        lost = (
            "an id, or has new ones before its end," if count is None else "an id" if count == 1 else f"{count:,} ids"
        )
        return OctdxError(
            f"The `withdrawn` list has lost {lost} since the current run. Whoever was out stays out. Restore the list: "
            "it may be cut short, or an id that was added after a last line without a line break may have run into "
            "that line's. If all who are gone from it have consented again, run once with --reinstate "
            "(reinstate=true for the flow).",
            self.listed,
        )


def check_list(run: Run, current: Manifest | None, listed: str | None, reinstate: bool) -> None:
    """Fail if the list has lost an id, unless that was asked for.

    A cohort without a run is held to the output's other cohorts' lists, so that renaming one brings nobody back.
    """
    for earlier in [current] if current else current_runs(run.output.root, apart_from=[run.output.cohort]):
        ListChange.since(earlier, run.withdrawn, listed, reinstate).check()


def refuse_output_with_list(output: Location) -> None:
    """Refuse to score without a list into an output that is kept with one."""
    with explaining_store_errors():
        runs = current_runs(output, apart_from=())
    for run in runs:
        if run.withdrawn.is_named or run.withdrawn.length:
            raise ConfigurationError(
                f"Cohort {run.cohort} in this output has a `withdrawn` list, and `octdx score` would publish the "
                "people on it. Add the input to that programme and use `octdx run`."
            )
