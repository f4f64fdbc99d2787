"""Reads a REDCap export's demographics, which stand on one of each person's rows and not on those of their scans."""

from collections.abc import Sequence

import pyarrow as pa

from octdx.conditions import Condition
from octdx.inputs.columns.column_map import map_columns
from octdx.inputs.covariates.matching import KEYS, OF_PERSON, SideRows
from octdx.inputs.formats.parser import Parser
from octdx.inputs.layout import Layout
from octdx.inputs.rows import type_rows
from octdx.schema.columns import SITE
from octdx.schema.names import plain
from octdx.schema.scans import Rejections

# As the raw export and the labelled one name them.
_OWN_COLUMNS = {
    "redcaprepeatinstrument",
    "redcaprepeatinstance",
    "redcapeventname",
    "eventname",
    "repeatinstrument",
    "repeatinstance",
}


def is_redcap(header: Sequence[str]) -> bool:
    """Return whether a file has a row for each of a person's forms or events."""
    return not _OWN_COLUMNS.isdisjoint(map(plain, header))


def read_demographics(parser: Parser, condition: Condition, layout: Layout) -> SideRows:
    """Read what a file says of each person, as a side table for its own scans."""
    column_map = map_columns(parser, condition, layout, ()).only({*KEYS, *OF_PERSON})
    given = [each for each in column_map.columns if each.name in OF_PERSON and each.name in column_map.names]
    parts = [SideRows.no_rows(given)]
    for records in column_map.batches(parser):
        for view in column_map.views:
            rows = type_rows(records, column_map, view, None)
            if layout.ids_per_site and SITE.name in column_map.names:
                rows.prefix_sites()
            # A bad cell is empty here, and rejects its own row among the scans.
            reasons = Rejections(len(records.numbers), records.rejections).columns()["reason"]
            parts.append(
                pa.table({name: rows.columns[name] for name in parts[0].column_names[:-1]} | {"reason": reasons})
            )
    return SideRows(pa.concat_tables(parts), given)
