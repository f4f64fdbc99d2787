"""A paper's tables in one call."""

import os
from dataclasses import dataclass

import pandas as pd

from octdx.storage import Location
lazy from octdx.operations.study import make_study
lazy from octdx.operations.study.sampling import Design


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """The tables of `octdx study` as frames. They hold exact counts, and so patient data."""

    participants: pd.DataFrame
    characteristics: pd.DataFrame
    prevalence: pd.DataFrame
    associations: pd.DataFrame
    accuracy: pd.DataFrame
    comparisons: pd.DataFrame
    thresholds: pd.DataFrame
    methods: str
    figures: dict[str, str]  # as SVG
    html: str


def study(
    programme: str | os.PathLike[str],
    *,
    to: str | os.PathLike[str] | None = None,
    cohort: str | None = None,
    weight: str | None = None,
    cluster: str | None = None,
    compare: str | os.PathLike[str] | None = None,
) -> Study:
    """Make the study of a cohort's current run, from a programme file or an output folder. `to` also writes it."""
    contents = make_study(programme, cohort, Design(weight, cluster), compare)
    if to is not None:
        contents.save(Location.of(to))
    tables = {name: table.rows.to_pandas() for name, table in contents.tables.items()}
    return Study(**tables, methods=contents.methods, figures=dict(contents.figures), html=contents.page)
