"""Checks that an id means the same person in every source. Each partition counts its own, and the sums are judged."""

from collections.abc import Iterable
from functools import reduce

import polars as pl
import pyarrow as pa

from octdx.errors import ConfigurationError
from octdx.schema.fields import SOURCE
from octdx.schema.rows import AGE_UNDATED, to_frame
from octdx.schema.visit_order import TIMES, UNORDERED, visit_order
from octdx.scoring.visits import age_at_visit
from octdx.stats.sums import add_up

IDENTIFYING = ["person_id", SOURCE.name, *TIMES, "age", AGE_UNDATED, "sex"]  # the columns that are compared

# Mistyped records make a few ids in a hundred disagree, and ids of unrelated people nine in ten.
_FEWEST_DISAGREEING, _LEAST_SHARE = 5, 0.2
_SAME_AGE = 2  # years: both ages may have been rounded, in different ways

_ARE_OTHER_PEOPLE = (
    "If each site numbers its own people, add to the cohort's layout: ids_per_site = true. Give a source without a "
    'site column its own site, like: layout.constants.site = "Leipzig".'
)
_ARE_THE_SAME = "If they are the same people, check each source's codes for sex, and that age is the age at the visit."
_ARE_UNDATED = "Waves without dates each need a number, like: layout.constants.visit = 2"


def count_shared_ids(rows: pa.Table) -> pl.DataFrame:
    """Count, for each two sources, the ids that both have a sex or an age for, and those on which they disagree."""
    age = age_at_visit().cast(pl.Float64)
    # Each of these stays the same over a person's visits.
    constants = {
        "birth_year": pl.col("exam_date").cast(pl.Int32) / 365.25 - age,
        "age_at_start": age - pl.col("follow_up_years"),
        "age_undated": pl.when(visit_order() == UNORDERED).then(age),
    }
    people = (
        to_frame(rows, IDENTIFYING)
        .drop_nulls("person_id")
        .with_columns(**constants, is_female=pl.col("sex") == "F")
        .group_by("person_id", SOURCE.name)
        .agg(pl.median(*constants), pl.mean("is_female"))
    )

    def gap(name: str) -> pl.Expr:
        return (pl.col(name) - pl.col(f"{name}_right")).abs()

    differences = [gap("is_female") > 0.5, *(gap(name) > _SAME_AGE for name in constants)]
    return (
        people.join(people, on="person_id")
        .filter(pl.col("source") < pl.col("source_right"))
        .with_columns(disagrees=pl.max_horizontal(differences))  # which passes over nulls
        .group_by("source", "source_right")
        .agg(shared=pl.count("disagrees"), disagreeing=pl.sum("disagrees"), undated=differences[-1].sum())
    )


def check_shared_ids(counts: Iterable[pl.DataFrame]) -> None:
    """Fail if the ids that two sources share often disagree on sex or age."""
    pairs = reduce(lambda total, more: add_up(total, more, "source", "source_right"), counts, pl.DataFrame())
    for one, other, shared, disagreeing, undated in sorted(pairs.iter_rows()):
        if disagreeing >= max(_FEWEST_DISAGREEING, _LEAST_SHARE * shared):
            found = f"Many ids that sources {one} and {other} share have another sex or age in each."
            raise ConfigurationError(
                " ".join([found, _ARE_OTHER_PEOPLE, _ARE_THE_SAME, *[_ARE_UNDATED] * bool(undated)])
            )
