"""Decides which of a file's columns to read, and refuses a file that lacks what is needed."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from octdx.conditions import Condition
from octdx.errors import ConfigurationError
from octdx.inputs.columns.column_map import ColumnMap, EyeView, map_columns
from octdx.inputs.columns.header import split_eye
from octdx.inputs.formats.source import Source
from octdx.inputs.layout import Layout
from octdx.schema.columns import (
    AGE,
    BIRTH_DATE,
    EXAM_DATE,
    EYE,
    PERSON_ID,
    SHARED_COLUMNS,
    SITE,
    Image,
    Number,
    is_measurement,
)
from octdx.schema.fields import KEPT

ChooseColumns = Callable[[frozenset[str]], set[str]]
_SHARED = {column.name for column in (*SHARED_COLUMNS, EYE)}


@dataclass(frozen=True)
class Selection:
    """The columns to read from one file, and which of them side tables may fill."""

    column_map: ColumnMap
    present: frozenset[str]  # the columns that are read: from the file, a constant or a side table
    needed: frozenset[str]  # those that the model cannot do without
    fillable: frozenset[str]  # those whose gaps a side table or the fellow eye may fill


def select(
    source: Source,
    condition: Condition,
    layout: Layout,
    choose: ChooseColumns,
    keep: Sequence[str],
    joined: Collection[str],
) -> Selection:
    """Choose the columns to read, from those of the file and those that side tables give (`joined`)."""
    column_map = map_columns(source, condition, layout, keep)
    scanned = tuple(view for view in column_map.views if _is_scan(view, source, condition))
    # Without such a view, the file is refused below for lacking its eye.
    column_map = replace(column_map, views=scanned or (column_map.views[0]._replace(eye=None),))
    measured = {each.name for each in condition.columns if is_measurement(each)}
    own = measured & column_map.names
    # A table's sectors must not replace the scan's profile.
    if column_map.series and column_map.series.name in column_map.names:
        own |= {name for name in measured if name.startswith(f"{column_map.series.prefix}_")}
    available = {name for name in (*column_map.names, *set(joined) - own) if not name.startswith(KEPT)}
    require(available, [column.name for column in condition.columns if column.required])
    require(column_map.names, [SITE.name] if layout.ids_per_site else [])
    if layout.fellow_eye and not (layout.covariates or column_map.views[0].eye):
        raise ConfigurationError(
            "`fellow_eye` takes values from a side table, or from a row that holds both eyes, and this file has a "
            "row for each. Give those values as a table under `covariates`, or remove `fellow_eye`."
        )
    if EXAM_DATE.name not in available:
        available.discard(BIRTH_DATE.name)
    elif BIRTH_DATE.name in available:
        available.add(AGE.name)

    present = frozenset(choose(frozenset(available)) | available & _SHARED)
    optional = {*layout.constants, *layout.may_be_empty}
    needed = frozenset(name for name in present - optional if _is_refused(choose, frozenset(available - {name})))
    return Selection(column_map.only(present), present, needed, present - own)


def require(available: Collection[str], names: Sequence[str]) -> None:
    """Refuse a file that lacks any of these columns."""
    for name in (name for name in names if name not in available):
        constant = "" if name == PERSON_ID.name else " If it is the same in every row, give it under `constants`."
        raise ConfigurationError(
            f"The file has no column {name}. One of its first lines must name the columns. If this one has "
            f'another name, add to the layout: columns = {{ {name} = "its name" }}.{constant}'
        )


def _is_scan(view: EyeView, source: Source, condition: Condition) -> bool:
    """Return whether most measurements are the eye's own. One scan with AL_R and AL_L beside it is not two."""
    if view.eye is None:
        return True
    numbers = {each.name for each in condition.columns if isinstance(each, Number | Image) and each.name not in _SHARED}
    measured = [*(at for name, at in view.positions.items() if name in numbers), *view.points]
    return sum(split_eye(source.header[at])[0] is not None for at in measured) >= max(len(measured) / 2, 1)


def _is_refused(choose: ChooseColumns, available: frozenset[str]) -> bool:
    try:
        choose(available)
    except ConfigurationError:
        return True
    return False
