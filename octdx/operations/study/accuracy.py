"""The compensation paper's table: each variant's accuracy in each group of eyes, and paired tests between variants."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from octdx.conditions import Condition
from octdx.operations.study.cohort import StudyCohort, strata_of
from octdx.operations.study.parts import StudyTable, table_of, with_intervals
from octdx.schema.stratifiers import ALL
from octdx.stats import verification
from octdx.stats.labelled import MOST_FROM_BIASED_SITES
from octdx.stats.paired import compare_aurocs, compare_shares
from octdx.stats.performance import performance, rank_among_cases
from octdx.stats.statistics import Row
from octdx.stats.survey import SurveySample, estimate_share
from octdx.stats.verification import Verification, unbiased_figures

COMPARED = "compared"  # the variant of the model that --compare names
COMPARED_COLUMNS = ("compared_score", "compared_flagged")
SHARES = ("sensitivity", "specificity", "ppv", "npv", "accuracy")
_NOTHING_TO_MEASURE = "No result has both a label and a score from a model that never saw its person."
FEW_PEOPLE = 20
_KEYS = "model_id stratifier stratum"


@dataclass(frozen=True, repr=False)
class EyeGroup:
    """One model's labelled results in one stratum. Two models' scores are never pooled, since their scales differ."""

    key: Row
    title: str
    results: pl.DataFrame
    variants: Mapping[str, tuple[str, str]]  # those that have scores, from the plainest
    is_biased: bool  # by labels that followed the flags
    unbiased_figures: tuple[str, ...]  # of the model, which hold all the same


def eye_groups(cohort: StudyCohort) -> Iterator[EyeGroup]:
    """Divide each model's results into the condition's headline strata, with all of them first."""
    stratifiers = {each.name: each for each in (ALL, *cohort.condition.stratifiers)}
    headlines = sorted(cohort.condition.headlines.items(), key=lambda each: each[0][0] != ALL.name)
    variants = dict(reversed(list(cohort.condition.variants.items()))) | {COMPARED: COMPARED_COLUMNS}
    for model in cohort.models:
        results = cohort.results_of(model)
        scored = {name: pair for name, pair in variants.items() if pair[0] in results and results[pair[0]].count()}
        is_whole_biased = _verification(results).is_biased()
        at_biased_site = _at_biased_site(results)
        flagged, is_labelled = pl.col("was_flagged").cast(pl.Boolean), pl.col("is_case").is_not_null()
        unbiased = unbiased_figures([results.select("person", "is_held_out", flagged=flagged, is_labelled=is_labelled)])
        for (stratifier, stratum), title in headlines:
            for found in (each for each in strata_of(results, stratifiers[stratifier]) if each.label.name == stratum):
                own = results[found.rows]
                is_tested = (own["is_case"].is_not_null() & own["is_held_out"]).to_numpy()
                is_diluted = at_biased_site[found.rows][is_tested].sum() > MOST_FROM_BIASED_SITES * is_tested.sum()
                is_biased = _verification(own).is_biased(is_whole_biased) or bool(is_diluted)
                if is_tested.any():
                    key = {
                        "model_id": model.model_id,
                        "stratifier": stratifier,
                        "stratum": stratum,
                        "lower": found.label.lower,
                    }
                    yield EyeGroup(key, title, own.filter(is_tested), scored, is_biased, unbiased)


def accuracy(groups: list[EyeGroup], condition: Condition) -> StudyTable:
    rows = [{**group.key, "variant": name, **_figures(group, name)} for group in groups for name in group.variants]
    table = table_of(
        rows, f"{_KEYS} variant caveat", "n_people n_cases n_controls", f"lower {with_intervals('auroc', *SHARES)}"
    )
    unit = "eye" if condition.per_eye else "person"
    notes = [f"Each {unit} counts at each visit. PPV, NPV and accuracy hold only at this share of cases."]
    if any(0 < group.results.filter("is_case")["person"].n_unique() < FEW_PEOPLE for group in groups):
        notes.append(
            f"Where the cases are from under {FEW_PEOPLE} people, the intervals of an AUROC and of a paired difference "
            "are somewhat too narrow."
        )
    found = {group.title for group in groups}
    if absent := [title for title in condition.headlines.values() if title not in found]:
        notes.append(
            f"These groups have no labelled result, or need a column that the input lacks: {', '.join(absent)}."
        )
    return StudyTable(table.select(pl.exclude("caveat"), "caveat"), notes if rows else [_NOTHING_TO_MEASURE])


def comparisons(groups: list[EyeGroup]) -> StudyTable:
    rows = [
        {**group.key, "variant": variant, "reference": reference, **row}
        for group in groups
        if not group.is_biased
        for reference, variant in _pairs(group)
        for row in _compare(group, variant, reference)
    ]
    figures = f"value reference_value {with_intervals('difference')} p_value"
    table = table_of(rows, f"{_KEYS} variant reference measure", "n_cases n_controls", figures)
    if rows:
        return StudyTable(table, ["Each pair is compared on the same results. P is not adjusted for the many tests."])
    if any(group.is_biased for group in groups):
        return StudyTable(table, [verification.REASON])
    return StudyTable(table, ["This needs cases and controls, and two variants or a model named with --compare."])


def _pairs(group: EyeGroup) -> Iterator[tuple[str, str]]:
    yield from combinations((name for name in group.variants if name != COMPARED), 2)
    if COMPARED in group.variants:
        yield COMPARED, "model"


def _figures(group: EyeGroup, variant: str) -> Row:
    score, flag = group.variants[variant]
    results = group.results.drop_nulls(score)
    is_case, person = results["is_case"].to_numpy(), results["person"].rle_id().to_numpy()
    found = (
        performance(is_case, rank_among_cases(results[score].to_numpy(), is_case), None, person) if len(results) else {}
    )
    figures: Row = {"n_people": results["person"].n_unique(), **found}
    if not results[flag].has_nulls():
        flags = results[flag].to_numpy()
        among = {"sensitivity": is_case, "specificity": ~is_case}
        if is_case.any() and not is_case.all():
            among |= {"ppv": flags, "npv": ~flags, "accuracy": np.ones(len(flags), bool)}
        for name, rows in among.items():
            figures |= estimate_share(SurveySample.of_eyes((flags == is_case)[rows], person[rows])).named(name)
    if not group.is_biased:
        return figures
    sound = ("n_", *(group.unbiased_figures if variant == "model" else ()))
    return {name: each for name, each in figures.items() if name.startswith(sound)} | {"caveat": verification.REASON}


def _compare(group: EyeGroup, variant: str, reference: str) -> Iterator[Row]:
    scores, flags = zip(group.variants[variant], group.variants[reference], strict=True)
    results = group.results.drop_nulls(scores)
    is_case, person = results["is_case"].to_numpy(), results["person"].to_numpy()
    if not is_case.any() or is_case.all():
        return
    one, other = (results[name].to_numpy() for name in scores)
    tests = {"auroc": compare_aurocs(is_case, one, other, person)}
    if not any(results[name].has_nulls() for name in flags):
        one, other = (results[name].to_numpy() == is_case for name in flags)
        for name, rows in (("sensitivity", is_case), ("specificity", ~is_case)):
            tests[name] = compare_shares(one[rows], other[rows], person[rows])
    for measure, test in tests.items():
        yield {"measure": measure, "n_cases": is_case.sum(), "n_controls": (~is_case).sum(), **test._asdict()}


def _verification(results: pl.DataFrame) -> Verification:
    counted = results.select("is_held_out", "was_flagged", "is_case").filter("is_held_out").drop_nulls("was_flagged")
    return Verification.of(
        counted["was_flagged"].cast(pl.Boolean).to_numpy(), counted["is_case"].is_not_null().to_numpy()
    )


def _at_biased_site(results: pl.DataFrame) -> np.ndarray:
    """Mark the results of a site whose labels followed the flags, which other sites' labels would hide."""
    marks = np.zeros(len(results), bool)
    for site in results.with_row_index().partition_by("site"):
        marks[site["index"]] = _verification(site).is_biased()
    return marks
