"""The list of people who withdrew their consent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import OctdxError
from octdx.inputs.hashing import hash_scans
from octdx.inputs.layout import Layout
from octdx.inputs.people import read_people
from octdx.pipeline.failures import failing_safely
from octdx.pipeline.manifest import Manifest, WithdrawnRecord, digest
from octdx.pipeline.near_matches import as_meant, find_near_matches
from octdx.programme import Programme
from octdx.schema.rows import OTHER_ID
from octdx.stats.totals import Totals
from octdx.storage import Location

REASON, DETAIL = "withdrawn", "the person is in the programme's `withdrawn` list"
_ID_LAYOUT_KEYS: dict[str, Any] = {"ids_per_site": True, "constants": {"site"}}


def _no_ids() -> pa.Array:
    return pa.array([], pa.string())


@dataclass(frozen=True, repr=False)
class WithdrawnList:
    people: pa.Array = field(default_factory=_no_ids)  # each entry as it is written, and as it is plainly meant
    id_layout: dict[str, Any] = field(default_factory=dict)  # the keys of the layout that shaped the ids
    entries: pa.Array | None = None  # as they are written; None if the programme names no list

    @classmethod
    def read(cls, listed: str | None, layout: Layout) -> WithdrawnList:
        """Read the list, with each id as the scans that are read with this layout have it."""
        id_layout = layout.model_dump(mode="json", include=_ID_LAYOUT_KEYS)
        if listed is None:
            return cls(id_layout=id_layout)
        try:
            with failing_safely():
                entries = read_people(Location.of(listed), layout)
                return cls(pc.unique(pa.concat_arrays([entries, as_meant(entries)])), id_layout, entries)
        except OctdxError as error:
            message = f"Nothing is published until the `withdrawn` list can be read. {error}"
            raise type(error)(message, listed) from None

    @classmethod
    def read_for_run(cls, listed: str | None, manifest: Manifest | None) -> WithdrawnList:
        """Read the list, with each id as that run has it. Its layout may since have changed, or left the programme."""
        return cls.read(listed, Layout.model_validate(manifest.withdrawn.id_layout if manifest else {}))

    @property
    def is_named(self) -> bool:
        return self.entries is not None

    def __len__(self) -> int:
        return len(self.people)

    def includes(self, person_ids: pa.ChunkedArray) -> pa.ChunkedArray:
        """Tell for each id whether it is on the list, exactly as written."""
        return pc.is_in(person_ids.cast(pa.string()), self.people, skip_nulls=True)

    def with_other_ids(self, *tables: pa.Table) -> WithdrawnList:
        """Add the people in these rows whom the list names by a labelled id's other form: its code or its label."""
        labelled = [rows for rows in tables if self and rows[OTHER_ID].null_count < len(rows)]
        named = (pc.unique(rows["person_id"].filter(self.includes(rows[OTHER_ID]))).drop_null() for rows in labelled)
        return replace(self, people=pa.concat_arrays([self.people, *named]))

    def includes_any(self, person_ids: pa.ChunkedArray) -> bool:
        return bool(self and pc.any(self.includes(person_ids)).as_py())

    def nearly_includes_any(self, person_ids: pa.ChunkedArray) -> bool:
        return bool(self.near_matches(person_ids))

    def near_matches(self, person_ids: pa.ChunkedArray) -> list[str]:
        """Give the entries that may mean an id that is not on the list: `7` for `007`, or `P-1` for `p1`."""
        if not self or self.entries is None:
            return []
        others = pl.Series(pc.unique(person_ids.filter(pc.invert(self.includes(person_ids)))).cast(pa.string()))
        return find_near_matches(self.entries, others)

    def remove_from(self, rows: pa.Table) -> pa.Table:
        """Drop the listed people's rows, and every text that only they used, such as the name of their file."""
        others = rows.filter(pc.invert(self.includes(rows["person_id"])))
        return pa.table(list(map(_without_unused_texts, others.columns)), others.schema)

    def is_applied_in(self, manifest: Manifest) -> bool:
        """Tell, without reading its rows, that a run holds nobody on the list."""
        return not self or manifest.withdrawn.digest == self.digest()

    @cached_property
    def hashes(self) -> set[int]:
        return set(hash_ids(self.people).tolist())

    def hashes_naming(self, rows: pa.Table) -> set[int]:
        """Hash the entries that name anyone in these rows."""
        named = (pc.unique(rows[name].filter(self.includes(rows[name]))) for name in ("person_id", OTHER_ID))
        return {each for ids in named for each in hash_ids(ids.cast(pa.string())).tolist()}

    def has_lost_since(self, record: WithdrawnRecord) -> bool:
        """Tell whether the list lacks an id that it had then."""
        if record.length:
            first = [] if self.entries is None else pc.unique(self.entries)[: record.length].to_pylist()
            if digest(sorted(first)) != record.members_digest:
                return True
        return not self.hashes.issuperset(record.ids)

    def record(self) -> WithdrawnRecord:
        """Describe the list for a manifest, without any id."""
        ids = set() if self.entries is None else set(hash_ids(as_meant(self.entries)).tolist())
        return WithdrawnRecord(
            id_layout=self.id_layout,
            digest=self.digest(),
            is_named=self.is_named,
            ids=sorted(ids),
            spellings=sorted(self.hashes - ids),
        )

    def digest(self) -> str:
        """Hash the list, in any order."""
        return digest(None if self.entries is None else sorted(self.hashes))


def hash_ids(ids: pa.Array) -> np.ndarray:
    """Hash ids for a manifest, which must tell whether a later list still has them."""
    return hash_scans({"person_id": ids}, None, len(ids))


def check_none_named_by_code(rows: pa.Table, hashes: Sequence[int]) -> None:
    """Fail if someone who was withdrawn by their code in one file is in another, which has no such code for them."""
    if hashes and np.isin(hash_ids(pc.unique(rows["person_id"]).cast(pa.string()).drop_null()), hashes).any():
        raise OctdxError(
            "The `withdrawn` list names someone by their code in a Stata or SPSS file, and another file has them "
            "without that code. Add the id that the code stands for, which is its label, to the list."
        )


def totals_of_withdrawn(rows: int) -> Totals:
    """Count withdrawn people's scans as rejected. That count is all that a run keeps of them."""
    return Totals(rejections={REASON: Counter({DETAIL: rows})} if rows else {})


def rows_withdrawn(totals: Totals) -> int:
    return totals.rejections.get(REASON, Counter()).total()


def check_sites_named(programme: Programme, cohort: str) -> None:
    """Refuse a listed id without a site if cohorts have different constant sites: each site may have a 007."""
    per_site = {name: each.id_layout for name, each in programme.cohorts.items() if each.id_layout.ids_per_site}
    if cohort in per_site and len({str(each.constants.get("site")) for each in per_site.values()}) > 1:
        WithdrawnList.read(programme.withdrawn, Layout(ids_per_site=True))


def _without_unused_texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not pa.types.is_dictionary(column.type):
        return column
    return column.cast(column.type.value_type).dictionary_encode().cast(column.type)
