"""Decides which of a file's columns to read, and refuses a file that lacks what is needed."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from octdx.conditions import Condition
from octdx.errors import ConfigurationError
from octdx.inputs.columns.column_map import ColumnMap, EyeView, map_columns
from octdx.inputs.columns.unread import find_unread
from octdx.inputs.formats.parser import Parser
from octdx.inputs.layout import Layout
from octdx.schema.carrying import BIOMETRY
from octdx.schema.columns import (
    AGE,
    BIRTH_DATE,
    EXAM_DATE,
    EYE,
    PERSON_ID,
    SEX,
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
    awaited: frozenset[str]  # those that the model needs, and that only the people's other scans can give
    unread: Mapping[str, str]  # the file's likely names for columns that it seems to lack


def select(
    parser: Parser,
    condition: Condition,
    layout: Layout,
    choose: ChooseColumns,
    keep: Sequence[str],
    joined: Collection[str],
    carrying: bool = False,
) -> Selection:
    """Choose the columns to read, from those of the file and those that side tables give (`joined`).

    With `carrying`, a file may lack a column that its people's other scans can give.
    """
    column_map = map_columns(parser, condition, layout, keep)
    scanned = tuple(view for view in column_map.views if _is_scan(view, column_map))
    _refuse_shared_measurements(scanned, column_map)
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

    awaited = _awaited(condition, choose, frozenset(available)) if carrying else frozenset()
    available |= awaited
    present = frozenset(choose(frozenset(available)) | available & _SHARED)
    optional = {*layout.constants, *layout.may_be_empty}
    needed = frozenset(name for name in present - optional if _is_refused(choose, frozenset(available - {name})))
    unread = find_unread(parser.header, column_map, {*layout.may_be_empty, *joined})
    return Selection(column_map.only(present), present, needed, present - own, awaited, unread)


def _awaited(condition: Condition, choose: ChooseColumns, available: frozenset[str]) -> frozenset[str]:
    """Name the columns that other scans can give, and without which the file would be refused."""
    lasting = {*BIOMETRY, SEX.name, *([AGE.name] if EXAM_DATE.name in available else [])}
    at_best = available | {each.name for each in condition.columns if each.name in lasting}
    if not _is_refused(choose, available) or _is_refused(choose, at_best):
        return frozenset()
    return frozenset(name for name in at_best - available if _is_refused(choose, at_best - {name}))


def require(available: Collection[str], names: Sequence[str]) -> None:
    """Refuse a file that lacks any of these columns."""
    for name in (name for name in names if name not in available):
        constant = "" if name == PERSON_ID.name else " If it is the same in every row, give it under `constants`."
        raise ConfigurationError(
            f"The file has no column {name}. One of its first lines must name the columns. If this one has "
            f'another name, add to the layout: columns = {{ {name} = "its name" }}.{constant}'
        )


def _is_scan(view: EyeView, column_map: ColumnMap) -> bool:
    """Return whether the view has measurements, most of them its eye's own. One scan with AL_R and AL_L is not two."""
    if view.visit is not None and not _measured(view, column_map):
        return False
    if view.eye is None:
        return True
    numbers = {each.name for each in column_map.columns if isinstance(each, Number | Image)} - _SHARED
    measured = [*(at for name, at in view.positions.items() if name in numbers), *view.points]
    of_other_eye = {at for other in column_map.views if other.eye != view.eye for at in other.read}
    return sum(at not in of_other_eye for at in measured) >= max(len(measured) / 2, 1)


def _measured(view: EyeView, column_map: ColumnMap) -> set[int]:
    names = {each.name for each in column_map.columns if is_measurement(each)}
    return {*(at for name, at in view.positions.items() if name in names), *view.points}


def _refuse_shared_measurements(views: Sequence[EyeView], column_map: ColumnMap) -> None:
    """Refuse a row in which one eye's or visit's values would also be read as another's."""
    for one, other in combinations(views, 2):
        shared = set(one.points) & set(other.points)
        if one.visit != other.visit and _measured(one, column_map) == _measured(other, column_map):
            raise ConfigurationError(
                "The layout's `columns` names several visits, but the same measurements for each. Put {visit} in "
                "the measurements' names too."
            )
        if shared:
            raise ConfigurationError(
                f"Column {min(shared) + 1} is a point of a profile, but its name does not say of which eye, as other "
                "points' names do. Mark every point with its eye."
            )


def _is_refused(choose: ChooseColumns, available: frozenset[str]) -> bool:
    try:
        choose(available)
    except ConfigurationError:
        return True
    return False
