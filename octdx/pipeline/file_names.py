"""Finds the files that are named after someone who withdrew, for when their rows cannot show whose they are."""

import re
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from octdx.inputs.rows import SITE_MARK
from octdx.pipeline.withdrawn_list import WithdrawnList

_SHORTEST_WITHIN = 3  # characters. A shorter id within a longer name, as in wave-1.csv, is most likely no id
_WORD = re.compile(r"[^\W_]+")


def are_named_after(withdrawn: WithdrawnList, urls: Iterable[str | None]) -> list[bool]:
    """Tell for each file whether a listed id is its name, whole words of its name, or the name of its folder."""
    ids = {each.casefold() for each in withdrawn.people.drop_null().to_pylist()}
    if withdrawn.id_layout.get("ids_per_site"):
        ids |= {each.partition(SITE_MARK)[2] for each in ids} - {""}
    return [bool(ids and url and not ids.isdisjoint(_possible_ids(url.casefold()))) for url in urls]


def _possible_ids(url: str) -> Iterator[str]:
    path = PurePosixPath(url)
    yield from (path.name.partition(".")[0], path.stem, path.parent.name)
    words = list(_WORD.finditer(path.name))
    spans = ((first.start(), last.end()) for first in words for last in words)
    yield from (path.name[start:end] for start, end in spans if end - start >= _SHORTEST_WITHIN)
