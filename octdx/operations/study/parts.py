"""What each part of a study gives: its table, and what a reader must know about it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import polars as pl
import polars.selectors as cs


class StudyTable(NamedTuple):
    rows: pl.DataFrame
    notes: Sequence[str] = ()

    @property
    def all_notes(self) -> list[str]:
        """The notes, and then each reason why a row lacks its figures."""
        caveats = self.rows["caveat"].drop_nulls().unique(maintain_order=True) if "caveat" in self.rows else ()
        return [*self.notes, *(f"Where a figure is missing: {caveat}" for caveat in caveats)]

    def with_model_titles(self, titles: Mapping[str, str]) -> StudyTable:
        """Give the table as a page or a figure shows it, with a title in place of each model's id."""
        return self._replace(rows=self.rows.with_columns(cs.by_name("model_id", require_all=False).replace(titles)))


def table_of(records: Iterable[Mapping[str, Any]], texts: str, counts: str, figures: str) -> pl.DataFrame:
    """Make a table with these columns, each a list of names with spaces between. An undefined figure is null."""
    kinds = ((texts, pl.String), (counts, pl.Int64), (figures, pl.Float64))
    schema = {name: type_ for names, type_ in kinds for name in names.split()}
    return pl.DataFrame(list(records), schema).with_columns(cs.float().fill_nan(None))


def with_intervals(*names: str) -> str:
    return " ".join(f"{name} {name}_low {name}_high" for name in names)
