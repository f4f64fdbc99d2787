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
from octdx.storage import Location

REASON, DETAIL = "withdrawn", "the person is in the programme's `withdrawn` list"
NEAR_MISS = (
    "An id in the input differs from one in the `withdrawn` list only in leading zeros or in case, and was not taken "
    "out. If it is the same person, write the id in the list as the input has it."
)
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
        return pc.is_in(person_ids, self.people, skip_nulls=True)

    def nearly_among(self, person_ids: pa.ChunkedArray) -> bool:
        """As when a spreadsheet has saved the list. But 7 and 007 may well be two people."""
        if not self:
            return False
        found, listed = (pc.utf8_ltrim(pc.utf8_lower(ids), "0") for ids in (person_ids, self.people))
        return bool(pc.any(pc.is_in(found, listed, skip_nulls=True)).as_py())

    def digest(self, first: int | None = None) -> str:
        """Of the list or of its start, by which a list that has only grown is known without storing any id."""
        return digest(self.people[:first].to_pylist())
