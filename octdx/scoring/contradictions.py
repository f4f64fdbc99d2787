"""Finds the files that repeat many of another's scans with other values. docs/reference/corrections.md has the rules.

One scan with other values may be a rescan. It takes many to show a second export, so each partition counts its own,
and the files are judged by the sums.
"""

from collections.abc import Iterable

import polars as pl
import pyarrow as pa

from octdx.errors import ConfigurationError
from octdx.inputs.file_checks import FEWEST_ROWS_TO_JUDGE
from octdx.schema.rows import PRECEDENCE, SCAN_HASH, to_frame
from octdx.scoring.copies import COPIES, differs_from_first_copy, repeated_scans
from octdx.scoring.corrections import FileOrder
from octdx.stats.reference import Reference

CONTRADICTS = (
    "A file repeats many scans of another file with other values, so one of the two is wrong. Remove or exclude the "
    'wrong one. If later files are meant to correct earlier ones, add to the layout: corrections = "by_time" (or '
    '"by_name", if files can have the same time). If these are real rescans, add: corrections = "none"'
)

_FEWEST_CHANGED = 5
_SAME_SCANS_SHARE = 0.9  # rescans have the same quality far less often, even on a scale of 0 to 10
_FAR_SDS = 0.75  # of the controls' spread, which is several times the noise between two scans of an eye
_COUNTS = ("repeated", "same_scan", "changed", "far")


def count_repeats(
    rows: pa.Table, order: FileOrder, published: pa.Table | None, references: Iterable[Reference | None]
) -> pl.DataFrame:
    """Count each file's scans whose eye and visit an earlier file has too.

    A file whose scans are among the `published` counts as earlier than any other. A `repeated` scan is the `same_scan`
    if it has an earlier one's measurements or quality, and is then `changed` if any value differs. It is `far` if it
    differs more than a rescan would.
    """
    spreads = {
        name: each["sd"]
        for reference in filter(None, references)
        for name, each in reference.measurements.items()
        if name in rows.column_names
    }
    scans = repeated_scans(rows[:0] if order.corrections == "none" else rows, [SCAN_HASH, *spreads])
    scans = scans.filter(pl.col("source_file").n_unique().over("exam") > 1)
    place, known = pl.col("place"), _published_files(scans, published)
    in_order = sorted(order.ranks, key=lambda file: file not in known) if len(scans) else []
    scans = scans.with_row_index("scan").with_columns(
        place=pl.col("source_file").replace_strict(in_order, range(len(in_order)), return_dtype=pl.Int32)
    )
    scans = scans.with_columns(first=place.min().over(COPIES), differs=differs_from_first_copy(scans, place))

    # Scans that came before this one's first copy, and that its own file does not hold as well.
    others = (
        scans.filter("is_usable")
        .group_by(*COPIES, PRECEDENCE.name)
        .agg(pl.min("first", "quality", *spreads), places=place)
    )
    distances = ((pl.col(name) - pl.col(f"{name}_right")).abs() / sd for name, sd in spreads.items())
    replaced = (
        scans.filter("is_usable")
        .join(others, on=["exam", PRECEDENCE.name])
        .filter(pl.col("first_right") < pl.col("first"), ~pl.col("places").list.contains(place))
        .group_by("scan")
        .agg(
            has_same_quality=pl.col("quality").eq_missing(pl.col("quality_right")).any(),
            far=pl.mean_horizontal(pl.lit(None, pl.Float32), *distances).min() > _FAR_SDS,
        )
    )
    is_copy, has_same_quality = place > pl.col("first"), pl.col("has_same_quality").fill_null(False)
    return (
        scans.join(replaced, on="scan", how="left")
        .filter(is_copy | pl.col("has_same_quality").is_not_null())
        .group_by("source_file")
        .agg(
            repeated=pl.len(),
            same_scan=(is_copy | has_same_quality).sum(),
            changed=(pl.col("differs") | has_same_quality).sum(),
            far=pl.sum("far"),
        )
        .with_columns(is_published=pl.col("source_file").is_in(pl.Series(list(known), dtype=pl.String).implode()))
    )


def find_contradicting(counts: Iterable[pl.DataFrame]) -> list[str]:
    """Judge each file by the partitions' counts. New files with few repeats are judged together."""
    files = pl.concat(counts).group_by("source_file").agg(pl.sum(*_COUNTS), pl.all("is_published"))
    is_judged_alone = (pl.col("repeated") >= FEWEST_ROWS_TO_JUDGE) | pl.col("is_published")
    repeated, same_scan, changed, far = (
        pl.sum(name).over(pl.when(is_judged_alone).then("source_file")) for name in _COUNTS
    )
    is_second_export = (same_scan >= _SAME_SCANS_SHARE * repeated) & (changed >= _FEWEST_CHANGED)
    contradicts = (repeated >= FEWEST_ROWS_TO_JUDGE) & (is_second_export | (far > repeated / 2))
    return files.filter(contradicts, pl.col("changed") + pl.col("far") > 0)["source_file"].sort().to_list()


def count_newly_changed(counts: Iterable[pl.DataFrame]) -> int:
    return int(pl.concat(counts).filter(~pl.col("is_published"))["changed"].sum())


def reconcile_files(rows: pa.Table, order: FileOrder) -> pa.Table:
    """Apply corrections among scans that are all in memory, and refuse a file that still contradicts another."""
    rows = order.reject_corrected(rows)
    if len(order.ranks) > 1 and (files := find_contradicting([count_repeats(rows, order, None, ())])):
        raise ConfigurationError(CONTRADICTS, files[0])
    return rows


def _published_files(scans: pl.DataFrame, published: pa.Table | None) -> set[str]:
    """Name the files that have been published, under their own name or, as their scans show, under another."""
    if published is None or scans.is_empty():
        return set()
    known = to_frame(published, ["source_file", SCAN_HASH])
    files = scans.group_by("source_file").agg(is_known=pl.col(SCAN_HASH).is_in(known[SCAN_HASH].implode()).all())
    return {*known["source_file"].drop_nulls().unique(), *files.filter("is_known")["source_file"]}
