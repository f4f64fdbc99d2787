"""When two column names are the same."""

import re
from functools import lru_cache


@lru_cache(maxsize=8192)
def plain(name: str) -> str:
    """Strip a name of case, spaces and punctuation. Plus signs count: GCL+ and GCL++ are two layers."""
    return re.sub(r"[^\w+]|_", "", name.casefold().replace("μ", "u"))
