"""Reads the list of people whom a clinic has seen."""

from collections.abc import Collection, Iterator
from datetime import date

import polars as pl
import pyarrow as pa

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.cells import type_cells
from octdx.inputs.cells.dates import refuse_swapped_dates
from octdx.inputs.columns.header import Header, header_scorer
from octdx.inputs.formats import open_parser, without_layout
from octdx.inputs.formats.parser import Parser
from octdx.inputs.layout import Layout, TableLayout
from octdx.inputs.people import with_sites
from octdx.schema.columns import PERSON_ID, SITE, Column, Date, Text
from octdx.storage import Location

SEEN_DATE, COHORT = Date("seen_date", aliases=("date_seen",)), Text("cohort")
_COLUMNS: tuple[Column, ...] = (PERSON_ID, SEEN_DATE, COHORT, SITE)


def nobody_seen() -> pl.DataFrame:
    return pl.DataFrame(schema={"person_id": pl.String, "seen_date": pl.Date})


def read_seen(file: Location, layout: Layout, cohort: str, cohorts: Collection[str], latest: date) -> pl.DataFrame:
    """Give each of one cohort's people their last `seen_date`. The ids are as the scans read with `layout` have them.

    A row that cannot be used is an error, since a wrong date or cohort would keep someone from being referred.
    """
    try:
        with without_layout(), open_parser(file, TableLayout(), header_scorer(_COLUMNS[1:], TableLayout())) as parser:
            batches = list(_batches(parser))
        parts = [_of_cohort(_checked(rows, cohorts, latest), cohort, layout) for rows in batches]
    except OctdxError as error:
        raise type(error)(f"The `seen` list cannot be used. {error}", file.url) from None
    return pl.concat([nobody_seen(), *parts]).group_by("person_id").max().sort("person_id")


def _batches(parser: Parser) -> Iterator[pl.DataFrame]:
    layout = TableLayout()
    header = Header(parser.header, layout)
    places = {each.name: at for each in _COLUMNS if (at := header.find(each.name, each.aliases)) is not None}
    if not {PERSON_ID.name, SEEN_DATE.name} <= places.keys():
        raise ConfigurationError("Its first line must name the columns person_id and seen_date.")
    for records in parser.batches(sorted(places.values()), {places[PERSON_ID.name]: PERSON_ID}):
        refuse_swapped_dates(records.columns[places[SEEN_DATE.name]], SEEN_DATE, layout)
        rows = pl.DataFrame({"record": records.numbers, "is_malformed": False})
        for rejection in records.rejections:
            rows = rows.with_columns(pl.col("is_malformed") | pl.Series(rejection.mask))
        for column in _COLUMNS:
            cells = pa.nulls(len(rows), column.type)
            if (at := places.get(column.name)) is not None:
                cells, _ = type_cells(records.columns[at], column, layout, parser.labels.get(at, {}))
            rows = rows.with_columns(pl.Series(column.name, cells))
        yield rows


def _checked(rows: pl.DataFrame, cohorts: Collection[str], latest: date) -> pl.DataFrame:
    is_of_no_cohort = ~pl.col("cohort").is_in(list(cohorts)).fill_null(len(cohorts) == 1)
    mistakes = {
        "cannot be split into its columns. Correct it": pl.col("is_malformed"),
        "has no readable person_id. Correct it": pl.col("person_id").is_null(),
        "has no clear seen_date. Write it like 2026-01-31": pl.col("seen_date").is_null(),
        "has a seen_date in the future. List people once they have been seen": pl.col("seen_date") > latest,
        f"names no cohort of the programme. Give it a column cohort with one of: {', '.join(cohorts)}": is_of_no_cohort,
    }
    for mistake, is_mistaken in mistakes.items():
        if len(mistaken := rows.filter(is_mistaken)):
            raise ConfigurationError(f"Its record {mistaken['record'][0]} {mistake}.")
    return rows


def _of_cohort(rows: pl.DataFrame, cohort: str, layout: Layout) -> pl.DataFrame:
    own = rows.filter(pl.col("cohort").fill_null(cohort) == cohort)
    if not layout.ids_per_site:
        return own.select("person_id", "seen_date")
    ids, sites = (own[name].to_arrow().cast(pa.string()) for name in ("person_id", "site"))
    spellings = (own.select("seen_date", person_id=pl.Series(each)) for each in with_sites(ids, sites, layout))
    return pl.concat(spellings).drop_nulls().select("person_id", "seen_date")
