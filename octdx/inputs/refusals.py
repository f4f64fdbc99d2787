"""The rules by which a file, or a group of small files, is refused. Each looks only at row counts."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Self

from octdx.conditions import Condition
from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.cells.codes import UNKNOWN_LABEL
from octdx.inputs.cells.numbers import what_to_do_about
from octdx.inputs.columns.unread import advise_on_unread
from octdx.inputs.marks import (
    EMPTY,
    FAIR_ON_LOWER_SCALE,
    HIGHER_SCALE,
    LOWER_SCALE,
    NEGATIVE,
    PILED,
    REPEATED,
    UNCARRIED,
    UNMATCHED,
    UNRATED,
    UNREAD,
)
from octdx.learning.covariates import require_covariates
from octdx.schema.columns import SCAN_DIAMETER
from octdx.schema.scans import LOW_QUALITY, NEEDS_LAYOUT, NOT_SCANNED

FEWEST_ROWS_TO_JUDGE = 20
_SMALLEST_SHARE = 0.02  # of usable scans, for a pile of codes or undated repeats to count
_IF_MEANT = 'If that is meant, add to the layout: may_be_empty = ["{}"]'

RowsByCause = Counter[tuple[str | None, str | None]]  # by reason and detail, which are None for usable rows


@dataclass(repr=False)
class Counts:
    """The row counts of some scans that are judged together. The withdrawn are only in `causes`, as usable."""

    causes: RowsByCause = field(default_factory=Counter)
    usable: int = 0
    rejected: int = 0
    marks: Counter[str] = field(default_factory=Counter)  # of the usable scans
    rejected_marks: Counter[str] = field(default_factory=Counter)

    @classmethod
    def joining(cls, parts: Iterable[Self]) -> Self:
        joined = cls()
        for part in parts:
            joined.usable += part.usable
            joined.rejected += part.rejected
            joined.causes.update(part.causes)
            joined.marks.update(part.marks)
            joined.rejected_marks.update(part.rejected_marks)
        return joined

    @property
    def rows(self) -> int:
        return self.causes.total()

    def marked(self, kind: str) -> dict[str, int]:
        """Count the usable scans with each mark of one kind, by what the mark is about."""
        split = ((*mark.partition(" "), scans) for mark, scans in sorted(self.marks.items()))
        return {about: scans for own, _, about, scans in split if own == kind}


def find_unclear(causes: RowsByCause) -> OctdxError | None:
    """Find cells that need a layout entry, beyond stray ones."""
    unclear = Counter({cause: rows for cause, rows in causes.items() if cause[0] == NEEDS_LAYOUT})
    # Where labels are 1 and 2, the few 2s are the only sign that 1 is no case.
    if unclear.total() > min(causes.total() / 2, max(4, causes.total() / 100)):
        return ConfigurationError(str(unclear.most_common(1)[0][0][1]))
    # A label is no slip of the hand, and the few rows that have it may be all of the cases.
    return next((ConfigurationError(str(detail)) for _, detail in unclear if UNKNOWN_LABEL in str(detail)), None)


def find_invalid(
    causes: RowsByCause, routine_reasons: Collection[str] = (), fewest: int = FEWEST_ROWS_TO_JUDGE
) -> OctdxError | None:
    routine = {None, LOW_QUALITY, NOT_SCANNED, *routine_reasons}
    invalid = Counter({cause: rows for cause, rows in causes.items() if cause[0] not in routine})
    if causes.total() < fewest or invalid.total() <= causes.total() / 2:
        return None
    reason, detail = invalid.most_common(1)[0][0]
    return OctdxError(
        f"Over half of a file's rows are invalid, most often as {reason}: {detail}. "
        "Correct the file or the layout, or exclude the file."
    )


def find_uncarried(counts: Counts) -> OctdxError | None:
    """Find a needed column that a file lacks, unless other visits gave half of its scans a value."""
    lacking = [name for name, scans in counts.marked(UNCARRIED).items() if scans > counts.usable / 2]
    try:
        require_covariates(lacking, frozenset())
    except ConfigurationError as error:
        return error
    return None


def find_unmatched(counts: Counts) -> OctdxError | None:
    """Find a side table that matches none of the input's scans."""
    for name, scans in counts.marked(UNMATCHED).items():
        if scans == counts.usable >= FEWEST_ROWS_TO_JUDGE:
            return ConfigurationError(
                f"Side table {name} matches no scan. Check that both write ids alike (007 is not 7), and its eyes, "
                f"dates and `within_days`. {_IF_MEANT.format(name)}"
            )
    return None


def find_gaps(counts: Counts, where: str, fewest: int = FEWEST_ROWS_TO_JUDGE) -> OctdxError | None:
    """Find a column that holds a code for no value, or that is needed and holds nothing."""
    if counts.usable < fewest:
        return None
    for about, scans in counts.marked(PILED).items():
        if scans >= _SMALLEST_SHARE * counts.usable:
            code, _, name = about.partition(" ")
            return ConfigurationError(
                f"In {where}, {name} is {code} far more often than any value near it, so that looks like a code for "
                f"no value. {what_to_do_about(name, code)}. For a side table, put it in that table's section."
            )
    for name, scans in counts.marked(EMPTY).items():
        is_absent = counts.marked(UNCARRIED).get(name, 0) > counts.usable / 2  # which `find_uncarried` explains
        if scans == counts.usable and not is_absent:
            return OctdxError(
                f"The model needs {name}, which is empty throughout {where}, so it would be imputed for everyone "
                "there. Check the export, and any side table that should give it. A placeholder such as the birth "
                f"date 1900-01-01 counts as empty, like a code in the layout's `missing`. {_IF_MEANT.format(name)}"
            )
    return None


def find_merged_repeats(counts: Counts, where: str) -> OctdxError | None:
    """Find eyes with several scans that would count as one exam, beside an unread column that may tell them apart."""
    for about in counts.marked(UNREAD):
        column, _, name = about.partition(" ")
        share, told = (0.5, "circles") if column == SCAN_DIAMETER else (_SMALLEST_SHARE, "visits")
        if counts.marks[REPEATED] > share * counts.usable:
            return ConfigurationError(
                f"Eyes in {where} have several scans that would count as one exam, and a column that seems to give "
                f"their {told} is not read. {advise_on_unread(column, name, 'may_be_empty')}"
            )
    return None


def find_implausible(
    counts: Counts, condition: Condition, where: str, fewest: int = FEWEST_ROWS_TO_JUDGE
) -> OctdxError | None:
    """Find values that no group of people would give: another scale or sign, or what the condition knows of."""
    marks = counts.marks + counts.rejected_marks
    rated = counts.usable + counts.rejected - marks[UNRATED]
    # Scans that are poor on the smaller scale too are rightly ungradable.
    is_lower = marks[LOWER_SCALE] > 0.9 * rated and marks[FAIR_ON_LOWER_SCALE] > rated / 3
    if rated >= fewest and (is_lower or marks[HIGHER_SCALE] > rated / 2):
        harm, top, cut = ("all would be ungradable", 10, 6) if is_lower else ("poor scans would pass", 100, 45)
        return ConfigurationError(
            f"In {where}, quality seems to be on another scale than the cut, so {harm}. Give such files a source of "
            f"their own, whose layout has their device's `preset` or a cut on their scale. For 0 to {top}, that is "
            f"like: min_quality = {cut}. "
            'If the scale is right, add to the layout: as_measured = ["quality"]'
        )
    if counts.usable < fewest:
        return None
    for name, scans in counts.marked(NEGATIVE).items():
        if scans > 0.75 * counts.usable:
            return ConfigurationError(
                f"{name} is positive in nearly all eyes, but negative in most of {where}. If its sign is the other "
                f'way round, add to the layout: negate = ["{name}"]. If the layout or its preset does so, undo that. '
                "If it comes from a side table, put that line in the table's section. "
                "Files whose sign differs from the others' need a source of their own."
            )
    fault = condition.find_implausible(counts.marks, counts.usable, is_suspect=fewest < FEWEST_ROWS_TO_JUDGE)
    return ConfigurationError(f"In {where}, {fault}") if fault else None
