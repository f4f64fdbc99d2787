"""The share of people who are cases by their labels, by stratum and wave. Flags only say who was examined."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from octdx.operations.study.cohort import StudyCohort, strata_of
from octdx.operations.study.parts import StudyTable, table_of, with_intervals
from octdx.operations.study.sampling import FACTORS, TWO_PHASE, Design, find_examination, sample_of
from octdx.schema.stratifiers import ALL, Deciles, Months, Stratifier, TopDeciles
from octdx.stats.rates import Cell, cell_of
from octdx.stats.statistics import Row
from octdx.stats.strata import MISSING
from octdx.stats.survey import estimate_share

WAVE = "wave"
BY_WAVE = f"_by_{WAVE}"


def prevalence(cohort: StudyCohort, design: Design) -> StudyTable:
    standard, stratifiers = cohort.manifest.analysis.standard, _stratifiers(cohort)
    people = design.added_to(cohort.people, cohort)
    rows = list(_by_stratum(people, [ALL, *stratifiers], standard))
    if len(cohort.waves) > 1:
        visits, crossed = design.added_to(cohort.visits, cohort), []
        for wave in cohort.waves:
            whole, *strata = _by_stratum(visits.filter(wave=wave), [ALL, *stratifiers], standard)
            rows.append(whole | {"stratifier": WAVE, "stratum": wave})
            crossed += [
                row | {"stratifier": row["stratifier"] + BY_WAVE, "stratum": f"{row['stratum']} x {wave}"}
                for row in strata
            ]
        rows += sorted(crossed, key=lambda row: row["stratifier"])
    figures = with_intervals("prevalence", "standardised_prevalence")
    table = table_of(rows, "stratifier stratum method caveat", "n_people n_labelled n_cases n_standardised", figures)
    return StudyTable(
        table.select(pl.exclude("method", "caveat"), "method", "caveat"), list(_notes(cohort, design, table))
    )


def _stratifiers(cohort: StudyCohort) -> list[Stratifier]:
    """List the cohort's own strata, or else the default ones that describe people."""
    analysis = cohort.manifest.analysis
    chosen = [each for each in analysis.stratifiers(cohort.condition, cohort.manifest.keep) if each != ALL]
    if len(cohort.waves) > 1:
        repeating = [each.name for each in chosen if _repeats_the_waves(cohort, each)]
        chosen = [each for each in chosen if each.name not in (WAVE, *repeating)]
    return (
        chosen
        if analysis.strata is not None
        else [each for each in chosen if not isinstance(each, Deciles | TopDeciles | Months)]
    )


def _repeats_the_waves(cohort: StudyCohort, stratifier: Stratifier) -> bool:
    values = cohort.visits.select(value=pl.struct(stratifier.columns), wave="wave").unique()
    return len(values) == values["value"].n_unique() == len(cohort.waves)


def _by_stratum(people: pl.DataFrame, stratifiers: Sequence[Stratifier], standard: Sequence[Cell]) -> Iterator[Row]:
    clusters, whole = people["design:cluster"].n_unique(), find_examination(people)
    people = people.select(
        "is_case",
        "was_flagged",
        "own_score",
        "design:weight",
        "design:cluster",
        *{*FACTORS, *(name for each in stratifiers for name in each.columns)},
    )
    for stratifier in stratifiers:
        strata = list(strata_of(people, stratifier))
        for stratum in strata if [each.label.name for each in strata] != [MISSING] else ():
            own = people[stratum.rows]
            counts = {"n_people": len(own), "n_labelled": own["is_case"].count(), "n_cases": own["is_case"].sum()}
            row = {"stratifier": stratifier.name, "stratum": stratum.label.name, **counts}
            examination = find_examination(own, whole)
            is_doubted = whole.method is None and counts["n_labelled"] < len(own)
            if is_doubted or examination.method is None:
                yield row | {"caveat": examination.caveat or whole.caveat}
                continue
            sample = sample_of(own, examination, clusters)
            row |= {"method": examination.method, **estimate_share(sample).named("prevalence")}
            if standard:
                cell = own.select(cell_of(standard).fill_null(-1)).to_series().to_numpy()
                sizes = np.array([each.population for each in standard])
                row["n_standardised"] = int((cell >= 0).sum())
                row |= estimate_share(sample, cell, sizes).named("standardised_prevalence")
            yield row


def _count_partly_labelled(cohort: StudyCohort) -> int:
    if not cohort.condition.per_eye:
        return 0
    controls = cohort.people.filter(~pl.col("is_case")).select("person", "wave")
    eyes = cohort.results.filter(~pl.col("is_case")).join(controls, ["person", "wave"]).group_by("person")
    return int((eyes.agg(pl.col("eye").n_unique())["eye"] < 2).sum())


def _notes(cohort: StudyCohort, design: Design, table: pl.DataFrame) -> Iterator[str]:
    yield "Prevalence is of people, by their labels. It holds for a population only if the cohort was sampled from one."
    if design.weight:
        yield f"It is weighted by {design.weight}, and the counts are not."
    if len(cohort.waves) > 1:
        yield (
            f"Waves go by {cohort.wave_rule}. Outside the rows of a wave, each person counts once, at their first "
            "visit in a wave that has labels."
        )
    if partly := _count_partly_labelled(cohort):
        yield f"{partly:,} people count as no case by one eye, since the other has no label or no usable scan."
    if TWO_PHASE in table["method"]:
        yield (
            "Two-phase: people were examined unequally often, so each labelled person stands for the unlabelled of "
            "their group, as the Methods say. This assumes that they were chosen at random within it."
        )
    if table["prevalence_low"].count() < table["prevalence"].count():
        yield "A stratum that lies within one cluster has no interval."
    if cohort.manifest.analysis.standard:
        yield "A standardised prevalence is missing where a group of the standard population has no labelled person."
    if outside := (table["n_people"] - table["n_standardised"])[0]:
        yield f"It leaves out the {outside:,} people whose age or sex the standard population does not cover."
