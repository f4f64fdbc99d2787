"""Reads a standard population: age groups, with or without sex, and how many people each has."""

import re
from collections.abc import Iterator
from itertools import combinations, islice

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.cells import type_cells
from octdx.inputs.cells.texts import trimmed, unwrapped
from octdx.inputs.columns.header import Header
from octdx.inputs.formats import open_parser, without_layout
from octdx.inputs.formats.header_row import SURE
from octdx.inputs.formats.parser import Parser
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import AGE, SEX, Column, Number, Text
from octdx.schema.names import plain
from octdx.stats.rates import Cell
from octdx.storage import Location

AGE_BAND = Text("age_band", aliases=("age_group", "age"))
POPULATION = Number("population", 0, aliases=("weight", "count", "n"))
MOST_CELLS = 250
_BAND = re.compile(r"(\d+)\s*(?:(?:-|–|to)\s*(\d+)|(\+|and over|or more))?")
_BAD_BAND = "its age_band is not like 50-54, 85+ or 0 (for <1). Leave out any row of totals"
_BAD_CELLS = (
    "its population is not a number like 9800 or 8.5, without a thousands mark",
    "its sex is not F or M. Leave out any row for both",
)
_FORM = "It needs the columns age_band (like 50-54 or 85+) and population, and may have sex (F or M)."


def read_standard(file: Location) -> list[Cell]:
    """Read and check the age groups, and return those with people in them."""
    names = {plain(name) for name in (POPULATION.name, *POPULATION.aliases)}
    try:
        with (
            without_layout(),
            open_parser(file, TableLayout(), lambda row: SURE * bool(names & set(map(plain, row)))) as parser,
        ):
            rows = list(islice(_cells(parser), 10 * MOST_CELLS))
        cells = [cell for cell in rows if cell.population]
        if not 0 < len(cells) <= MOST_CELLS or len(rows) == 10 * MOST_CELLS:
            raise ConfigurationError(f"It must have from 1 to {MOST_CELLS} rows with people in them.")
        for one, other in combinations(cells, 2):
            if one.sex == other.sex and one.low < other.high and other.low < one.high:
                raise ConfigurationError(f"Two of its rows hold the age {max(one.low, other.low):g}. Remove one.")
        _refuse_gaps(rows, min(cell.low for cell in cells), max(cell.high for cell in cells))
    except OctdxError as error:
        raise type(error)(f"The standard population cannot be used. {error}", file.url) from None
    return sorted(cells)


def _refuse_gaps(rows: list[Cell], low: float, high: float) -> None:
    """Refuse a gap between age groups, whose people would drop out of every standardised rate.

    A table of one sex has no gap for the other.
    """
    for sex in sorted({row.sex or "" for row in rows}):
        for age in range(int(low), int(min(high, AGE.high + 1))):
            if not any((row.sex or "") == sex and row.low <= age < row.high for row in rows):
                whose = f" for sex {sex}" if sex else ""
                raise ConfigurationError(f"No row holds the age {age}{whose}. Add one, with 0 if it has nobody.")


def _refuse_thousands(texts: list[str]) -> None:
    """Refuse what seems to be a thousands mark: 10.400 beside 980 is not a weight of 10.4."""
    pointed = [text for text in texts if "." in text]
    whole = [int(text) for text in texts if text.isdecimal()]
    is_grouped = pointed and all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text) for text in pointed)
    if is_grouped and max(whole, default=0) > min(99, max(map(float, pointed))):
        raise ConfigurationError(f"The population {pointed[0]} seems to have a thousands mark. Write digits alone.")


def _cells(parser: Parser) -> Iterator[Cell]:
    layout = TableLayout()
    header, columns = Header(parser.header, layout), list[Column]((AGE_BAND, POPULATION, SEX))
    places = {each.name: at for each in columns if (at := header.find(each.name, each.aliases)) is not None}
    if not {AGE_BAND.name, POPULATION.name} <= places.keys():
        raise ConfigurationError(_FORM)
    for records in parser.batches(sorted(places.values())):
        typed = [
            type_cells(records.columns[at], each, layout, parser.labels.get(at, {}))
            for each in columns
            if (at := places.get(each.name)) is not None
        ]
        _refuse_thousands(trimmed(unwrapped(records.columns[places[POPULATION.name]])).drop_null().to_pylist())
        rows = zip(*(cells.to_pylist() for cells, _ in typed), strict=True)
        for at, row in enumerate(rows):
            band = _BAND.fullmatch(row[0] or "")
            rejections = [
                *(rejection.detail for rejection in records.rejections if rejection.mask[at]),
                *([_BAD_BAND] if not band or int(band[2] or band[1]) < int(band[1]) else []),
                *(why for why, cell in zip(_BAD_CELLS, row[1:], strict=False) if cell is None),
            ]
            if rejections or not band:
                raise ConfigurationError(f"Its record {records.numbers[at]} cannot be read: {rejections[0]}.")
            high = AGE.high + 1 if band[3] else int(band[2] or band[1]) + 1
            yield Cell(int(band[1]), high, row[2] if SEX.name in places else None, row[1])
