"""How a study's people were sampled, and how those with a label were chosen among them."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import stats

from octdx.errors import ConfigurationError, suggest
from octdx.operations.study.cohort import StudyCohort
from octdx.schema.fields import KEPT
from octdx.schema.names import plain
from octdx.stats.survey import SurveySample
from octdx.stats.verification import Verification

DIRECT, TWO_PHASE = "direct", "two-phase"
# What the chance of a label may depend on, besides the flag. Each is a column of the people, and has a reader's name.
FACTORS = {"site": "site", "wave": "wave", "source": "source", "age": "age band", "sex": "sex"}
_BEYOND_CHANCE = 0.001
_FEW_UNEXAMINED = 0.05  # of a group; so few cannot matter much, however they were chosen
_WIDEST_LEAN = 0.05  # from one half, of the chance that an examined person outscores an unexamined one


class Design(NamedTuple):
    """The columns that the user named, if any."""

    weight: str | None = None
    cluster: str | None = None

    def added_to(self, people: pl.DataFrame, cohort: StudyCohort) -> pl.DataFrame:
        """Give each person a `design:weight` and a `design:cluster`."""
        weight, cluster = pl.lit(1.0), pl.col("person")
        if self.weight:
            column = pl.col(_column_for(self.weight, "--weight", cohort)).cast(pl.String)
            if cohort.manifest.analysis.decimal == ",":
                column = column.str.replace_many([".", ","], ["?", "."])
            weight = column.str.strip_chars().cast(pl.Float64, strict=False)
            if wrong := people.select(~(weight.is_finite() & (weight >= 0)).fill_null(False)).to_series().sum():
                raise ConfigurationError(
                    f"The weight {self.weight} is missing, negative or no number for {wrong:,} people. Give everyone "
                    "a weight, with 0 for those outside the sample, and run again."
                )
        if self.cluster:
            cluster = pl.col(_column_for(self.cluster, "--cluster", cohort))
            if wrong := people.select(cluster.null_count()).item():
                raise ConfigurationError(f"{wrong:,} people have no {self.cluster}. Give everyone one, and run again.")
        return people.with_columns(weight.alias("design:weight"), cluster.rank("dense").alias("design:cluster"))


class Examination(NamedTuple):
    """How some people's labels stand for them all."""

    method: str | None  # None if they cannot
    groups: np.ndarray | None = None  # for two phases: whole numbers for those who were examined alike
    caveat: str | None = None
    factors: tuple[str, ...] = ()  # those that the chance of a label depended on


def find_examination(people: pl.DataFrame, whole: Examination | None = None) -> Examination:
    """Tell who was examined more often, and whether that can be undone.

    A stratum may be too small to show it, so it also takes what is known of the `whole`.
    """
    examined = people["is_case"].is_not_null().to_numpy()
    if not examined.any():
        return Examination(None, caveat="Nobody has a label.")
    if examined.all():
        return Examination(DIRECT)
    flags = people["was_flagged"].fill_null(False).to_numpy()
    groups, factors = _examined_alike(people, examined, flags.astype(int), whole.factors if whole else ())
    is_two_phase = (
        bool(factors or (whole and whole.method == TWO_PHASE))
        or Verification.of(flags, examined).is_biased()
        or _differs(examined, flags, 0.01)
    )
    scores = people["own_score"].to_numpy()
    where = f" of one {' and '.join(FACTORS[name] for name in factors)}" * bool(factors)
    for own in _members(groups):
        who = f"{'flagged' if flags[own[0]] else 'unflagged'} people{where}"
        if is_two_phase and _has_too_few(examined[own]):
            return Examination(None, caveat=f"Too few {who} have a label to stand for them. Label a random sample.")
        if _leans(scores[own], examined[own]):
            caveat = f"Among the {who}, labels follow the score, so the rest are unknown. Label a random sample."
            return Examination(None, caveat=caveat)
    return Examination(TWO_PHASE, groups, factors=factors) if is_two_phase else Examination(DIRECT)


def sample_of(people: pl.DataFrame, examination: Examination, clusters_in_study: int) -> SurveySample:
    """Make a sample of people who have the columns of `Design.added_to`."""
    weight, cluster = (people[name].to_numpy() for name in ("design:weight", "design:cluster"))
    return SurveySample(
        people["is_case"].cast(pl.Float64).to_numpy(), weight, cluster, clusters_in_study, examination.groups
    )


def _examined_alike(
    people: pl.DataFrame, examined: np.ndarray, groups: np.ndarray, known: tuple[str, ...]
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Divide the groups further by each factor that the chance of a label depends on, and name those factors."""
    factors = []
    for name in FACTORS:
        levels, members = _levels(people[name]), _members(groups)
        differing = [_differs(examined[own], levels[own]) for own in members]
        if not (any(differing) or name in known):
            continue
        for own, differs in zip(members, differing, strict=True):
            # A group that shows no difference itself stays whole, if dividing it would leave a part without labels.
            if not differs and any(_has_too_few(examined[own][part]) for part in _members(levels[own])):
                levels[own] = 0
        groups = np.unique(groups * (levels.max() + 1) + levels, return_inverse=True)[1]
        factors.append(name)
    return groups, tuple(factors)


def _levels(values: pl.Series) -> np.ndarray:
    """Number a factor's values from 1, with 0 for none. Ages go by decade, and the outer 5% join their neighbours."""
    if values.dtype.is_float():
        values = values.clip(values.quantile(0.05), values.quantile(0.95)) // 10
    return values.cast(pl.String).rank("dense").fill_null(0).to_numpy().astype(int)


def _members(groups: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(groups == each) for each in np.unique(groups)]


def _has_too_few(examined: np.ndarray) -> bool:
    return bool(examined.sum() < min(2, len(examined)))


def _differs(examined: np.ndarray, groups: np.ndarray, level: float = _BEYOND_CHANCE) -> bool:
    """Tell whether the groups were examined unequally often, beyond chance."""
    counts = stats.contingency.crosstab(examined, groups).count
    return bool(len(groups) and min(counts.shape) > 1 and stats.chi2_contingency(counts).pvalue < level)


def _leans(scores: np.ndarray, examined: np.ndarray) -> bool:
    """Tell whether the examined have plainly other scores than the rest, as when another rule chose them."""
    if not examined.any() or (~examined).mean() <= _FEW_UNEXAMINED:
        return False
    test = stats.mannwhitneyu(scores[examined], scores[~examined])
    lean = test.statistic / examined.sum() / (~examined).sum() - 0.5
    return bool(test.pvalue < _BEYOND_CHANCE and abs(lean) > _WIDEST_LEAN)


def _column_for(name: str, option: str, cohort: StudyCohort) -> str:
    """Find a column that describes people: a kept one, or their site or source."""
    own = {each: KEPT + each for each in cohort.manifest.keep}
    usable = ({"site": "site", "source": "source"} if option == "--cluster" else {}) | own
    if not (column := next((usable[each] for each in usable if plain(each) == plain(name)), None)):
        others = f" {suggest(name, usable)}" if usable else ""
        raise ConfigurationError(
            f"The results have no column {name!r} for {option}.{others} To use an input column, add it to `keep` "
            "and run again."
        )
    if cohort.results.select(pl.col(column).drop_nulls().n_unique().over("person", "occasion").max()).item() > 1:
        raise ConfigurationError(f"Some people's eyes differ in {name}, but {option} takes one value for each person.")
    return column
