"""Writes the referrals as a workbook or CSV file that a clinic's clerk can work from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from octdx.errors import ConfigurationError
from octdx.operations.opening import CurrentRun, open_output
from octdx.operations.status import last_attempt
from octdx.pipeline.failures import failing_safely
from octdx.pipeline.file_states import read_held
from octdx.pipeline.findings import UNREAD_FILES
from octdx.report.caveats import SIMULATED
from octdx.report.spreadsheets import to_csv, to_workbook
from octdx.schema.tables import FLAGGED, PROGRESSING, REFERRAL_CHANGES, REMOVED, UNGRADABLE, referrals_table
from octdx.schema.words import REMOVALS, describe_notes, describe_referral
from octdx.storage import Location

_ACTIONS = {FLAGGED: "Examine", PROGRESSING: "Examine for change", UNGRADABLE: "Scan again"}
_HEADINGS = {
    "Priority": pl.Int64,
    "Person": pl.String,
    "Action": pl.String,
    "Why": pl.String,
    "Already diagnosed": pl.String,
    "Eye": pl.String,
    "Scan date": pl.Date,
    "Age at scan": pl.Int64,
    "Sex": pl.String,
    "Site": pl.String,
    "Notes": pl.String,
    "First listed": pl.Date,
    "Referral": pl.String,
    "Cohort": pl.String,
}
_REMOVED_SHEET = "No longer listed"
_FOR_EVERY_LIST = (
    "This is a research and screening aid, not a diagnosis. Many people who are listed prove to be healthy.",
    "Book from the top. Each cohort has its own priorities, and they change from run to run.",
    "A person's code in the column Referral stays the same while they are listed.",
    "This file holds patient data. Keep it as you keep the scans.",
)


@dataclass(frozen=True, repr=False)
class ClinicList:
    """One cohort's part of the file."""

    cohort: str
    rows: pl.DataFrame
    about: list[str]
    warnings: list[str]
    removed: pl.DataFrame | None  # since the sequence that was asked for


@failing_safely()
def write_clinic_list(
    where: str, file: Location, cohort: str | None = None, limit: int | None = None, since: int | None = None
) -> list[ClinicList]:
    """Write the current referrals: the first `limit` of each cohort, among those changed after the sequence `since`."""
    is_workbook = file.name.lower().endswith(".xlsx")
    # A clerk may have written in an earlier list.
    if not (is_workbook or file.name.lower().endswith(".csv")) or file.exists():
        raise ConfigurationError(f"{file} exists, or does not end in .xlsx or .csv. Name a new file with --to.")
    opened = open_output(where)
    names = opened.chosen(cohort)
    if since is not None and len(names) > 1:
        raise ConfigurationError(f"Each cohort has its own sequence. Name one with --cohort: {', '.join(names)}.")
    lists = [_list_of(opened.current_run(name), limit, since) for name in names]
    rows = pl.concat([each.rows for each in lists], how="diagonal")
    sheets = {"Referrals": rows, "About": _about(lists)}
    if (removed := lists[0].removed) is not None:
        sheets[_REMOVED_SHEET] = removed
    file.write(to_workbook(sheets) if is_workbook else to_csv(rows))
    return lists


def _list_of(run: CurrentRun, limit: int | None, since: int | None) -> ClinicList:
    def read(name: str) -> pl.DataFrame:
        return pl.DataFrame(run.output.run_table(run.manifest.run_id, name).read_table())

    table, manifest = referrals_table(run.manifest.keep), run.manifest
    everyone = read(table.name).sort("rank")
    changes = read(REFERRAL_CHANGES.name) if REFERRAL_CHANGES.name in manifest.tables else None
    wanted = everyone if since is None else _changed_since(everyone, changes, since)
    chosen = wanted.head(limit or len(wanted))

    rows = pl.DataFrame(list(map(_for_clerk, chosen.iter_rows(named=True))), _HEADINGS)
    rows = rows.hstack([chosen[name].alias(_heading_of_kept(name)) for name in table.kept])
    about = [
        f"{len(chosen):,} of the {len(everyone):,} people who are referred.",
        f"They are from run {manifest.run_id}, published on {manifest.finished_at:%Y-%m-%d}.",
    ]
    removed = None
    if since is not None and changes is not None:
        removed = _removed_since(everyone, changes, since)
        about.append(f"Only people who were listed or updated after change {since} are here.")
        about.append(f"{_REMOVED_SHEET} since then: {len(removed):,}. A workbook has a sheet of them.")
    if len(chosen) < len(wanted):
        about.append(f"The limit leaves out {len(wanted) - len(chosen):,}, whom a later --since would not bring.")
    elif changes is not None:
        about.append(f"For only the newcomers and updates next time, pass --since {_last_sequence(changes)}.")
    return ClinicList(manifest.cohort, rows, about, list(_warnings(run)), removed)


def _changed_since(referrals: pl.DataFrame, changes: pl.DataFrame | None, since: int) -> pl.DataFrame:
    if changes is None:
        raise ConfigurationError("The current run has no `referral_changes`. Run the cohort, or leave out --since.")
    if since > (last := _last_sequence(changes)):
        raise ConfigurationError(f"The cohort's last sequence is {last}. Pass no more than that to --since.")
    later = changes.filter(pl.col("sequence") > since)
    return referrals.join(later, on="referral_id", how="semi", maintain_order="left")


def _removed_since(referrals: pl.DataFrame, changes: pl.DataFrame, since: int) -> pl.DataFrame:
    """List the people who were referred at that change, and are no longer."""
    sequence = pl.col("sequence")
    return (
        changes.filter(sequence > since, sequence.min().over("referral_id") <= since, change=REMOVED)
        .join(referrals, "person_id", "anti", maintain_order="left")
        .select(
            Person="person_id",
            Why=pl.col("cause").replace(REMOVALS),
            Removed=pl.col("changed_at").dt.date(),
            Referral="referral_id",
        )
    )


def _last_sequence(changes: pl.DataFrame) -> int:
    return int(changes.select(pl.max("sequence")).item() or 0)


def _for_clerk(row: Mapping[str, Any]) -> dict[str, Any]:
    label, listed_at = row.get("label"), row.get("first_listed_at")
    return {
        "Priority": row["rank"],
        "Person": row["person_id"],
        "Action": _ACTIONS[row["status"]],
        "Why": describe_referral(row),
        "Already diagnosed": ("yes" if label else "no") if isinstance(label, int) else None,
        "Eye": {"OD": "right", "OS": "left"}.get(row["eye"]),
        "Scan date": row["exam_date"],
        "Age at scan": None if row["age"] is None else int(row["age"]),
        "Sex": row["sex"],
        "Site": row["site"],
        "Notes": " ".join(describe_notes(row["notes"])) or None,
        "First listed": listed_at and listed_at.date(),
        "Referral": row.get("referral_id"),
        "Cohort": row["cohort"],
    }


def _heading_of_kept(name: str) -> str:
    is_taken = name.casefold() in map(str.casefold, _HEADINGS)
    return f"{name} (from the input)" if is_taken else name


def _warnings(run: CurrentRun) -> Iterator[str]:
    if last_attempt(run.output).error:
        yield f"The last run of cohort {run.manifest.cohort} failed, so this list may be out of date."
    if read_held(run.output, run.manifest):
        yield f"Cohort {run.manifest.cohort} has held files, so people in them may be missing from this list."
    if UNREAD_FILES in run.manifest.input.findings:
        yield f"Cohort {run.manifest.cohort} has skipped files, so people in them may be missing from this list."
    if run.manifest.totals.simulated:
        yield SIMULATED


def _about(lists: Sequence[ClinicList]) -> pl.DataFrame:
    of_cohorts = (text for each in lists for text in (f"Cohort {each.cohort}: {' '.join(each.about)}", *each.warnings))
    return pl.DataFrame({"About this list": list(dict.fromkeys([*of_cohorts, *_FOR_EVERY_LIST]))})
