"""The ways to divide a cohort's results. `octdx.stats.strata` does the dividing."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Stratifier:
    name: str
    column: str


class Everyone(Stratifier):
    """One stratum with every result."""


class Categories(Stratifier):
    """One stratum for each text."""


class Decades(Stratifier):
    """Bands of ten: 50-59, 60-69, ..."""


class Deciles(Stratifier):
    """Tenths of the cohort. Each result's decile is also a column of the results, named as the stratifier."""


class TopDeciles(Stratifier):
    """The highest 10%, 20% and 30%. These nest, so they do not add up to the whole."""


ALL = Everyone("all", "score")
SHARED_STRATIFIERS = (Decades("age_band", "age"), Categories("sex", "sex"), Categories("site", "site"))
