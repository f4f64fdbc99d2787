"""The Methods paragraph, filled in from the run and its models."""

import re
from collections.abc import Iterator, Mapping

import polars as pl

from octdx.learning.validation import FOLDS
from octdx.operations.study.cohort import StudyCohort
from octdx.operations.study.participants import scans_of_uncounted_people
from octdx.operations.study.parts import StudyTable
from octdx.operations.study.sampling import FACTORS, TWO_PHASE, Design, find_examination
from octdx.operations.study.wording import in_words
from octdx.pipeline.withdrawn_list import REASON as WITHDRAWN
from octdx.schema.tables import HELD
from octdx.scoring.analysis import ModelSummary


def methods(cohort: StudyCohort, design: Design, tables: Mapping[str, StudyTable], other: ModelSummary | None) -> str:
    sentences = [*_data(cohort, tables["participants"].rows)]
    said: set[str] = set()
    for model in cohort.models:
        sources = ", ".join(cohort.results_of(model)["source"].unique().sort())
        sentences += _model(model, f"The scans{f' of {sources}' * (len(cohort.models) > 1)} were scored", said)
    if other:
        sentences += _model(other, "For comparison, they were also scored", said)
    return " ".join(filter(None, [*sentences, *_accuracy(cohort, tables), *_prevalence(cohort, design, tables)]))


def _data(cohort: StudyCohort, flow: pl.DataFrame) -> Iterator[str]:
    manifest, steps = cohort.manifest, flow.rows_by_key("step", named=True, unique=True)
    read, included = steps["read"], steps["included"]
    uncounted = scans_of_uncounted_people(cohort)
    yield (
        f"We read {read['scans']:,} {'simulated ' * manifest.totals.simulated}scans with octdx "
        f"{manifest.octdx_version} (cohort {manifest.cohort}, run {manifest.run_id})."
    )
    for reason, which in ((WITHDRAWN, "of people who withdrew"), (HELD, "in files that failed their checks")):
        if uncounted[reason]:
            yield f"We left out the {uncounted[reason]:,} {which}."
    yield (
        f"{'The others' if any(uncounted.values()) else 'They'} were of {read['people']:,} people. After quality "
        f"control, and with one scan for each eye and visit, {included['scans']:,} scans of {included['people']:,} "
        "people remained."
    )
    if len(cohort.waves) > 1:
        yield f"There were {len(cohort.waves)} waves, told apart by {cohort.wave_rule}."


def _model(model: ModelSummary, subject: str, said: set[str]) -> Iterator[str]:
    """Describe a model, without what is already `said` of another."""
    facts = {"method": model.method, "device": model.device, "adapted from": model.adapted_from}
    known = ", ".join(f"{name} {fact}" for name, fact in facts.items() if fact)
    yield f"{subject} with model {model.model_id} ({known})."
    own = re.split(r"(?<=\.) ", in_words(model.description, (*model.covariates, *model.measurements)))
    yield from (sentence for sentence in own if sentence not in said)
    if said.intersection(own):
        yield "Its method was otherwise the same."
    said.update(own)
    if model.threshold is not None:
        yield (
            f"A score above {model.threshold:.2f} was flagged, which was expected in "
            f"{model.false_alarms:.1%} of healthy controls."
        )


def _accuracy(cohort: StudyCohort, tables: Mapping[str, StudyTable]) -> Iterator[str]:
    rows, labelled = tables["accuracy"].rows, cohort.results.drop_nulls("is_case")
    if "compensated" in rows["variant"]:
        yield (
            "The variant compensated is the longest run of the compensated thickness below the controls' 5th centile, "
            "and raw is the same without compensation. Each had its own threshold for the same specificity."
        )
    if out_of_fold := labelled["is_out_of_fold"].sum():
        yield (
            f"For accuracy, the {out_of_fold:,} labelled results that a model was fitted on were scored out of fold, "
            f"in {FOLDS} folds split by person."
        )
    if left_out := (~labelled["is_held_out"]).sum():
        yield f"We left out {left_out:,} labelled results of training people that had no out-of-fold score."
    if len(rows):
        yield "The 95% intervals are on the logit scale, from variances that take each person as a cluster."
    if len(tables["comparisons"].rows):
        yield (
            "AUROCs were compared by DeLong's paired test, as extended to clustered data by Obuchowski, and "
            "sensitivities and specificities by their paired differences."
        )
    if len(tables["associations"].rows):
        yield "Associations are from linear regression without the cases, adjusted for age and sex."


def _prevalence(cohort: StudyCohort, design: Design, tables: Mapping[str, StudyTable]) -> Iterator[str]:
    rows = tables["prevalence"].rows
    if not rows["prevalence"].count():
        return
    yield f"Prevalence is the share of people labelled as a case{' in either usable eye' * cohort.condition.per_eye}."
    if design.weight:
        yield f"It was weighted by {design.weight}."
    if design.cluster:
        clusters = design.added_to(cohort.people, cohort)["design:cluster"].n_unique()
        yield f"Its intervals allow for {clusters:,} sampling clusters ({design.cluster}), by Taylor linearisation."
    if TWO_PHASE in rows["method"]:
        samples = (cohort.people, *cohort.visits.partition_by("wave"))
        found = {name for people in samples for name in find_examination(people).factors}
        groups = " and ".join(["flag", *(word for name, word in FACTORS.items() if name in found)])
        yield (
            "Where people were examined unequally often, we used the two-phase estimator, which weights each labelled "
            f"person by the inverse of the share examined among those of the same {groups}."
        )
    if standard := cohort.manifest.analysis.standard:
        by = "age and sex" if any(cell.sex for cell in standard) else "age"
        yield f"It was standardised directly by {by}, over {len(standard)} groups of a standard population."
