"""Fails input that is too bad to go on with. Each file is judged by its row counts."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from octdx.conditions import Condition
from octdx.errors import OctdxError
from octdx.inputs.doubts import judge_doubts, judge_lacking
from octdx.inputs.fates import Fates, judge_file
from octdx.schema.rows import DOUBTS, REJECTION


class RowCount(NamedTuple):
    """The number of a file's rows that have one rejection and the same doubts. `reason` is None for usable rows."""

    file: str | None
    reason: str | None
    detail: str | None
    rows: int
    doubts: str | None = None  # the reader's, joined by `;`. None for rows that were not judged


def count_rows(*batches: pa.Table) -> list[RowCount]:
    """Count measured scans by file, rejection and doubts."""
    if not batches:
        return []
    keys = ["source_file", *REJECTION.names, DOUBTS.name]
    rows = pa.concat_tables(batch.select(keys) for batch in batches).unify_dictionaries()  # each batch has its own
    return [
        RowCount(row["source_file"], row["reason"], row["detail"], row["count_all"], row[DOUBTS.name] or "")
        for row in rows.group_by(keys, use_threads=False).aggregate([([], "count_all")]).to_pylist()
    ]


def check_files(counts: Iterable[RowCount], condition: Condition) -> int:
    """Fail on no rows at all, or on a file that is mostly invalid or doubtful throughout. Return the rows read."""
    rejections: dict[str | None, Fates] = defaultdict(Counter)
    doubts: dict[str | None, Counter[str]] = defaultdict(Counter)
    judged: Counter[str | None] = Counter()
    for each in counts:
        rejections[each.file][each.reason, each.detail] += each.rows
        if each.doubts is not None and not each.reason:
            judged[each.file] += each.rows
            doubts[each.file].update(dict.fromkeys(each.doubts.split(";"), each.rows))
    if not rejections:
        raise OctdxError("The input has no rows. Check that the export ran.")
    for file, own in rejections.items():
        judge_file(file, own, condition.routine_reasons)
    judge_doubts(sum(doubts.values(), Counter()), judged.total())
    for file, own_doubts in doubts.items():
        judge_doubts(own_doubts, judged[file], file)
    judge_lacking(doubts, judged)
    return sum(own.total() for own in rejections.values())
