"""The ways to divide a cohort's results. `octdx.stats.strata` does the dividing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stratifier:
    name: str
    column: str

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)


class Everyone(Stratifier):
    """One stratum with every result."""


class Categories(Stratifier):
    """One stratum for each value."""


class Months(Stratifier):
    """Calendar months: 2026-01, 2026-02, ..."""


class Decades(Stratifier):
    """Bands of ten: 50-59, 60-69, ..."""


class Deciles(Stratifier):
    """Tenths of the cohort. Each result's decile is also a column of the results, named as the stratifier."""


class TopDeciles(Stratifier):
    """The highest 10%, 20% and 30%. These nest, so they do not add up to the whole."""


@dataclass(frozen=True)
class Edges(Stratifier):
    """Fixed bands, each from its edge up to but without the next."""

    edges: tuple[float, ...]
    decimal: str = "."  # the mark in a column that is carried as text


@dataclass(frozen=True)
class Percentiles(Stratifier):
    """Bands between percentiles of the cohort, each up to and with its upper one, like deciles."""

    percentiles: tuple[float, ...]
    decimal: str = "."


@dataclass(frozen=True)
class Crossed(Stratifier):
    """Each combination of other stratifiers' strata."""

    parts: tuple[Stratifier, ...]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(column for part in self.parts for column in part.columns)


ALL = Everyone("all", "score")
SHARED_STRATIFIERS = (
    Decades("age_band", "age"),
    Categories("sex", "sex"),
    Categories("site", "site"),
    Months("exam_month", "exam_date"),
)
