"""Files with one row a person, whose names say which eye a column is for: `AL_R`, `OD_RNFL_T`, `AL left (mm)`."""

import re
from collections.abc import Sequence
from functools import lru_cache

EYES = ("OD", "OS")
_MARK = re.compile(r"(?i)(?<![^\W_])(?:(od|r|re|right)|(os|l|le|left))(?:[\W_]?eye)?(?![^\W_])")


@lru_cache(maxsize=8192)
def split_eye(name: str) -> tuple[str | None, str]:
    """Return the eye that a name is marked with, as in `AL_R` or `AL left (mm)`, and the name without the mark."""
    marks = list(_MARK.finditer(name))
    if not marks:
        return None, name
    # Of several, as in OD_thickness_OS, the one that begins or ends the name.
    mark = marks[0] if marks[0].start() == 0 else marks[-1]
    rest = f"{name[: mark.start()]} {name[mark.end() :]}".strip(" _.-")
    return ("OD" if mark[1] else "OS", rest) if re.search(r"[^\W_]", rest) else (None, name)


def names_for(eye: str, names: Sequence[str]) -> list[str]:
    """Return the header as one eye sees it: its own names without their mark, and the other eye's blank."""
    return [rest if own in (eye, None) else "" for own, rest in map(split_eye, names)]
