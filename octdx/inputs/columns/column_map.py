"""Maps a condition's columns to their positions in one file, once or for each eye."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from octdx.conditions import Condition
from octdx.errors import ConfigurationError
from octdx.inputs.columns.header import EYES, AbsentColumnError, Header, names_for, split_eye
from octdx.inputs.formats.source import Source
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import BIRTH_DATE, EYE, Category, Column, Series, Text
from octdx.schema.fields import KEPT
from octdx.schema.names import plain


class EyeView(NamedTuple):
    """The positions of one scan's cells in a row. A row that holds both eyes has two of these views."""

    eye: str | None  # None where a column or a constant gives it
    positions: dict[str, int]
    series: list[int] | int | None
    verdicts: dict[str, int]  # the columns of the layout's `quality_ok`

    @property
    def points(self) -> list[int]:
        return [self.series] if isinstance(self.series, int) else self.series or []

    @property
    def read(self) -> set[int]:
        return {*self.positions.values(), *self.points, *self.verdicts.values()}


@dataclass(frozen=True)
class ColumnMap:
    """The positions of a condition's columns in one file."""

    columns: tuple[Column, ...]  # the declared and the kept, whether the file has them or not
    series: Series | None
    layout: TableLayout  # with what the file and its preset add
    views: tuple[EyeView, ...]

    @property
    def names(self) -> set[str]:
        """The names of all the columns that the file or a constant gives."""
        names = {*self.layout.constants, *(name for view in self.views for name in view.positions)}
        if any(view.eye for view in self.views):
            names.add(EYE.name)
        if self.series and any(view.points for view in self.views):
            names.add(self.series.name)
        return names

    @cached_property
    def positions(self) -> list[int]:
        return sorted({position for view in self.views for position in view.read})

    def only(self, names: Collection[str]) -> "ColumnMap":
        """Return a map of only these columns, and the kept ones."""
        views = (
            view._replace(
                positions={name: at for name, at in view.positions.items() if name in names or name.startswith(KEPT)},
                series=view.series if self.series and self.series.name in names else None,
            )
            for view in self.views
        )
        return replace(self, views=tuple(views))


def map_columns(source: Source, condition: Condition, layout: TableLayout, keep: Sequence[str]) -> ColumnMap:
    """Find the condition's columns and the kept ones in a file's header."""
    for what, kind in (("Birth dates", [BIRTH_DATE]), ("Images' paths", condition.images)):
        private = {
            plain(name) for each in kind for name in (each.name, *each.aliases, layout.columns.get(each.name, ""))
        }
        for name in (name for name in keep if plain(name) in private):
            raise ConfigurationError(f"{what} never reach the output. Remove {name!r} from `keep`.")

    eyes: Sequence[str | None] = EYES if _holds_both_eyes(source.header, condition, layout) else [None]
    found = [_view(eye, source.header, condition, layout, keep) for eye in eyes]
    # A study may have measured something in one eye only.
    for name in (name for name in found[0][1] if all(name in absent for _, absent in found)):
        hint = " Leave the eye's mark out of the name." if eyes[0] and split_eye(layout.columns[name])[0] else ""
        raise ConfigurationError(f"{found[0][1][name]}{hint}")
    views = tuple(view for view, _ in found)
    if eyes[0] and views[0].read == views[1].read:  # the marked names are no columns of ours
        views = (views[0]._replace(eye=None),)
    positions = {name: at for view in views for name, at in view.positions.items()}
    for name in positions.keys() & layout.constants.keys():
        raise ConfigurationError(
            f"The layout gives {name} a constant, but the file has that column. Remove the constant, "
            f'or add to the layout: ignore = ["{name}"]'
        )
    columns = (*condition.columns, *(Text(KEPT + name) for name in keep))
    return ColumnMap(columns, condition.series, _for_file(layout, source, columns, positions), views)


def _holds_both_eyes(names: Sequence[str], condition: Condition, layout: TableLayout) -> bool:
    if EYE.name not in (column.name for column in condition.columns) or EYE.name in layout.constants:
        return False
    has_eye = EYE.name not in layout.ignore and Header(names, layout).find(EYE.name, EYE.aliases) is not None
    return not has_eye and any(split_eye(name)[0] for name in names)


def _view(
    eye: str | None, names: Sequence[str], condition: Condition, layout: TableLayout, keep: Sequence[str]
) -> tuple[EyeView, dict[str, AbsentColumnError]]:
    """Find one eye's columns, and the errors for those that the layout names and the file lacks."""
    header = Header(names_for(eye, names) if eye else names, layout)
    found: dict[str, int | None] = {KEPT + name: header.find_by_own_name(name) for name in keep}
    absent, points = {}, None
    for column in (*condition.columns, condition.series):
        try:
            if isinstance(column, Series) and column.name not in layout.ignore:
                points = header.find_series(column)
            elif isinstance(column, Column) and column.name not in layout.ignore:
                found[column.name] = header.find(column.name, column.aliases)
        except AbsentColumnError as error:
            absent[column.name if column else ""] = error
    verdicts = {name: header.find_by_own_name(name) for name in layout.accepted_values}
    for name in (name for name in layout.quality_ok if verdicts[name] is None):
        raise ConfigurationError(f"The layout's `quality_ok` names {name!r}, but the file has no such column.")
    return EyeView(eye, _known(found), points, _known(verdicts)), absent


def _known(positions: dict[str, int | None]) -> dict[str, int]:
    return {name: position for name, position in positions.items() if position is not None}


def _for_file(layout: TableLayout, source: Source, columns: Sequence[Column], positions: dict[str, int]) -> TableLayout:
    """Add to the layout what depends on the file: the preset's signs, and the file's own labels for codes."""
    of_device = layout.preset.negate if layout.preset else ()
    negate = [
        name
        for name in of_device
        if name in positions and plain(split_eye(source.header[positions[name]])[1]) != plain(name)
    ]
    labelled = {}
    for column in columns:
        if isinstance(column, Category) and (labels := source.labels.get(positions.get(column.name, -1))):
            labelled[column.name] = {code: text for code, text in labels.items() if column.value_of(text) is not None}
    return layout.model_copy(update={"negate": (*layout.negate, *negate), "codes": labelled | layout.codes})
