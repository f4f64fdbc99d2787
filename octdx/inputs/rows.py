"""Types a batch of records for one eye. Scans and side tables are read alike up to here."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import ConfigurationError
from octdx.inputs.cells import type_cells
from octdx.inputs.cells.codes import uses_labels
from octdx.inputs.cells.last_line import is_whole
from octdx.inputs.cells.texts import as_code, as_texts, is_missing, looked_up, parse_distinct, trimmed, unwrapped
from octdx.inputs.columns.column_map import ColumnMap, EyeView
from octdx.inputs.formats.parser import Records
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import (
    EXAM_DATE,
    EYE,
    PERSON_ID,
    SCAN_DIAMETER,
    SITE,
    UNDATED_TIMES,
    VISIT,
    Column,
    Number,
    Text,
    is_measurement,
)
from octdx.schema.fields import KEPT
from octdx.schema.rows import OTHER_ID
from octdx.schema.scans import (
    IMPLAUSIBLE_VALUE,
    LOW_QUALITY,
    MALFORMED_ROW,
    MISSING_VALUE,
    NEEDS_LAYOUT,
    NOT_SCANNED,
    UNREADABLE_VALUE,
    Rejection,
    mask_of,
)

SITE_MARK = ":"  # between the site and the id


@dataclass(repr=False)
class TypedRows:
    """Typed columns, and the reasons to reject some of their rows."""

    columns: dict[str, pa.Array]  # every one of `ColumnMap.columns`; null where the file lacks it
    row_rejections: list[Rejection]  # these come first, and then a low quality: the other values are then often absurd
    cell_rejections: dict[str, list[Rejection]]

    @property
    def rejections(self) -> list[Rejection]:
        return [*self.row_rejections, *chain.from_iterable(self.cell_rejections.values())]

    def require(self, name: str) -> None:
        """Reject the rows where this column is empty."""
        empty = mask_of(self.columns[name].is_null())
        rejection = Rejection(empty, MISSING_VALUE, f"{name} is empty, or marked as missing")
        self.cell_rejections.setdefault(name, []).append(rejection)

    def prefix_sites(self) -> None:
        """Make ids that are unique only within a site unique everywhere."""
        sites = self.columns[SITE.name]
        self.require(PERSON_ID.name)
        detail = f"site has a {SITE_MARK!r}, which `ids_per_site` puts between the site and the id"
        self.cell_rejections[PERSON_ID.name] += [
            Rejection(mask_of(sites.is_null()), MISSING_VALUE, "site is empty, and ids are unique only within one"),
            Rejection(mask_of(pc.match_substring(sites, SITE_MARK)), UNREADABLE_VALUE, detail),
        ]
        for name in (PERSON_ID.name, OTHER_ID):
            self.columns[name] = pc.binary_join_element_wise(sites, self.columns[name], SITE_MARK)

    def check_times(self) -> None:
        """Reject a row for its visit or follow-up only where nothing else gives its time."""
        is_needed = mask_of(self.columns[EXAM_DATE.name].is_null())
        for name in UNDATED_TIMES:
            detail = (
                f"{name} is not a number, and there is no date. Give the visits numbers in the layout, like: "
                f'codes = {{ {name} = {{ baseline = 0, "year 1" = 1 }} }}'
            )
            self.cell_rejections[name] = [
                Rejection(mask & is_needed, *((NEEDS_LAYOUT, detail) if reason == UNREADABLE_VALUE else (reason, why)))
                for mask, reason, why in self.cell_rejections.get(name, ())
            ]
            is_needed = is_needed & mask_of(self.columns[name].is_null())


def type_rows(records: Records, column_map: ColumnMap, view: EyeView, min_quality: float | None) -> TypedRows:
    """Type one view's cells, add the layout's constants, and reject the rows of low quality."""
    layout, count = column_map.layout, len(records.numbers)
    rows = TypedRows({}, [*records.rejections, *_unfinished(records, column_map, view)], {})
    for column in column_map.columns:
        if column.name in view.positions:
            at = view.positions[column.name]
            typed = type_cells(records.columns[at], column, layout, column_map.labels.get(at, {}))
            rows.columns[column.name], rows.cell_rejections[column.name] = typed
        elif column.name in layout.constants:
            rows.columns[column.name] = pa.repeat(_constant(column, layout), count)
        else:
            rows.columns[column.name] = pa.nulls(count, column.type)
    if view.eye or EYE.name not in rows.columns:
        rows.columns[EYE.name] = pa.repeat(pa.scalar(view.eye, pa.string()), count)
    if view.visit is not None:
        rows.columns[VISIT.name] = pa.repeat(float(view.visit), count)
    rows.columns[OTHER_ID] = _other_ids(records, column_map, view)

    for name, position in view.verdicts.items():
        detail = f"the device's {name} is not {' or '.join(layout.accepted_values[name])}"
        failed = _is_other(records.columns[position], layout.accepted_values[name], column_map.labels.get(position, {}))
        rows.row_rejections.append(Rejection(failed, LOW_QUALITY, detail))
    quality = rows.columns["quality"].to_numpy(zero_copy_only=False)
    if min_quality is not None:
        detail = f"quality is below {min_quality:g}. For a device with another scale, set the layout's `min_quality`"
        rows.row_rejections.append(Rejection(quality < min_quality, LOW_QUALITY, detail))
    if layout.max_quality is not None:
        detail = f"quality is above {layout.max_quality:g}, so it is on another device's scale. Check the preset"
        rows.row_rejections.append(Rejection(quality > layout.max_quality, IMPLAUSIBLE_VALUE, detail))
    return rows


def not_scanned(
    records: Records, view: EyeView, column_map: ColumnMap, rows: TypedRows, has_other_forms: bool
) -> list[Rejection]:
    """Find the rows that hold no scan, as against one that failed. These do not count against the file."""
    others = {at for other in column_map.views if other is not view for at in other.read}
    own = [name for name, at in view.positions.items() if at not in others]
    measured = [each.name for each in column_map.columns if each.name in own and is_measurement(each)]
    has_measurements = measured or view.points
    if view.eye or view.visit is not None:
        names = [name for name in own if name in (*measured, "quality")] if has_measurements else own
        detail = f"this {'eye' if view.eye else 'visit'}'s measurements are all empty"
    elif has_other_forms and has_measurements:
        names = [name for name in own if name in (*measured, "quality")]
        detail = "the row has no measurement, so it is another form's"
    elif SCAN_DIAMETER in measured and (len(measured) > 1 or view.points):
        names, detail = measured, "the row has no circle and no thickness, so it is another kind of scan"
    elif has_measurements and EYE.name in own and rows.columns[EYE.name].null_count:
        names, detail = [*measured, EYE.name], "the row has no eye and no measurement, so it is no scan"
    else:
        return []
    filled = [
        *(mask_of(rows.columns[name].is_valid()) for name in names),
        *(rejection.mask for name in names for rejection in rows.cell_rejections[name]),
    ]
    empty = np.asarray(~np.any([np.zeros(len(records.numbers), bool), *filled], axis=0))
    if records.points and view.points and empty.any():
        empty &= np.isnan(records.points.at(view.points)).all(axis=1)
    for at in () if records.points else view.points:
        if not empty.any():
            break
        cells = unwrapped(records.columns[at])
        is_text = cells.type == pa.string()
        empty &= is_missing(trimmed(cells)) if is_text else mask_of(cells.is_null(nan_is_null=True))
    return [Rejection(empty, NOT_SCANNED, detail)]


def _other_ids(records: Records, column_map: ColumnMap, view: EyeView) -> pa.Array:
    """Return each labelled id's code, or its label where the code is read as the id."""
    at = view.positions.get(PERSON_ID.name, -1)
    if not (labels := column_map.labels.get(at)):
        return pa.nulls(len(records.numbers), pa.string())
    codes = as_texts(unwrapped(records.columns[at]))
    by_label = uses_labels(PERSON_ID, column_map.layout, labels)
    others, ids = (codes, labels.values()) if by_label else (looked_up(codes, labels), labels.keys())
    # One that is also somebody's id must name that person alone.
    return pc.if_else(pc.is_in(others, pa.array(list(ids), pa.string())), None, others)


def _constant(column: Column, layout: TableLayout) -> pa.Scalar:
    in_own_units = layout.model_copy(update={"units": {}, "negate": ()})
    value, rejections = type_cells(pa.array([layout.constants[column.name]]), column, in_own_units)
    for rejection in rejections:
        if rejection.mask.any():
            raise ConfigurationError(f"In the layout's `constants`, {rejection.detail}.")
    return value[0]


def _is_other(cells: pa.Array, values: tuple[str, ...], labels: Mapping[str, str]) -> np.ndarray:
    """Mark the cells that hold something, but none of `values` as their code or their label."""
    known = set(map(as_code, values))
    known |= {code for code, label in labels.items() if as_code(label) in known}
    others = parse_distinct(unwrapped(cells), Text(""), lambda text: None if as_code(text) in known else text)[0]
    return mask_of(others.is_valid())


def _unfinished(records: Records, column_map: ColumnMap, view: EyeView) -> list[Rejection]:
    """Reject the last row if the file ends in a cell that may be cut short."""
    if (position := records.unfinished) is None or position not in view.read:
        return []
    column = next((each for each in column_map.columns if view.positions.get(each.name) == position), Text("a cell"))
    if column_map.series and position in view.points:
        column = Number(column_map.series.name, 0, column_map.series.high)
    if is_whole(records.columns[position], column, column_map.layout):
        return []
    detail = (
        f"the file ends in this row's {column.name.removeprefix(KEPT)} without a line break, so the value may be "
        "cut short. If the file is complete, add a line break at its end"
    )
    return [Rejection(records.numbers == records.numbers[-1], MALFORMED_ROW, detail)]
