"""Decides which of a file's columns to read, and refuses a file that lacks what is needed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from octdx.conditions import Condition
from octdx.errors import ConfigurationError
from octdx.inputs.header import Header, plain
from octdx.inputs.layout import Layout
from octdx.schema.columns import AGE, BIRTH_DATE, EYE, SHARED_COLUMNS

ChooseColumns = Callable[[frozenset[str]], set[str]]
CARRIED = "keep:"  # sets a carried column apart from a declared one of the same name
_SHARED = {column.name for column in (*SHARED_COLUMNS, EYE)}


@dataclass(frozen=True)
class Selection:
    """Where one file holds what is to be read."""

    positions: dict[str, int]
    series: list[int] | int | None
    present: frozenset[str]


def select(
    names: Sequence[str], condition: Condition, layout: Layout, choose: ChooseColumns, keep: Sequence[str]
) -> Selection:
    header, declared = Header(names, layout), condition.series
    columns = [column for column in condition.columns if column.name not in layout.ignore]
    found = {column.name: header.find(column.name, column.aliases) for column in columns}
    positions = {name: position for name, position in found.items() if position is not None}
    for name in positions.keys() & layout.constants.keys():
        raise ConfigurationError(
            f"The layout gives {name} a constant, but the file has that column. Remove the constant, "
            f'or add to the layout: ignore = ["{name}"]'
        )
    available = {*positions, *layout.constants}
    for column in condition.columns:
        if column.required and column.name not in available:
            raise ConfigurationError(
                f"The file has no column {column.name}. Its first line must name the columns. If this one has "
                f'another name, add to the layout: columns = {{ {column.name} = "its name" }}'
            )
    if AGE.name in available or "exam_date" not in available:
        available.discard(BIRTH_DATE.name)
    elif BIRTH_DATE.name in available:
        available.add(AGE.name)
    points = None
    if declared and declared.name not in layout.ignore and (points := header.find_series(declared)) is not None:
        available.add(declared.name)

    present = frozenset(choose(frozenset(available)) | available & _SHARED)
    positions = {name: position for name, position in positions.items() if name in present}
    birth_names = set(map(plain, (BIRTH_DATE.name, *BIRTH_DATE.aliases, layout.columns.get(BIRTH_DATE.name, ""))))
    for name in keep:
        if plain(name) in birth_names:
            raise ConfigurationError(f"Birth dates never reach the output. Remove {name!r} from `keep`.")
        if (position := header.find_carried(name)) is not None:
            positions[CARRIED + name] = position
    return Selection(positions, points if declared and declared.name in present else None, present)
