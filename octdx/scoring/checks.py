"""Input that is too bad to go on with."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from octdx.conditions import Condition
from octdx.errors import OctdxError
from octdx.inputs.doubts import judge_doubts, judge_lacking
from octdx.inputs.fates import Fates, judge_file


class Tally(NamedTuple):
    """How many of a file's rows met one fate. `reason` is None for usable rows."""

    file: str | None
    reason: str | None
    detail: str | None
    rows: int
    doubts: str | None = None  # the reader's, joined by `;`. None for rows that were not judged


def tally(*batches: pa.Table) -> list[Tally]:
    if not batches:
        return []
    fates = pa.concat_tables(rows.select(["source_file", "reason", "detail", "doubts"]) for rows in batches)
    fates = fates.unify_dictionaries()  # each batch brings its own
    counts = fates.group_by(fates.column_names, use_threads=False).aggregate([([], "count_all")])
    return [
        Tally(row["source_file"], row["reason"], row["detail"], row["count_all"], row["doubts"] or "")
        for row in counts.to_pylist()
    ]


def check_files(tallies: Iterable[Tally], condition: Condition) -> int:
    """Fail on no rows at all, or on a file that is mostly invalid or doubtful throughout. Returns the rows read."""
    fates: dict[str | None, Fates] = defaultdict(Counter)
    doubts: dict[str | None, Counter[str]] = defaultdict(Counter)
    judged: Counter[str | None] = Counter()
    for each in tallies:
        fates[each.file][each.reason, each.detail] += each.rows
        if each.doubts is not None and not each.reason:
            judged[each.file] += each.rows
            doubts[each.file].update(dict.fromkeys(each.doubts.split(";"), each.rows))
    if not fates:
        raise OctdxError("The input has no rows. Check that the export ran.")
    for file, own in fates.items():
        judge_file(file, own, condition.routine_reasons)
    judge_doubts(sum(doubts.values(), Counter()), judged.total())
    for file, own_doubts in doubts.items():
        judge_doubts(own_doubts, judged[file], file)
    judge_lacking(doubts, judged)
    return sum(own.total() for own in fates.values())


def check_loss(rows_read: int, rows_before: int) -> None:
    if 10 * rows_read <= 9 * rows_before:
        raise OctdxError(
            f"The input has {1 - rows_read / rows_before:.0%} fewer rows than the current run read. Restore the "
            "missing files, or if the loss is meant, run once with --accept-loss (accept_loss=true for the flow)."
        )


def check_matches(table: str, matched: int, matched_before: int) -> None:
    if matched_before > 0 and 10 * matched <= 9 * matched_before:
        raise OctdxError(
            f"Side table {table} matches {1 - matched / matched_before:.0%} fewer scans than in the current run. "
            "Restore its rows, or if the loss is meant, run once with --accept-loss (accept_loss=true for the flow)."
        )


def check_not_emptied(rows_used: int, used_before: int) -> None:
    if used_before and not rows_used:
        raise OctdxError(
            "Every scan was rejected, which would empty the published tables. If the quality scale or the circle has "
            "changed, say so in the layout. To see the reasons, score into another output, or use --accept-loss."
        )
