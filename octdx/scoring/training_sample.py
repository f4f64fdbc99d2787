"""Draws the sample that a model learns from. It goes by a hash of each id, and never by files or the order of rows."""

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.inputs.hashing import hash_texts
from octdx.learning.sample import Sample, SampleSize
from octdx.schema.rows import to_frame
from octdx.schema.scans import as_array
from octdx.schema.visit_order import TIMES, visit_order

DRAWN_BY = ["person_id", "label", *TIMES]

# People are taken from each group until they have this many scans. Most are in several groups.
MOST_SCANS = {
    "everyone": 30_000,
    "cases": 10_000,
    "controls": 10_000,
    "returning": 15_000,
    "returning controls": 15_000,
    "rare": 5_000,
}


def draw_sample(scans: pa.Table, is_rare: np.ndarray) -> tuple[Sample | None, np.ndarray]:
    """Return the sample, and a mask of its scans. There is none if it would hold every one of these usable scans."""
    draws = (hash_texts(as_array(scans["person_id"])) >> np.uint64(11)) / 2**53  # as many bits as a float holds
    people = (
        to_frame(scans, DRAWN_BY)
        .select("person_id", "label", visit=visit_order(), draw=pl.Series(draws), rare=pl.Series(is_rare))
        .group_by("person_id")
        .agg(
            pl.first("draw"),
            pl.any("rare"),
            scans=pl.len(),
            cases=(pl.col("label") > 0).any(),
            controls=(pl.col("label") == 0).any(),
            returning=pl.max("visit") > pl.min("visit"),
        )
        .with_columns((pl.col("returning") & pl.col("controls")).alias("returning controls"), everyone=True)
        .sort("draw", "person_id")
        .with_columns(chance=pl.max_horizontal(_chance_in(group, most) for group, most in MOST_SCANS.items()))
    )
    drawn = people.filter(pl.col("draw") < pl.col("chance"))
    is_drawn = to_frame(scans, ["person_id"]).to_series().is_in(drawn["person_id"].implode()).to_numpy()
    size = SampleSize(people=len(drawn), scans=int(is_drawn.sum()), of_people=len(people), of_scans=len(scans))
    return None if is_drawn.all() else Sample(drawn.select("person_id", "draw", "chance"), size), is_drawn


def _chance_in(group: str, most: int) -> pl.Expr:
    """Give a group's people the draw of the first of them for whom there is no room, or 1 if all fit."""
    has_no_room = pl.col(group) & ((pl.col("scans") * pl.col(group)).cum_sum() > most)
    return pl.when(pl.col(group)).then(pl.col("draw").filter(has_no_room).min().fill_null(1))
