"""Types a batch of records for one eye. Scans and side tables are read alike up to here."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import ConfigurationError
from octdx.inputs.cells import CARRIED, type_cells
from octdx.inputs.cells.last_line import is_whole
from octdx.inputs.cells.texts import as_code, is_missing, parse_distinct, trimmed, unwrapped
from octdx.inputs.columns.places import Places, View
from octdx.inputs.formats.source import Records
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import EYE, PERSON_ID, SCAN_DIAMETER, SITE, Column, Number, Text, is_measurement
from octdx.schema.scans import (
    IMPLAUSIBLE_VALUE,
    LOW_QUALITY,
    MALFORMED_ROW,
    MISSING_VALUE,
    NOT_SCANNED,
    UNREADABLE_VALUE,
    Fault,
    mask_of,
)

SITE_MARK = ":"  # between the site and the id


@dataclass(repr=False)
class Rows:
    """Typed columns, and the reasons to reject some of their rows."""

    columns: dict[str, pa.Array]  # every one of `Places.columns`; null where the file lacks it
    row_faults: list[Fault]  # these come first, and then a low quality: the other values are then often absurd
    cell_faults: dict[str, list[Fault]]

    @property
    def faults(self) -> list[Fault]:
        return [*self.row_faults, *(fault for faults in self.cell_faults.values() for fault in faults)]

    def require(self, name: str) -> None:
        """Reject the rows where this column is empty."""
        empty = mask_of(self.columns[name].is_null())
        fault = Fault(empty, MISSING_VALUE, f"{name} is empty, or marked as missing")
        self.cell_faults.setdefault(name, []).append(fault)

    def prefix_sites(self) -> None:
        """Make ids that are unique only within a site unique everywhere."""
        sites, ids = self.columns[SITE.name], self.columns[PERSON_ID.name]
        self.require(PERSON_ID.name)
        detail = f"site has a {SITE_MARK!r}, which `ids_per_site` puts between the site and the id"
        self.cell_faults[PERSON_ID.name] += [
            Fault(mask_of(sites.is_null()), MISSING_VALUE, "site is empty, and ids are unique only within one"),
            Fault(mask_of(pc.match_substring(sites, SITE_MARK)), UNREADABLE_VALUE, detail),
        ]
        self.columns[PERSON_ID.name] = pc.binary_join_element_wise(sites, ids, SITE_MARK)


def type_rows(records: Records, places: Places, view: View, min_quality: float | None) -> Rows:
    """Type one view's cells, add the layout's constants, and reject the rows of low quality."""
    layout, count = places.layout, len(records.numbers)
    rows = Rows({}, [*records.faults, *_unfinished(records, places, view)], {})
    for column in places.columns:
        if column.name in view.positions:
            cells = records.columns[view.positions[column.name]]
            rows.columns[column.name], rows.cell_faults[column.name] = type_cells(cells, column, layout)
        elif column.name in layout.constants:
            rows.columns[column.name] = pa.repeat(_constant(column, layout), count)
        else:
            rows.columns[column.name] = pa.nulls(count, column.type)
    if view.eye or EYE.name not in rows.columns:
        rows.columns[EYE.name] = pa.repeat(pa.scalar(view.eye, pa.string()), count)

    for name, position in view.verdicts.items():
        detail = f"the device's {name} is not {' or '.join(layout.sound_values[name])}"
        rows.row_faults.append(
            Fault(_is_other(records.columns[position], layout.sound_values[name]), LOW_QUALITY, detail)
        )
    quality = rows.columns["quality"].to_numpy(zero_copy_only=False)
    if min_quality is not None:
        detail = f"quality is below {min_quality:g}. For a device with another scale, set the layout's `min_quality`"
        rows.row_faults.append(Fault(quality < min_quality, LOW_QUALITY, detail))
    if layout.max_quality is not None:
        detail = f"quality is above {layout.max_quality:g}, so it is on another device's scale. Check the preset"
        rows.row_faults.append(Fault(quality > layout.max_quality, IMPLAUSIBLE_VALUE, detail))
    return rows


def not_scanned(records: Records, view: View, places: Places, rows: Rows) -> list[Fault]:
    """Find the rows that hold no scan, as against one that failed. These do not count against the file."""
    others = {at for other in places.views if other is not view for at in other.read}
    own = [name for name, at in view.positions.items() if at not in others]
    measured = [each.name for each in places.columns if each.name in own and is_measurement(each)]
    if view.eye:
        names = [name for name in own if name in (*measured, "quality")] if measured or view.points else own
        detail = "this eye's measurements are all empty"
    elif SCAN_DIAMETER in measured and (len(measured) > 1 or view.points):
        names, detail = measured, "the row has no circle and no thickness, so it is another kind of scan"
    else:
        return []
    filled = [
        *(mask_of(rows.columns[name].is_valid()) for name in names),
        *(fault.cells for name in names for fault in rows.cell_faults[name]),
    ]
    empty = np.asarray(~np.any([np.zeros(len(records.numbers), bool), *filled], axis=0))
    for at in view.points:
        if not empty.any():
            break
        cells = unwrapped(records.columns[at])
        is_text = cells.type == pa.string()
        empty &= is_missing(trimmed(cells)) if is_text else mask_of(cells.is_null(nan_is_null=True))
    return [Fault(empty, NOT_SCANNED, detail)]


def _constant(column: Column, layout: TableLayout) -> pa.Scalar:
    in_own_units = layout.model_copy(update={"units": {}, "negate": ()})
    value, faults = type_cells(pa.array([layout.constants[column.name]]), column, in_own_units)
    for fault in faults:
        if fault.cells.any():
            raise ConfigurationError(f"In the layout's `constants`, {fault.detail}.")
    return value[0]


def _is_other(cells: pa.Array, values: tuple[str, ...]) -> np.ndarray:
    """Mark the cells that hold something, but none of `values`."""
    known = set(map(as_code, values))
    others = parse_distinct(unwrapped(cells), Text(""), lambda text: None if as_code(text) in known else text)[0]
    return mask_of(others.is_valid())


def _unfinished(records: Records, places: Places, view: View) -> list[Fault]:
    """Reject the last row if the file ends in a cell that may be cut short."""
    if (position := records.unfinished) is None or position not in view.read:
        return []
    column = next((each for each in places.columns if view.positions.get(each.name) == position), Text("a cell"))
    if places.series and position in view.points:
        column = Number(places.series.name, 0, places.series.high)
    if is_whole(records.columns[position], column, places.layout):
        return []
    detail = (
        f"the file ends in this row's {column.name.removeprefix(CARRIED)} without a line break, so the value may be "
        "cut short. If the file is complete, add a line break at its end"
    )
    return [Fault(records.numbers == records.numbers[-1], MALFORMED_ROW, detail)]
