"""Finds the files in which many scans are rejected as `identity_conflict`.

One such scan is a mistyped record. Many show ids that two sites use for different people, or visits that were merged,
and would turn flagged people into ungradable ones. Each partition counts its own, and the files are judged by the sums.
"""

from collections import Counter
from collections.abc import Collection, Iterable

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import ConfigurationError
from octdx.inputs.file_checks import FEWEST_ROWS_TO_JUDGE, FileName, RowCount
from octdx.schema.rows import MEASUREMENT_HASH, to_frame
from octdx.schema.scans import IDENTITY_CONFLICT

type Conflicts = Counter[tuple[FileName, str | None]]  # scans, by file and site

CONFLICTS = (
    "Many scans in a file have another sex, age or site than other scans with the same id. If each site numbers its "
    "own people, add to the layout: ids_per_site = true. If they are from different visits, name the column that tells "
    'those apart, like: columns = { exam_date = "its name" }. If the file corrects an earlier one, remove that one.'
)

_LEAST_SHARE = 0.2  # mistyped records make a few scans in a hundred conflict


def count_conflicts(rejects: pa.Table, hashed: pa.Table, published: pa.Table | None = None) -> Conflicts:
    """Count the rejects in a conflict. `hashed` has the same scans, with the hashes of their measurements.

    People who have a conflict among the `published` scans too are left out. So are those with one scan in two
    files, which cannot be two people's: such a file contradicts the other.
    """
    if (scans := _in_conflict(rejects, "source_file", "site")).is_empty():
        return Counter()
    is_copy = pl.col("source_file").n_unique().over("person_id", "eye", MEASUREMENT_HASH) > 1
    copies = _in_conflict(hashed, "source_file", "eye", MEASUREMENT_HASH).filter(is_copy)
    scans = scans.join(copies, on="person_id", how="anti")
    if published is not None:
        scans = scans.join(_in_conflict(published), on="person_id", how="anti")
    return Counter(scans.select("source_file", "site").iter_rows())


def find_conflicting(conflicts: Conflicts, counts: Iterable[RowCount], published: Collection[str] = ()) -> list[str]:
    """Judge each site's scans in a file, and few ones together. New files take the blame before published ones."""
    if conflicts.total() < FEWEST_ROWS_TO_JUDGE:
        return []
    rows: Conflicts = Counter()
    for each in counts:
        rows[each.file, each.site] += each.rows
    shares = pl.DataFrame(
        [(file, site, scans, conflicts[file, site], file in published) for (file, site), scans in rows.items()],
        {"file": pl.String, "site": pl.String, "scans": pl.Int64, "conflicts": pl.Int64, "is_published": pl.Boolean},
        orient="row",
    )
    alone = pl.when(pl.col("scans") >= FEWEST_ROWS_TO_JUDGE).then("file")
    scans, found = (pl.sum(name).over(alone, "site", "is_published") for name in ("scans", "conflicts"))
    blamed = shares.filter(found >= FEWEST_ROWS_TO_JUDGE, found >= _LEAST_SHARE * scans, pl.col("conflicts") > 0)
    blamed = blamed.filter(~pl.col("is_published") | pl.all("is_published"))
    return blamed["file"].drop_nulls().unique().sort().to_list()


def check_conflicts(rejects: pa.Table, counts: Iterable[RowCount]) -> None:
    """Refuse files whose scans are all in memory, where a first run would."""
    if files := find_conflicting(count_conflicts(rejects, rejects), counts):
        raise ConfigurationError(CONFLICTS, files[0])


def _in_conflict(scans: pa.Table, *columns: str) -> pl.DataFrame:
    return to_frame(scans.filter(pc.equal(scans["reason"], IDENTITY_CONFLICT)), ["person_id", *columns])
