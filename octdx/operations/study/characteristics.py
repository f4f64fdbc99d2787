"""Table 1: the people by label, and the included beside the excluded."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl
import polars.selectors as cs
from scipy import stats

from octdx.operations.study.cohort import StudyCohort
from octdx.operations.study.participants import excluded_people
from octdx.operations.study.parts import StudyTable, table_of
from octdx.stats.statistics import Row

COMPARED_WITH = {"cases": "controls", "excluded": "included"}
MOST_LEVELS = 20  # of a site, to be listed
_FEWEST_EXPECTED = 5  # in a cell, for the chi-squared test to hold
_NOTE = (
    "Each person counts once, without weights, as the mean of their usable eyes at their first visit in a wave that "
    "has labels. The excluded are described by their rejected scans. SMD, the standardised mean difference, and P set "
    "the cases against the controls, and the excluded against the included. P is from Welch's t test, or the "
    "chi-squared test (Fisher's for two levels or for small counts)."
)


def characteristics(cohort: StudyCohort) -> StudyTable:
    people, is_case = cohort.people, pl.col("is_case")
    used = (name for model in cohort.models for name in (*model.covariates, "quality", *model.measurements))
    names = [name for name in dict.fromkeys(["age", "sex", "site", *cohort.condition.traits, *used]) if name in people]
    groups = {
        "controls": people.filter(~is_case),
        "cases": people.filter(is_case),
        "unlabelled": people.filter(is_case.is_null()),
        "included": people,
        "excluded": excluded_people(cohort)
        .group_by("person_id")
        .agg(cs.float().fill_nan(None).mean(), (cs.string() - cs.by_name("person_id")).min()),
    }
    rows: list[Row] = [{"characteristic": "people", "group": name, "n": len(each)} for name, each in groups.items()]
    of_device = {"quality", *(name for model in cohort.models for name in model.measurements)}
    models = people["model_id"].unique().sort()
    for name in (name for name in names if people[name].count()):
        if name in of_device and len(models) > 1:  # whose devices measure differently
            for model in models:
                own = {group: each.filter(model_id=model) for group, each in groups.items() if group != "excluded"}
                rows += [row | {"level": f"model {model}"} for row in _describe(name, own)]
        else:
            rows += _describe(name, groups)
    figures = "share mean sd median quartile_1 quartile_3 standardised_difference p_value"
    return StudyTable(table_of(rows, "characteristic level group", "n missing count", figures), [_NOTE])


def _describe(name: str, groups: dict[str, pl.DataFrame]) -> Iterator[Row]:
    known = {group: each[name].drop_nulls() for group, each in groups.items() if len(each) and name in each}
    for row in (_describe_numbers if known["included"].dtype.is_numeric() else _describe_levels)(known):
        yield {"characteristic": name, "missing": groups[row["group"]][name].null_count(), **row}


def _describe_numbers(groups: dict[str, pl.Series]) -> Iterator[Row]:
    values = {group: each.cast(pl.Float64).to_numpy() for group, each in groups.items() if len(each)}
    for group, own in values.items():
        quartiles = zip(("quartile_1", "median", "quartile_3"), np.percentile(own, [25, 50, 75]), strict=True)
        row: Row = {"group": group, "n": len(own), "mean": own.mean(), "sd": groups[group].std(), **dict(quartiles)}
        other = values.get(COMPARED_WITH.get(group, ""), own[:0])
        if min(len(own), len(other)) > 1 and np.ptp(own) and np.ptp(other):
            spread = math.sqrt((own.var(ddof=1) + other.var(ddof=1)) / 2)
            row["standardised_difference"] = (own.mean() - other.mean()) / spread
            row["p_value"] = stats.ttest_ind(own, other, equal_var=False).pvalue
        yield row


def _describe_levels(groups: dict[str, pl.Series]) -> Iterator[Row]:
    if len(levels := pl.concat(groups.values()).unique().sort()) > MOST_LEVELS:
        return
    counts = {
        group: np.array([(each == level).sum() for level in levels]) for group, each in groups.items() if len(each)
    }
    p_values = {
        group: _p_value(counts[group], counts[other])
        for group, other in COMPARED_WITH.items()
        if {group, other} <= counts.keys()
    }
    for place, level in enumerate(levels):
        shares = {group: own[place] / own.sum() for group, own in counts.items()}
        for group, share in shares.items():
            row = {
                "level": level,
                "group": group,
                "n": counts[group].sum(),
                "count": counts[group][place],
                "share": share,
            }
            if group in p_values:
                other = shares[COMPARED_WITH[group]]
                spread = math.sqrt((share * (1 - share) + other * (1 - other)) / 2)
                row["standardised_difference"] = (share - other) / spread if spread else None
                row["p_value"] = None if place else p_values[group]
            yield row


def _p_value(one: np.ndarray, other: np.ndarray) -> float:
    counts = np.array([one, other])[:, one + other > 0]
    if counts.shape[1] < 2:
        return math.nan
    if counts.shape[1] == 2:
        return float(stats.fisher_exact(counts).pvalue)
    test = stats.chi2_contingency(counts)
    if test.expected_freq.min() < _FEWEST_EXPECTED:
        test = stats.fisher_exact(counts, method=stats.MonteCarloMethod(rng=np.random.default_rng(0)))
    return float(test.pvalue)
