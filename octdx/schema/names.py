"""When two column names are the same."""

import re
from functools import lru_cache


@lru_cache(maxsize=8192)
def plain(name: str) -> str:
    """Without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.casefold().replace("μ", "u"))
