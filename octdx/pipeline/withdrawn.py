"""The people who withdrew their consent."""

from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import OctdxError
from octdx.inputs.people import read_people
from octdx.pipeline.failures import failing_safely
from octdx.pipeline.output import digest
from octdx.programme import Programme
from octdx.storage import Location

REASON, DETAIL = "withdrawn", "the person is in the programme's `withdrawn` list"


@dataclass(frozen=True, repr=False)
class Withdrawn:
    people: pa.Array = field(default_factory=lambda: pa.array([], pa.string()))

    @classmethod
    def of(cls, programme: Programme, cohort: str) -> "Withdrawn":
        """A cohort that has left the programme has no layout, and borrows the first one's."""
        if programme.withdrawn is None:
            return cls()
        layout = programme.cohorts.get(cohort, next(iter(programme.cohorts.values()))).layout
        try:
            with failing_safely():
                return cls(read_people(Location.of(programme.withdrawn), layout))
        except OctdxError as error:
            message = f"Nothing is published until the `withdrawn` list can be read. {error}"
            raise type(error)(message, programme.withdrawn) from None

    def __len__(self) -> int:
        return len(self.people)

    def among(self, person_ids: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.is_in(person_ids, self.people, skip_nulls=True)

    def digest(self, first: int | None = None) -> str:
        """Of the list or of its start, by which a list that has only grown is known without storing any id."""
        return digest(self.people[:first].to_pylist())
