"""Views of `strata` and `performance` in which no result is counted twice."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from octdx.conditions import Condition
from octdx.schema.stratifiers import TopDeciles
from octdx.schema.tables import PERFORMANCE, STRATA

NESTED = ("top10", "top20", "top30")


class View(NamedTuple):
    name: str
    table: str
    stratifier: str
    variant: str | None = None
    only: str | None = None  # this one stratum
    without: tuple[str, ...] = ()


def views_of(stratifiers: Mapping[Condition, Iterable[str]]) -> list[View]:
    """List the views, from the names of the stratifiers that each condition's cohorts have."""
    nesting = {name for condition in stratifiers for name in _nesting(condition)}
    views: set[View] = set()
    for condition, names in stratifiers.items():
        for name in names:
            for prefix, table, variant in _sources(condition):
                if name in _nesting(condition):
                    stem = f"{prefix}_in_{name.removesuffix('top')}"
                    views |= {View(stem + group, table, name, variant, only=group) for group in NESTED}
                else:
                    # A cohort of another condition is free to use a nesting stratifier's name for its own.
                    without = NESTED if name in nesting else ()
                    views.add(View(f"{prefix}_by_{sql_name(name)}", table, name, variant, without=without))
    return sorted(views, key=lambda view: view.name)


def sql_name(stratifier: str) -> str:
    """Make a name that every engine takes. It depends on no other stratifier, so a view keeps its meaning."""
    words = "_".join(re.findall("[a-z0-9]+", stratifier.lower()))[:60].rstrip("_")
    # Words never hold two underscores in a row, so the two forms cannot meet.
    return words if words == stratifier else f"{words}__{hashlib.sha256(stratifier.encode()).hexdigest()[:8]}"


def _nesting(condition: Condition) -> set[str]:
    return {each.name for each in condition.stratifiers if isinstance(each, TopDeciles)}


def _sources(condition: Condition) -> Iterator[tuple[str, str, str | None]]:
    yield STRATA.name, STRATA.name, None
    for variant in condition.variants:
        yield f"{variant}_{PERFORMANCE.name}".removeprefix("model_"), PERFORMANCE.name, variant
