"""Reads a list of people, such as those who have withdrawn."""

import pyarrow as pa

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.cells import refusing_other_types, type_cells
from octdx.inputs.formats import open_source
from octdx.inputs.header import Header
from octdx.inputs.layout import Layout
from octdx.schema.columns import PERSON_ID
from octdx.storage import Location


def read_people(location: Location, layout: Layout) -> pa.Array:
    """Their ids, as the scans read with `layout` have them. A row without a readable id is an error."""
    ids = [pa.array([], pa.string())]
    with open_source(location, Layout().encoding) as source:
        if (position := Header(source.header, Layout()).find(PERSON_ID.name, PERSON_ID.aliases)) is None:
            raise ConfigurationError("A list of people needs a column person_id, named in its first line.")
        for records in source.batches([position]):
            with refusing_other_types(PERSON_ID.name, "text"):
                typed, faults = type_cells(records.columns[position], PERSON_ID, layout)
            if typed.null_count or any(fault.cells.any() for fault in faults):
                raise OctdxError("A row in a list of people has no readable person_id. Correct it.")
            ids.append(typed)
    return pa.concat_arrays(ids)
