"""Maps a condition's columns to their positions in one file, once or for each eye."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from octdx.conditions import Condition
from octdx.errors import ConfigurationError
from octdx.inputs.cells.dates import refuse_swapped_dates
from octdx.inputs.columns.header import EYES, AbsentColumnError, Header, split_eye, visits_in
from octdx.inputs.formats.parser import Parser, Records
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import BIRTH_DATE, EYE, VISIT, Column, Date, Number, Series, Text
from octdx.schema.fields import KEPT
from octdx.schema.names import plain


class EyeView(NamedTuple):
    """The positions of one scan's cells in a row. A row has a view for each eye and visit that it holds."""

    eye: str | None  # None where a column or a constant gives it
    visit: int | None  # likewise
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
    labels: Mapping[int, Mapping[str, str]]  # the file's own value labels, by position

    @property
    def names(self) -> set[str]:
        """The names of all the columns that the file or a constant gives."""
        names = {*self.layout.constants, *(name for view in self.views for name in view.positions)}
        if any(view.eye for view in self.views):
            names.add(EYE.name)
        if any(view.visit is not None for view in self.views):
            names.add(VISIT.name)
        if self.series and any(view.points for view in self.views):
            names.add(self.series.name)
        return names

    @cached_property
    def positions(self) -> list[int]:
        return sorted({position for view in self.views for position in view.read})

    @cached_property
    def read_as(self) -> dict[int, Column | Series]:
        """What each position is read as. A number that is also kept, or is a verdict, is left out: its text counts."""
        columns = {column.name: column for column in self.columns}
        named = [(at, name) for view in self.views for name, at in view.positions.items()]
        as_text = {at for at, name in named if name.startswith(KEPT)}
        as_text |= {at for view in self.views for at in view.verdicts.values()}
        read_as: dict[int, Column | Series] = {
            at: columns[name]
            for at, name in named
            if not name.startswith(KEPT) and not (at in as_text and isinstance(columns[name], Number))
        }
        points = [at for view in self.views if isinstance(view.series, list) for at in view.series]
        return read_as | dict.fromkeys(points, self.series) if self.series and as_text.isdisjoint(points) else read_as

    def batches(self, parser: Parser, others: Iterable[int] = ()) -> Iterator[Records]:
        """Read these columns, and any others, from the file."""
        return map(self._checked, parser.batches(sorted({*self.positions, *others}), self.read_as))

    def _checked(self, records: Records) -> Records:
        for at, column in self.read_as.items():
            if isinstance(column, Date):
                refuse_swapped_dates(records.columns[at], column, self.layout)
        return records

    def only(self, names: Collection[str]) -> ColumnMap:
        """Return a map of only these columns, and the kept ones."""
        views = (
            view._replace(
                positions={name: at for name, at in view.positions.items() if name in names or name.startswith(KEPT)},
                series=view.series if self.series and self.series.name in names else None,
            )
            for view in self.views
        )
        return replace(self, views=tuple(views))


def map_columns(parser: Parser, condition: Condition, layout: TableLayout, keep: Sequence[str]) -> ColumnMap:
    """Find the condition's columns and the kept ones in a file's header."""
    for what, kind in (("Birth dates", [BIRTH_DATE]), ("Images' paths", condition.images)):
        private = {plain(name) for each in kind for name in (each.name, *each.aliases, *layout.names_of(each.name))}
        for name in (name for name in keep if plain(name) in private):
            raise ConfigurationError(f"{what} never reach the output. Remove {name!r} from `keep`.")

    eyes: Sequence[str | None] = EYES if _holds_both_eyes(parser.header, condition, layout) else [None]
    visits: Sequence[str | None] = visits_in(parser.header, layout) or [None]
    found = [_view(eye, visit, parser.header, condition, layout, keep) for visit in visits for eye in eyes]
    series = condition.series and condition.series.name
    # A study may have measured something in one eye, or at one visit, only. But a name for one eye must be there.
    for name in (name for name in layout.columns if any(name in absent for _, absent in found)):
        having = {view.eye for view, _ in found if (view.points if name == series else name in view.positions)}
        lacking = {view.eye for view, absent in found if name in absent} - having
        if not having or (lacking and not isinstance(layout.columns[name], str)):  # an eye's own name is misspelt
            is_marked = eyes[0] and isinstance(given := layout.columns[name], str) and split_eye(given)[0]
            error = next(absent[name] for view, absent in found if name in absent and view.eye in lacking)
            hint = " Leave the eye's mark out of the name." if is_marked else ""
            raise ConfigurationError(f"{error}{hint}")
    views = tuple(view for view, _ in found)
    if eyes[0] and all(right.read == left.read for right, left in zip(views[::2], views[1::2], strict=True)):
        views = tuple(view._replace(eye=None) for view in views[::2])  # the marked names are no columns of ours
    positions = {name: at for view in views for name, at in view.positions.items()}
    for name in positions.keys() & layout.constants.keys():
        raise ConfigurationError(
            f"The layout gives {name} a constant, but the file has that column. Remove the constant, "
            f'or add to the layout: ignore = ["{name}"]'
        )
    columns = (*condition.columns, *(Text(KEPT + name) for name in keep))
    return ColumnMap(columns, condition.series, _with_signs(layout, parser, positions), views, parser.labels)


def _holds_both_eyes(names: Sequence[str], condition: Condition, layout: TableLayout) -> bool:
    if EYE.name not in (column.name for column in condition.columns) or EYE.name in layout.constants:
        return False
    has_eye = EYE.name not in layout.ignore and Header(names, layout).find(EYE.name, EYE.aliases) is not None
    names_eyes = any(not isinstance(given, str) for given in layout.columns.values())
    if has_eye and names_eyes:
        raise ConfigurationError(
            "The layout's `columns` names a column for each eye, but the file has a column eye. Give each one name, "
            'or add to the layout: ignore = ["eye"]'
        )
    return not has_eye and (names_eyes or any(split_eye(name)[0] for name in names))


def _view(
    eye: str | None,
    visit: str | None,
    names: Sequence[str],
    condition: Condition,
    layout: TableLayout,
    keep: Sequence[str],
) -> tuple[EyeView, dict[str, AbsentColumnError]]:
    """Find one eye's columns at one visit, and the errors for those that the layout names and the file lacks."""
    header = Header(names, layout, eye, visit)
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
    return EyeView(eye, None if visit is None else int(visit), _known(found), points, _known(verdicts)), absent


def _known(positions: dict[str, int | None]) -> dict[str, int]:
    return {name: position for name, position in positions.items() if position is not None}


def _with_signs(layout: TableLayout, parser: Parser, positions: dict[str, int]) -> TableLayout:
    """Add to the layout the preset's signs, for the columns that do not have octdx's own name."""
    of_device = layout.preset.negate if layout.preset else ()
    negate = [
        name
        for name in of_device
        if name in positions and plain(split_eye(parser.header[positions[name]])[1]) != plain(name)
    ]
    return layout.model_copy(update={"negate": (*layout.negate, *negate)})
