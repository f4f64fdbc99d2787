"""Finds a column that is not read, although its name suggests that it tells an eye's scans apart."""

import re
from collections.abc import Collection, Sequence

from octdx.inputs.columns.column_map import ColumnMap
from octdx.schema.columns import EXAM_DATE, SCAN_DIAMETER, UNDATED_TIMES, VISIT
from octdx.schema.fields import KEPT

# In a name's words, in lower case and joined by spaces.
_SUGGESTS = {
    EXAM_DATE.name: r"date\b|datetime|datum|fecha|timestamp|\b(dt|dos|examined|acquired|scanned)\b|"
    r"\b(exam\w*|scan|acq\w*|study|capture|test) (time|day)\b",
    VISIT.name: r"\b(visit|wave|session|timepoint|time point|round|follow ?up|month|year)\b",
    SCAN_DIAMETER: r"diam|durchmesser|\b(circle|ring)\b",
}
_OTHER_MEANINGS = r"birth|born|geburt|naiss|nacim|\b(age|disc|cup|pupil|export\w*|print\w*|report\w*|updat\w*|death)\b"
_QUOTABLE = re.compile(r"[\w \[\]().:/-]{1,40}")


def find_unread(header: Sequence[str], column_map: ColumnMap, may_be_empty: Collection[str] = ()) -> dict[str, str]:
    """Give the file's likely names for its dates or visits, and for its circles, where nothing else gives those."""
    waived, declared = {*column_map.layout.ignore, *may_be_empty}, {column.name for column in column_map.columns}
    wanted = _SUGGESTS.keys() & declared - column_map.names - waived
    if column_map.names & {EXAM_DATE.name, *UNDATED_TIMES} or EXAM_DATE.name in waived:
        wanted -= {EXAM_DATE.name, VISIT.name}
    read = {at for view in column_map.views for name, at in view.positions.items() if not name.startswith(KEPT)}
    read |= {at for view in column_map.views for at in view.points}
    unread = {name: _words(name) for at, name in enumerate(header) if wanted and at not in read}
    found: dict[str, str] = {}
    for name, words in unread.items():
        for column in sorted(wanted):
            if re.search(_SUGGESTS[column], words) and not re.search(_OTHER_MEANINGS, words):
                found.setdefault(column, name if _QUOTABLE.fullmatch(name) else "its name")
    if EXAM_DATE.name in found:
        found.pop(VISIT.name, None)
    return found


def advise_on_unread(column: str, name: str, key: str) -> str:
    """Give the layout's line that has such a column read, and the one under `key` that leaves it unread."""
    ignored = EXAM_DATE.name if column == VISIT.name else column
    return (
        f'Add to the layout: columns = {{ {column} = "{name}" }}. '
        f'If that column means something else, add: {key} = ["{ignored}"]'
    )


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()
