"""What a run has found that its user should know. A finding can reach logs, so it names no person and no file."""

from enum import StrEnum
from typing import NamedTuple

from octdx.stats.disclosure import disclose


class FindingKind(StrEnum):
    UNREAD_FILES = "unread_files"
    HELD_FILES = "held_files"
    CHANGED_SCANS = "changed_scans"
    LOST_SCANS = "lost_scans"
    LOST_REFERRALS = "lost_referrals"
    NOT_COMPARED = "not_compared"
    SIDE_TABLE = "side_table"
    NEAR_MISS = "near_miss"
    NEARLY_SEEN = "nearly_seen"
    REINSTATED = "reinstated"
    SITE_MOVED = "site_moved"
    SITE_SILENT = "site_silent"
    DRIFT = "drift"
    STRATA = "strata"  # figures that could not be computed
    RESULTS = "results"  # blank columns, or an implausible share of flags
    LATER_RUN_STAYS = "later_run_stays"
    ONLY_WITHDRAWAL = "only_withdrawal"
    WITHDRAWN_REMOVED = "withdrawn_removed"
    WITHDRAWN_MAY_REMAIN = "withdrawn_may_remain"
    WITHDRAWAL_FAILED = "withdrawal_failed"


# The kinds that end a run as `attention`. A run with nothing new repeats the current run's findings, and then only
# the first set counts.
ATTENTION_WHILE_IT_LASTS: set[FindingKind] = {
    FindingKind.HELD_FILES,
    FindingKind.NEAR_MISS,
}
ATTENTION_ONCE: set[FindingKind] = {
    FindingKind.SITE_MOVED,
    FindingKind.SITE_SILENT,
    FindingKind.LOST_REFERRALS,
    FindingKind.NOT_COMPARED,
}


class Finding(NamedTuple):
    kind: FindingKind
    message: str

    def needs_attention(self, is_new_run: bool) -> bool:
        return self.kind in ATTENTION_WHILE_IT_LASTS or (is_new_run and self.kind in ATTENTION_ONCE)


UNREAD_FILES = Finding(
    FindingKind.UNREAD_FILES,
    "Some input files were not read: their format is unknown, or they lie beside CSV or Parquet files. "
    "To read such a file, name it in an input of its own.",
)
NEAR_MISS = Finding(
    FindingKind.NEAR_MISS,
    "An id in the input nearly matches one in the `withdrawn` list, and was not taken out. They differ in leading "
    "zeros, case, punctuation or a remark. If it is the same person, add the id to the list as the input has it. If it "
    "is someone else, put ` # exact` after the listed id. `octdx check PROGRAMME` shows which entry it is.",
)
LATER_RUN_STAYS = Finding(
    FindingKind.LATER_RUN_STAYS, "A run that started later finished first. Its tables stay current."
)
ONLY_WITHDRAWAL = Finding(
    FindingKind.ONLY_WITHDRAWAL, "This run only takes withdrawn people out of the run before it. No input was read."
)
WITHDRAWN_REMOVED = Finding(
    FindingKind.WITHDRAWN_REMOVED, "Newly withdrawn people were taken out of this cohort's tables all the same."
)
WITHDRAWN_MAY_REMAIN = Finding(
    FindingKind.WITHDRAWN_MAY_REMAIN, "Withdrawn people may still be in this cohort's tables."
)


def describe_changed(scans: int) -> list[Finding]:
    message = (
        f"New files repeat earlier scans with the same quality and other values ({disclose(scans)}). So few are taken "
        'for rescans. If they are corrections, add to the layout: corrections = "by_time"'
    )
    return [Finding(FindingKind.CHANGED_SCANS, message)] if scans else []


def describe_nearly_seen(entries: int) -> list[Finding]:
    message = (
        f"Ids in the `seen` list only nearly match people who are referred ({disclose(entries)}), so those stay "
        "listed. They differ in leading zeros, case or punctuation. Write each id as `referrals` has it."
    )
    return [Finding(FindingKind.NEARLY_SEEN, message)] if entries else []


def warn_of_unread_files(files: int) -> list[str]:
    return [UNREAD_FILES.message] if files else []
