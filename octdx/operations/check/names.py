"""Guesses which of a file's unread columns are the ones that it seems to lack, from their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

from octdx.inputs.columns.column_map import ColumnMap
from octdx.inputs.columns.header import EYES, split_eye
from octdx.schema.columns import EXAM_DATE, EYE, PERSON_ID, SCAN_DIAMETER, VISIT, Column, Series
from octdx.schema.names import plain

TO_FILL = "?"  # which no layout accepts, so that a draft cannot be used before its gaps are filled

_PERSON = "pat|patient|pt|subj|subject|pers|person|part|participant|proband"
_NUMBER = "id|no|nr|num|number|code|key"
# For each column, the likeliest first.
_OTHER_NAMES = {
    PERSON_ID.name: (rf"^(({_PERSON})({_NUMBER})?|mrn|eid|usubjid)$", rf"^((study|record|case)({_NUMBER})|record|id)$"),
    EXAM_DATE.name: (r"^(?!.*(birth|born|geb|naiss|nacim|update|idate)).*(date|datum|fecha|timestamp)",),
    SCAN_DIAMETER: (r"^(?!.*(disc|cup|pupil|cornea)).*(diam|durchmesser)",),
    EYE.name: (r"^(side|seite|auge|odos)$",),
    VISIT.name: (r"^(wave|round|timepoint|(visit|wave|round)(no|nr|num|number))$",),
}
_SECTOR_NAMES = {
    "t": "t|tmp|temp|temporal",
    "n": "n|nas|nasal",
    "s": "s|sup|superior",
    "i": "i|inf|inferior",
    "ts": "ts|st",
    "ns": "ns|sn",
    "ni": "ni|in",
    "ti": "ti|it",
    "g": "g|global|avg|average|mean",
}
_FORMS = ({"t", "ts", "ns", "n", "ni", "ti"}, {"t", "s", "n", "i"})
_NO_RNFL = re.compile(r"(?i)mrw|rim|gcl|gcc|gcipl|ipl|macul|etdrs|vessel|density|class|centile|^vf")
_VALUE = re.compile(r"[+-]?\d+([.,]\d+)?|\d{1,4}([-/.])\d\d?\2\d{1,4}([ T].*)?")


def looks_like_record(header: Sequence[str]) -> bool:
    """Return whether a row holds numbers or dates, and so is somebody's values. A profile's 1, 2, 3, ... are names."""
    values = [name for name in map(str.strip, header) if _VALUE.fullmatch(name)]
    counts = len(values) > 12 and all(map(str.isdigit, values)) and len(set(values)) >= int(max(values, key=int))
    return bool(values) and not counts


def guess_names(header: Sequence[str], column_map: ColumnMap) -> dict[str, str]:
    """Map octdx's names to the file's, or to TO_FILL where a needed one cannot be guessed."""
    marked = list(map(split_eye, header))
    is_wide = column_map.views[0].eye or (EYE.name not in column_map.names and {eye for eye, _ in marked} >= set(EYES))
    names, read = [rest for _, rest in marked] if is_wide else header, set(column_map.positions)
    unread = {plain(name): name for at, name in enumerate(names) if at not in read}
    known = {*column_map.names, *column_map.layout.ignore}
    guesses: dict[str, str] = {}
    if (series := column_map.series) and series.name not in known:
        guesses |= _guess_profile(list(unread.values()), series)
        if not any(name.startswith(f"{series.prefix}_") for name in known):
            guesses |= _guess_sectors(list(unread.values()), series)
    unread = {key: name for key, name in unread.items() if name not in guesses.values()}
    for column in (each for each in column_map.columns if each.name not in {*known, *guesses}):
        if len(like := _names_like(column, list(unread))) == 1:
            guesses[column.name] = unread.pop(like[0])
        elif column == PERSON_ID or (like and column == EXAM_DATE):
            guesses[column.name] = TO_FILL
    return guesses


def _names_like(column: Column, names: Sequence[str]) -> list[str]:
    own = tuple(name for name in map(plain, (column.name, *column.aliases)) if len(name) > 3)
    by_ending = [name for name in names if name.endswith(own) and column != VISIT]  # as days_since_last_visit does
    by_pattern = ([name for name in names if re.search(each, name)] for each in _OTHER_NAMES.get(column.name, ()))
    return by_ending or get_close_matches(plain(column.name), names, cutoff=0.9) or next(filter(None, by_pattern), [])


def _guess_profile(names: Sequence[str], series: Series) -> dict[str, str]:
    """Find the start of the names that are numbered as a whole profile is, such as P01 to P1024."""
    numbers = defaultdict(set)
    for match in filter(None, (re.fullmatch(r"(.*?)[\W_]*(\d+)\W*", name) for name in names)):
        numbers[match[1]].add(int(match[2]))
    whole = [start for start, own in numbers.items() if len(own) in series.lengths and max(own) <= len(own)]
    return {series.name: _likeliest(whole, series)} if whole else {}


def _guess_sectors(names: Sequence[str], series: Series) -> dict[str, str]:
    """Find the names that differ only in a sector's letters, such as oct.T and oct.TS, and make a whole form."""
    groups: dict[str, dict[str, str]] = defaultdict(dict)
    for name in (name for name in names if not _NO_RNFL.search(name)):
        words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=RNFL)(?=[A-Z])", " ", name).casefold())
        for sector, spellings in _SECTOR_NAMES.items():
            for at in (at for at, word in enumerate(words) if re.fullmatch(spellings, word)):
                groups[" ".join([*words[:at], "*", *words[at + 1 :]])][sector] = name
    whole = [shape for shape, own in groups.items() if any(own.keys() >= form for form in _FORMS)]
    if not whole:
        return {}
    chosen = _likeliest(whole, series)
    return {
        f"{series.prefix}_{sector}_um": name if chosen in groups else TO_FILL
        for sector, name in groups[chosen if chosen in groups else whole[0]].items()
    }


def _likeliest(candidates: Sequence[str], series: Series) -> str:
    """Choose the only candidate, or the only one that has the series' own name in it."""
    named = [each for each in candidates if series.prefix in each.casefold()] or candidates
    return named[0] if len(named) == 1 else TO_FILL
