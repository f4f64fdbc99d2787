"""What is ordinary in one scan, and a mistake in all of them. The reader marks scans, and the marks are counted."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pyarrow as pa

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.fates import FEWEST_ROWS_TO_JUDGE
from octdx.schema.columns import EXAM_DATE, SCAN_DIAMETER, Column, Number
from octdx.schema.scans import mask_of

EMPTY, NEGATIVE, UNMATCHED = "empty", "negative", "unmatched"
ABSENT, BLANK = "absent", "blank"
# A cohort can do without these, but one file of it cannot.
_IF_LACKING = {
    EXAM_DATE.name: "its scans would count as everyone's earliest",
    SCAN_DIAMETER: "scans on other circles would pass for the model's",
}


def doubts_about(
    values: Mapping[str, pa.Array],
    columns: Iterable[Column],
    needed: Collection[str],
    matched: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    signed = [each.name for each in columns if isinstance(each, Number) and each.mostly_positive]
    gappy = [name for name in needed if name in values and values[name].null_count]
    return {
        **{f"{EMPTY} {name}": mask_of(values[name].is_null()) for name in gappy},
        **{f"{NEGATIVE} {name}": values[name].to_numpy(zero_copy_only=False) < 0 for name in signed},
        **{f"{UNMATCHED} {name}": ~scans for name, scans in matched.items()},
    }


def lacking_in(
    values: Mapping[str, pa.Array], present: Collection[str], allowed: Collection[str]
) -> dict[str, np.ndarray]:
    return {
        f"{BLANK if name in present else ABSENT} {name}": mask_of(values[name].is_null())
        for name in _IF_LACKING
        if name in values and name not in allowed and values[name].null_count
    }


def judge_lacking(doubts: Mapping[str | None, Counter[str]], usable: Counter[str | None]) -> None:
    """Fail a file that lacks what the others have. Both counts are by file."""
    for name, harm in _IF_LACKING.items():
        absent, blank = f"{ABSENT} {name}", f"{BLANK} {name}"
        if sum(own[absent] + own[blank] for own in doubts.values()) == usable.total():
            continue
        for file, own in doubts.items():
            if own[absent] or own[blank] == usable[file] >= FEWEST_ROWS_TO_JUDGE:
                raise ConfigurationError(
                    f"A file has no {name}, though others have, so {harm}. If its column has another name, add to "
                    f'the layout: columns = {{ {name} = "its name" }}. If that is meant, add: '
                    f'may_be_empty = ["{name}"]',
                    file,
                )


def judge_doubts(doubts: Counter[str], usable: int, file: str | None = None) -> None:
    """Of one file's usable scans, or without `file` of the whole input's."""
    if usable < FEWEST_ROWS_TO_JUDGE:
        return
    where = "a file" if file else "the input"
    for doubt, scans in sorted(doubts.items(), reverse=True):  # a failed join before the gaps that it leaves
        kind, _, name = doubt.partition(" ")
        if_meant = f'If that is meant, add to the layout: may_be_empty = ["{name}"]'
        if kind == UNMATCHED and scans == usable and not file:
            raise ConfigurationError(
                f"Side table {name} matches no scan. Check that both write ids alike (007 is not 7), and its eyes, "
                f"dates and `within_days`. {if_meant}"
            )
        if kind == EMPTY and scans == usable:
            raise OctdxError(
                f"The model needs {name}, which is empty throughout {where}, so it would be imputed for everyone "
                f"there. Check the export, and any side table that should give it. {if_meant}",
                file,
            )
        if kind == NEGATIVE and scans > 0.75 * usable:
            raise ConfigurationError(
                f"{name} is positive in nearly all eyes, but negative in most of {where}. If its sign is the other "
                f'way round, add to the layout: negate = ["{name}"]. If the layout or its preset does so, undo that.',
                file,
            )
