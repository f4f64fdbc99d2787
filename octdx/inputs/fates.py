"""When a file's rejected rows show that the file, or its layout, is wrong."""

from collections import Counter
from collections.abc import Collection

from octdx.errors import ConfigurationError, OctdxError
from octdx.schema.scans import LOW_QUALITY, NEEDS_LAYOUT, NOT_SCANNED

FEWEST_ROWS_TO_JUDGE = 20

Fates = Counter[tuple[str | None, str | None]]  # rows by reason and detail, which are None for usable ones


def judge_file(file: str | None, fates: Fates, routine_reasons: Collection[str] = ()) -> None:
    routine = {None, LOW_QUALITY, NOT_SCANNED, *routine_reasons}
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
