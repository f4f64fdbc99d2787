"""Reads a standard population: age groups, with or without sex, and how many people each has."""

import re
from collections.abc import Iterator
from itertools import combinations

import numpy as np

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.cells import type_cells
from octdx.inputs.formats import open_source
from octdx.inputs.formats.heading import SURE
from octdx.inputs.formats.source import Source
from octdx.inputs.header import Header
from octdx.inputs.layout import TableLayout
from octdx.schema.columns import AGE, SEX, Column, Number, Text
from octdx.schema.names import plain
from octdx.stats.rates import Cell
from octdx.storage import Location

AGE_BAND = Text("age_band", aliases=("age_group", "age"))
POPULATION = Number("population", 0, aliases=("weight", "count", "n"))
MOST_CELLS = 250
_BAND = re.compile(r"(\d+)\s*(?:(?:-|–|to)\s*(\d+)|(\+|and over|or more))?")
_FORM = "It needs the columns age_band (like 50-54 or 85+) and population, and may have sex (F or M)."


def read_standard(file: Location) -> list[Cell]:
    names = {plain(name) for name in (POPULATION.name, *POPULATION.aliases)}
    try:
        with open_source(file, TableLayout(), lambda row: SURE * bool(names & set(map(plain, row)))) as source:
            cells = [cell for cell in _cells(source) if cell.population]
        if not 0 < len(cells) <= MOST_CELLS:
            raise ConfigurationError(f"It must have from 1 to {MOST_CELLS} rows with people in them.")
        for one, other in combinations(cells, 2):
            if one.sex == other.sex and one.low < other.high and other.low < one.high:
                raise ConfigurationError(f"Two of its rows hold the age {max(one.low, other.low):g}. Remove one.")
    except OctdxError as error:
        raise type(error)(f"The standard population cannot be used. {error}", file.url) from None
    return sorted(cells)


def _cells(source: Source) -> Iterator[Cell]:
    layout = TableLayout()
    header, columns = Header(source.header, layout), list[Column]((AGE_BAND, POPULATION, SEX))
    places = {each.name: at for each in columns if (at := header.find(each.name, each.aliases)) is not None}
    if not {AGE_BAND.name, POPULATION.name} <= places.keys():
        raise ConfigurationError(_FORM)
    for records in source.batches(sorted(places.values())):
        typed = [
            type_cells(records.columns[places[each.name]], each, layout) for each in columns if each.name in places
        ]
        is_sound = ~np.any([np.zeros(len(records.numbers), bool), *(fault.cells for fault in records.faults)], axis=0)
        rows = zip(*(cells.to_pylist() for cells, _ in typed), strict=True)
        for number, sound, row in zip(records.numbers, is_sound, rows, strict=True):
            if (
                not sound
                or None in row
                or not (band := _BAND.fullmatch(row[0]))
                or int(band[2] or band[1]) < int(band[1])
            ):
                raise ConfigurationError(f"Its record {number} cannot be read. {_FORM}")
            high = AGE.high + 1 if band[3] else int(band[2] or band[1]) + 1
            yield Cell(int(band[1]), high, row[2] if SEX.name in places else None, row[1])
