"""Carries biometry, sex and birth date from a person's scans to their scans that lack them.

`find_carried` compares all of some people's rows, and `with_carried` fills a batch of scans with what it found.
docs/reference/side-tables.md has the rules in words.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.inputs.cells.dates import ages_at
from octdx.inputs.covariates.matching import KEYS, Matches, SideRows
from octdx.inputs.layout import Layout
from octdx.inputs.marks import GAP_MARKS, mark_uncarried, mark_unusual
from octdx.schema.carrying import BIOMETRY, CARRIED, LASTING, ORIGINS, Origin, origin_of
from octdx.schema.columns import AGE, AXIAL_LENGTH, BIRTH_DATE, EXAM_DATE, SEX, Column, Number
from octdx.schema.rows import AGE_UNDATED, to_frame
from octdx.schema.scans import Scans, as_array, mask_of
from octdx.scoring.visits import age_at_visit, may_be_two_people

COMPARED = (*KEYS, AGE.name, AGE_UNDATED, *LASTING, *ORIGINS)  # the columns that `find_carried` needs
_IS_DOUBTFUL = "is_doubtful"
_SAME_BIRTH_DAYS = 400  # allows for ages in whole years
# Each scan finds the disc a little differently, so equally near values are averaged however far apart they are.
_COLUMNS: dict[str, Column] = {name: Number(name, repeatability=np.inf) for name in BIOMETRY} | {
    each.name: each for each in (SEX, BIRTH_DATE, AXIAL_LENGTH)
}


def carry_across(batches: Iterable[Scans]) -> list[Scans]:
    """Carry values among scans that are all in memory."""
    if not (batches := list(batches)):
        return []
    carried = find_carried(pa.concat_tables(compared_columns(scans.table) for scans in batches))
    return [with_carried(scans, carried) for scans in batches]


def needing(covariates: Sequence[str], layout: Layout, scans: Scans) -> Scans:
    """Mark the scans' gaps as a reader would for a model that needs these covariates."""
    values = {name: as_array(scans.table[name]) for name in covariates}
    needed = values.keys() - {*layout.constants, *layout.may_be_empty}
    marks = mark_unusual(values, (), needed, {}) | mark_uncarried(values, values.keys() - scans.present)
    return replace(scans, marks=scans.marks | marks)


def compared_columns(rows: pa.Table) -> pa.Table:
    return rows.select([name for name in COMPARED if name in rows.column_names])


def find_carried(rows: pa.Table) -> pl.DataFrame:
    """Find what changes for each eye and visit: the values that it takes and their distance in days, or its doubt."""
    scans = to_frame(rows, COMPARED)
    names = [
        name for name in LASTING if scans.select(_has(name, Origin.LACKS).any() & _has(name, Origin.GIVES).any()).item()
    ]
    is_distant = pl.any_horizontal(_has(name, Origin.DISTANT) for name in BIOMETRY)
    is_concerned = pl.any_horizontal(is_distant, *(_has(name, Origin.LACKS) for name in names))
    scans = scans.filter(pl.col("person_id").is_in(pl.col("person_id").filter(is_concerned).drop_nulls().implode()))
    if scans.is_empty():
        return pl.DataFrame()
    scans = _as_read(scans).with_columns(_is_doubtful().alias(_IS_DOUBTFUL))
    givers = scans.filter(~pl.col(_IS_DOUBTFUL)).with_columns(pl.col(BIRTH_DATE.name).min().over("person"))
    takers = (
        scans.filter(pl.when(_IS_DOUBTFUL).then(is_distant).otherwise(is_concerned))
        .group_by(*KEYS, _IS_DOUBTFUL)
        .agg(_has(name, Origin.LACKS).any().alias(_lacks(name)) for name in LASTING)
    )
    return (
        takers.hstack(_nearest_values(givers, takers))
        .select(
            *KEYS,
            _IS_DOUBTFUL,
            *(pl.when(_lacks(name)).then(each).alias(each) for name in LASTING for each in (name, _days_to(name))),
        )
        .filter(pl.any_horizontal(_IS_DOUBTFUL, pl.col(LASTING).is_not_null()))
    )


def changes_for(rows: pa.Table, carried: pl.DataFrame) -> pl.DataFrame:
    """Select the part of what was found that concerns these rows."""
    if carried.is_empty():
        return carried
    return carried.join(to_frame(rows, KEYS), on=KEYS, how="semi", nulls_equal=True)


def with_carried(scans: Scans, carried: pl.DataFrame) -> Scans:
    """Fill the scans' gaps with what was found, and note it. A doubtful id loses what it had from other visits."""
    if carried.is_empty():
        return scans
    table, notes = scans.table, dict(scans.notes)
    found = to_frame(table, KEYS).join(carried, on=KEYS, how="left", nulls_equal=True, maintain_order="left")
    marks = dict(scans.marks)
    for name in (name for name in LASTING if origin_of(name) in table.column_names):
        origin = as_array(table[origin_of(name)]).fill_null(Origin.KEEPS).to_numpy()
        is_near = ~mask_of((found[_days_to(name)] > scans.within_days.get(name, np.inf)).to_arrow())
        filled, values = name, found[name].to_arrow().cast(_COLUMNS[name].type)
        if name == BIRTH_DATE.name:
            filled, values = AGE.name, _plausible_ages(values, as_array(table[EXAM_DATE.name]))
        gains = (origin == Origin.LACKS) & is_near & mask_of(values.is_valid())
        loses = (origin == Origin.DISTANT) & found[_IS_DOUBTFUL].fill_null(False).to_numpy()
        column = pc.if_else(gains, values, pc.if_else(loses, None, as_array(table[filled])))
        table = table.set_column(table.column_names.index(filled), filled, column)
        notes[f"{name}_{CARRIED}"] = (notes.get(f"{name}_{CARRIED}", False) | gains) & ~loses
        for mark in marks.keys() & {f"{kind} {filled}" for kind in GAP_MARKS}:
            marks[mark] = mask_of(column.is_null())
    return replace(scans, table=table, notes=notes, marks=marks)


def _has(name: str, origin: Origin) -> pl.Expr:
    return pl.col(origin_of(name)).cast(pl.Int8).eq_missing(origin.value)


def _lacks(name: str) -> str:
    return f"lacks {name}"


def _days_to(name: str) -> str:
    return f"days to {name}"


def _as_read(scans: pl.DataFrame) -> pl.DataFrame:
    """Leave each scan only the values that it may give, so that nothing is carried twice.

    A birth date is never stored, so it is worked out again, to within 18 days, from the age that it gave.
    """
    days_old = ((pl.col(AGE.name).cast(pl.Float64) + 0.048) * 365.25).round()  # an age is cut off at its tenth
    return scans.with_columns(birth_date=pl.col(EXAM_DATE.name) - pl.duration(days=days_old)).with_columns(
        *(pl.when(_has(name, Origin.GIVES)).then(name).alias(name) for name in LASTING),
        age=pl.when(~_has(BIRTH_DATE.name, Origin.LACKS)).then(age_at_visit()),
        person="person_id",
    )


def _is_doubtful() -> pl.Expr:
    born = pl.col(BIRTH_DATE.name)
    has_two_births = (born.max() - born.min()).dt.total_days().over("person") > _SAME_BIRTH_DAYS
    return may_be_two_people() | has_two_births.fill_null(False)


def _nearest_values(givers: pl.DataFrame, takers: pl.DataFrame) -> list[pl.Series]:
    """Look each value up as in a side table, whose rows are the other scans."""
    schema = SideRows.no_rows(list(_COLUMNS.values())).schema
    rows = givers.with_columns(reason=None).select(schema.names).to_arrow().cast(schema)
    keys = {name: takers[name].to_arrow().cast(schema.field(name).type) for name in KEYS}
    matches = Matches(SideRows(rows, list(_COLUMNS.values())), keys)
    found = {name: matches.look_up(name, any_time=True) for name in LASTING}
    return [
        *(pl.Series(name, each.values) for name, each in found.items()),
        *(pl.Series(_days_to(name), each.days_apart, nan_to_null=True) for name, each in found.items()),
    ]


def _plausible_ages(born: pa.Array, exam_dates: pa.Array) -> pa.Array:
    ages, implausible = ages_at(born, exam_dates)
    return pc.if_else(np.any([each.mask for each in implausible], axis=0), None, ages)
