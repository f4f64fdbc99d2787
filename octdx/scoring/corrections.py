"""Lets later files correct earlier ones, where the layout says so.

docs/reference/corrections.md has the rules in words.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa

from octdx.errors import ConfigurationError
from octdx.inputs.layout import Corrections, Layout
from octdx.schema.rows import FILE_RANK, N_COVARIATES, PRECEDENCE, to_frame, with_columns
from octdx.schema.scans import SUPERSEDED
from octdx.scoring.copies import COPIES, differs_from_first_copy, reject_at, repeated_scans
from octdx.storage import Location, StoredFile, concurrently

CORRECTED = "a later file has this scan too, and the layout's `corrections` lets it win"


class FileOrder(NamedTuple):
    """Which input files are later than which, and what follows from that."""

    corrections: Corrections | None
    ranks: dict[str, int]  # by URL, from the earliest. Files that nothing tells apart have the same

    @classmethod
    def of(cls, files: Iterable[StoredFile], layouts: Iterable[Layout]) -> FileOrder:
        corrections, *others = {layout.corrections for layout in layouts if layout.corrections} or [None]
        if others:
            raise ConfigurationError("The sources differ in `corrections`. Set it once, in the cohort's layout.")
        keys: dict[str, Any] = {
            file.location.url: _name_key(file.location) if corrections == "by_name" else file.modified for file in files
        }
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys.values())))}
        return cls(corrections, {url: ranks[keys[url]] for url in sorted(keys, key=lambda url: (keys[url], url))})

    @classmethod
    def of_rows(cls, rows: pa.Table, *layouts: Layout) -> FileOrder:
        """Look up the files that these rows are from. One file, or a frame, needs no order."""
        urls = to_frame(rows, ["source_file"]).to_series().drop_nulls().unique().to_list()
        return cls.of(concurrently(StoredFile.at, map(Location.of, urls if len(urls) > 1 else [])), layouts)

    def reject_corrected(self, rows: pa.Table) -> pa.Table:
        """Reject each scan whose eye and visit a later file has too, in a form that is at least as fine.

        An earlier copy stays if it agrees with the later ones and has covariates that they lack.
        """
        if self.corrections in (None, "none") or not self.ranks:
            return rows
        files = to_frame(rows, ["source_file"]).to_series()
        rows = with_columns(rows, files.replace_strict(self.ranks, return_dtype=pl.Int32).to_frame(FILE_RANK))
        scans = repeated_scans(rows, [FILE_RANK, N_COVARIATES, "site"])
        rank, covariates = pl.col(FILE_RANK), pl.col(N_COVARIATES)
        last_of_form = pl.when("is_usable").then(rank).otherwise(-1).max().over("exam", PRECEDENCE.name)
        # Another site's scan with other measurements may be another person's, so it is left to conflict.
        is_of_one_site = pl.col("site").filter(rank == pl.col("last_copy")).drop_nulls().n_unique().over("exam") <= 1
        corrected = (
            scans.with_columns(last_of_form=last_of_form, last_copy=rank.max().over(COPIES))
            .with_columns(in_last_copy=pl.when(rank == pl.col("last_copy")).then(covariates).max().over(COPIES))
            .sort(PRECEDENCE.name)
            .filter(
                ((pl.col("last_copy") < pl.col("last_of_form").cum_max().over("exam")) & is_of_one_site)
                | differs_from_first_copy(scans, -rank)
                | ((rank < pl.col("last_copy")) & (covariates <= pl.col("in_last_copy")))
            )
            .filter("is_usable")
        )
        return reject_at(rows, corrected.select("position", reason=pl.lit(SUPERSEDED), detail=pl.lit(CORRECTED)))


def _name_key(file: Location) -> tuple[tuple[str | int, ...], ...]:
    """Order paths so that day-9 comes before day-10, and export.csv before export-2.csv."""
    stem = re.sub(r"(\.[a-z][a-z0-9]*)+$", "", file.url.casefold())
    return tuple(
        tuple(int(each) if place % 2 else each for place, each in enumerate(re.split(r"([0-9]+)", part)))
        for part in stem.split("/")
    )
