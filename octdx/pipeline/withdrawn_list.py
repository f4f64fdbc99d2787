"""The people who withdrew their consent."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import OctdxError
from octdx.inputs.layout import Layout
from octdx.inputs.people import read_people
from octdx.pipeline.failures import failing_safely
from octdx.pipeline.output import Manifest, digest
from octdx.programme import Programme
from octdx.storage import Location

REASON, DETAIL = "withdrawn", "the person is in the programme's `withdrawn` list"
NEAR_MISS = (
    "An id in the input differs from one in the `withdrawn` list only in leading zeros or in case, and was not taken "
    "out. If it is the same person, add the id to the end of the list as the input has it."
)
SHORTENED = (
    "The `withdrawn` list has lost an id since the current run, or has new ones before its end. An id that is added "
    "after a last line without a line break runs into that line's. Whoever was out stays out. Correct the list, or if "
    "the change is meant, run once with --accept-loss (accept_loss=true for the flow)."
)
_LENGTH, _MEMBERS = "withdrawn_length", "withdrawn_members"
_SHAPES_IDS: dict[str, Any] = {"ids_per_site": True, "constants": {"site"}}  # the parts of a layout that do


@dataclass(frozen=True, repr=False)
class Withdrawn:
    people: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))
    id_layout: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, listed: str | None, layout: Layout) -> "Withdrawn":
        """With the ids as scans that are read with this layout have them."""
        id_layout = layout.model_dump(mode="json", include=_SHAPES_IDS)
        if listed is None:
            return cls(id_layout=id_layout)
        try:
            with failing_safely():
                return cls(read_people(Location.of(listed), layout), id_layout)
        except OctdxError as error:
            message = f"Nothing is published until the `withdrawn` list can be read. {error}"
            raise type(error)(message, listed) from None

    @classmethod
    def read_for_run(cls, listed: str | None, manifest: Manifest) -> "Withdrawn":
        """With the ids as that run has them: its layout may since have changed, or left the programme."""
        return cls.read(listed, Layout.model_validate(manifest.get("id_layout", {})))

    def __len__(self) -> int:
        return len(self.people)

    def among(self, person_ids: pa.ChunkedArray) -> pa.ChunkedArray:
        as_floats = pc.binary_join_element_wise(self.people, ".0", "")  # as an earlier octdx may have published them
        return pc.is_in(person_ids, pa.concat_arrays([self.people, as_floats]), skip_nulls=True)

    def nearly_among(self, person_ids: pa.ChunkedArray) -> bool:
        """As when a spreadsheet has saved the list. But 7 and 007 may well be two people."""
        if not self:
            return False
        return bool(pc.any(self.near(person_ids)).as_py())

    def near(self, person_ids: pa.ChunkedArray) -> pa.ChunkedArray:
        found, listed = (pc.utf8_ltrim(pc.utf8_lower(ids), "0") for ids in (person_ids, self.people))
        return pc.and_not(pc.is_in(found, listed, skip_nulls=True), self.among(person_ids))

    def has_lost_since(self, manifest: Manifest) -> bool:
        """Whether it no longer starts with that run's list, in any order."""
        return _LENGTH in manifest and self._members(manifest[_LENGTH]) != manifest[_MEMBERS]

    def facts(self, unaccepted: Manifest | None = None) -> dict[str, Any]:
        """For a manifest. A loss since the run `unaccepted` stays in sight."""
        if unaccepted and self.has_lost_since(unaccepted):
            return {name: unaccepted[name] for name in (_LENGTH, _MEMBERS)}
        people = pc.unique(self.people)
        return {_LENGTH: len(people), _MEMBERS: self._members(len(people))}

    def _members(self, first: int) -> str:
        return digest(sorted(pc.unique(self.people)[:first].to_pylist()))

    def digest(self, first: int | None = None) -> str:
        """Of the list or of its start, by which a list that has only grown is known without storing any id."""
        return digest(self.people[:first].to_pylist())


def check_sites_named(programme: Programme, cohort: str) -> None:
    """A constant site completes a bare id only if it is the only one: each site may have a 007."""
    per_site = {name: each.layout for name, each in programme.cohorts.items() if each.layout.ids_per_site}
    if cohort in per_site and len({str(each.constants.get("site")) for each in per_site.values()}) > 1:
        Withdrawn.read(programme.withdrawn, Layout(ids_per_site=True))
