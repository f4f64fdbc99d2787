"""The flow from the people who were read to the people whose results are compared with a label."""

from collections.abc import Iterator

import polars as pl

from octdx.operations.study.cohort import StudyCohort
from octdx.operations.study.parts import StudyTable, table_of
from octdx.pipeline.findings import FindingKind
from octdx.pipeline.withdrawn_list import REASON, rows_withdrawn
from octdx.schema.tables import FILES, HELD
from octdx.stats.statistics import Row

# Each step of the flow is the one before, less the rows between them.
STEPS = {
    "read": "Read",
    "included": "With a usable scan",
    "labelled": "With a label",
    "analysed": "Analysed for accuracy",
}
EXCLUDED = "excluded"


def participants(cohort: StudyCohort) -> StudyTable:
    notes = [
        "A person is excluded when all of their scans are, under their most common reason. So a reason can cost scans "
        "and no people. People who withdrew, held files and scans without a readable id count only as scans."
    ]
    return StudyTable(table_of(_flow(cohort), "step reason", "people scans", ""), notes)


def excluded_people(cohort: StudyCohort) -> pl.DataFrame:
    """Select the rejected scans of the people who have no result."""
    return cohort.rejects.drop_nulls("person_id").join(cohort.results.select("person_id"), "person_id", "anti")


def scans_of_uncounted_people(cohort: StudyCohort) -> dict[str, int]:
    """Count the scans that the run keeps no id of, since their person withdrew or their file is held."""
    manifest, held = cohort.manifest, 0
    if any(each.kind == FindingKind.HELD_FILES for each in (*manifest.input.findings, *manifest.findings)):
        files = cohort.run.output.run_table(manifest.run_id, FILES.name).read_table()
        held = sum(files["rows_held"].drop_null().to_pylist())
    return {REASON: rows_withdrawn(manifest.totals), HELD: held}


def _flow(cohort: StudyCohort) -> Iterator[Row]:
    included = cohort.results.select("person", "n_scans", "is_case", "is_held_out")
    labelled = included.drop_nulls("is_case")
    analysed = labelled.filter("is_held_out")
    unusable = list(_unusable(cohort))
    read = {name: count + sum(row[name] for row in unusable) for name, count in _count(included).items()}
    yield {"step": "read", **read}
    yield from unusable
    yield {"step": "included", **_count(included)}
    for step, reason, before, after in (
        ("labelled", "no_label", included, labelled),
        ("analysed", "in_training", labelled, analysed),
    ):
        if len(after) < len(before):
            lost = {name: count - _count(after)[name] for name, count in _count(before).items()}
            yield {"step": EXCLUDED, "reason": reason, **lost}
        yield {"step": step, **_count(after)}


def _unusable(cohort: StudyCohort) -> Iterator[Row]:
    by_person = excluded_people(cohort).group_by("person_id").agg(pl.col("reason").mode().min())
    people = dict(by_person["reason"].value_counts().rows())
    scans = dict(cohort.rejects["reason"].value_counts().rows()) | scans_of_uncounted_people(cohort)
    for reason in sorted(filter(scans.get, scans), key=lambda reason: (-scans[reason], reason)):
        yield {"step": EXCLUDED, "reason": reason, "people": people.get(reason, 0), "scans": scans[reason]}


def _count(results: pl.DataFrame) -> dict[str, int]:
    return {"people": results["person"].n_unique(), "scans": int(results["n_scans"].sum())}
