"""Input that is too bad to go on with."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import pyarrow as pa

from octdx.conditions import Condition
from octdx.errors import ConfigurationError, OctdxError
from octdx.schema.scans import LOW_QUALITY, NEEDS_LAYOUT

FEWEST_ROWS_TO_JUDGE = 20


class Tally(NamedTuple):
    """How many of a file's rows met one fate. `reason` is None for usable rows."""

    file: str | None
    reason: str | None
    detail: str | None
    rows: int


def tally(rows: pa.Table) -> list[Tally]:
    fates = rows.select(["source_file", "reason", "detail"]).unify_dictionaries()  # each file brings its own
    counts = fates.group_by(fates.column_names, use_threads=False).aggregate([([], "count_all")])
    return [Tally(*row.values()) for row in counts.to_pylist()]


def check_files(tallies: Iterable[Tally], condition: Condition) -> int:
    """Fail on no rows at all, or on a file that is mostly invalid. Returns the rows read."""
    routine = {None, LOW_QUALITY, *condition.routine_reasons}
    by_file: dict[str | None, Counter[tuple[str | None, str | None]]] = defaultdict(Counter)
    for file, reason, detail, rows in tallies:
        by_file[file][reason, detail] += rows
    if not by_file:
        raise OctdxError("The input has no rows. Check that the export ran.")
    for file, fates in by_file.items():
        invalid = Counter({fate: rows for fate, rows in fates.items() if fate[0] not in routine})
        unclear = Counter({fate: rows for fate, rows in fates.items() if fate[0] == NEEDS_LAYOUT})
        # More than stray cells. Where labels are 1 and 2, the few 2s are the only sign that 1 is no case.
        if unclear.total() > min(fates.total() / 2, max(4, fates.total() / 100)):
            raise ConfigurationError(str(unclear.most_common(1)[0][0][1]), file)
        if fates.total() >= FEWEST_ROWS_TO_JUDGE and invalid.total() > fates.total() / 2:
            reason, detail = invalid.most_common(1)[0][0]
            raise OctdxError(
                f"Over half of a file's rows are invalid, most often as {reason}: {detail}. "
                "Correct the file or the layout, or exclude the file.",
                file,
            )
    return sum(fates.total() for fates in by_file.values())


def check_loss(rows_read: int, rows_before: int) -> None:
    if 10 * rows_read <= 9 * rows_before:
        raise OctdxError(
            f"The input has {1 - rows_read / rows_before:.0%} fewer rows than the current run read. Restore the "
            "missing files, or if the loss is meant, run once with --accept-loss (accept_loss=true for the flow)."
        )


def check_not_emptied(rows_used: int, used_before: int) -> None:
    if used_before and not rows_used:
        raise OctdxError(
            "Every scan was rejected, which would empty the published tables. If the quality scale or the circle has "
            "changed, say so in the layout. To see the reasons, score into another output, or use --accept-loss."
        )
