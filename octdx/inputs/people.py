"""Reads a list of people, such as those who have withdrawn."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.cells import type_cells
from octdx.inputs.columns.header import Header, header_scorer
from octdx.inputs.formats import open_parser, without_layout
from octdx.inputs.formats.parser import Parser
from octdx.inputs.layout import Layout, TableLayout
from octdx.inputs.rows import SITE_MARK
from octdx.schema.columns import PERSON_ID, SITE
from octdx.schema.scans import mask_of
from octdx.storage import Location


def read_people(location: Location, layout: Layout) -> pa.Array:
    """Return the ids as the scans read with `layout` have them. A row without a readable id is an error.

    One list serves every cohort, so it is in UTF-8 and has octdx's own column names.
    """
    with without_layout(), open_parser(location, TableLayout(), header_scorer([SITE], TableLayout())) as parser:
        try:
            return pa.concat_arrays([pa.array([], pa.string()), *_ids(parser, layout)])
        except OctdxError as error:
            raise type(error)(f"In the list of people: {error}") from None


def _ids(parser: Parser, layout: Layout) -> Iterator[pa.Array]:
    plainly = TableLayout()
    header = Header(parser.header, plainly)
    if (id_at := header.find(PERSON_ID.name, PERSON_ID.aliases)) is None:
        raise ConfigurationError("there is no column person_id. Name it in the first line.")
    site_at = header.find(SITE.name) if layout.ids_per_site else None
    for records in parser.batches(sorted({id_at, id_at if site_at is None else site_at}), {id_at: PERSON_ID}):
        ids, rejections = type_cells(records.columns[id_at], PERSON_ID, plainly, parser.labels.get(id_at, {}))
        rejections = [*records.rejections, *rejections]
        unreadable = np.any([mask_of(ids.is_null()), *(each.mask for each in rejections)], axis=0)
        if unreadable.any():
            at = unreadable.argmax()
            why = next((f": {each.detail}" for each in rejections if each.mask[at]), "")
            raise OctdxError(f"record {records.numbers[at]} has no readable person_id{why}. Correct it.")
        if layout.ids_per_site:
            sites = pa.nulls(len(ids), pa.string()) if site_at is None else records.columns[site_at]
            labels = {} if site_at is None else parser.labels.get(site_at, {})
            both = pa.concat_arrays(with_sites(ids, type_cells(sites, SITE, plainly, labels)[0], layout))
            ids = both.take(np.arange(len(both)).reshape(2, -1).T.ravel()).drop_null()  # in the list's order
        yield ids


def with_sites(ids: pa.Array, sites: pa.Array, layout: Layout) -> list[pa.Array]:
    """Spell each id with its site before it, and also as it is written if it may already have its site."""
    if SITE.name in layout.constants:
        sites = sites.fill_null(type_cells(pa.array([layout.constants[SITE.name]]), SITE, layout)[0][0])
    prefixed = pc.binary_join_element_wise(sites, ids, SITE_MARK)
    has_mark = pc.match_substring(ids, SITE_MARK)
    if (mask_of(prefixed.is_null()) & ~mask_of(has_mark)).any():
        raise ConfigurationError(
            "an id has no site, and this cohort's ids are unique only within one. Fill in a column site, or write "
            f"each id as the results have it, like Leipzig{SITE_MARK}007."
        )
    return [prefixed, pc.if_else(has_mark, ids, None)]
