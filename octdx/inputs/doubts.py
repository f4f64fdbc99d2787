"""What is ordinary in one scan, and a mistake in all of them. The reader marks scans, and the marks are counted."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import pyarrow as pa

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.fates import FEWEST_ROWS_TO_JUDGE
from octdx.schema.columns import Column, Number
from octdx.schema.scans import mask_of

EMPTY, NEGATIVE, UNMATCHED = "empty", "negative", "unmatched"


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
