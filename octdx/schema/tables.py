"""The published tables: their columns, types and meanings."""

from collections.abc import Iterable, Sequence

from octdx.schema.fields import (
    BOOL,
    DATE,
    FIRST_LISTED_AT,
    FLOAT,
    INT32,
    INT64,
    REFERRAL_ID,
    RUN,
    SOURCE,
    SOURCE_FILE,
    TEXT,
    TIMESTAMP,
    Field,
    Table,
)
from octdx.schema.names import plain

MODEL_ID = Field("model_id", TEXT, "The id of the model that gave the score.")
PERSON_ID = Field("person_id", TEXT, "The person's id, as in the input.")
EYE = Field("eye", TEXT, "OD (right) or OS (left).")
SOURCE_ROW = Field("source_row", INT64, "The row in that file, counted from 1, without the header.")
NOTES = Field("notes", TEXT, "Codes that say why the row deserves care, sorted and joined by `;`. Null if none.")
QUALITY = Field("quality", FLOAT, "The scan's quality, on its device's scale. For two eyes, it is the lower one.")
UNDATED_VISIT = (
    Field("visit", FLOAT, "The visit's number. It orders a person's visits where there are no dates."),
    Field("follow_up_years", FLOAT, "Years since the first visit. It orders visits that have no date or number."),
)
PERSON = (
    Field("age", FLOAT, "The age in years at the visit."),
    Field("age_band", TEXT, "The decade of age, such as 60-69."),
    Field("sex", TEXT, "F or M."),
    Field("site", TEXT, "The site, as in the input."),
)
FLAGGED, PROGRESSING, UNGRADABLE = "flagged", "progressing", "ungradable"
IDENTITY_DOUBTFUL = "identity_doubtful"  # the note on the rows of an id that may be two people's
NO_AGEING_MODEL = "no_ageing_model"  # the note on a series that the model cannot judge
# Why a referral has changed.
NEW_SCAN, CORRECTION, MODEL, WITHDRAWN = "new_scan", "correction", "model", "withdrawn"
SCAN_REMOVED, SCAN_EXPIRED, SEEN, UNKNOWN = "scan_removed", "scan_expired", "seen", "unknown"
LISTED, UPDATED, REMOVED = "listed", "updated", "removed"
STRATUM = (
    Field("stratifier", TEXT, "How the cohort is divided. Filter on one before summing."),
    Field("stratum", TEXT, "The group. The stratum `missing` holds the results that have no value."),
    Field("stratum_order", INT32, "A number by which to sort a stratifier's strata."),
)


def kept_fields(keep: Iterable[str]) -> list[Field]:
    return [Field(column, TEXT, "Carried from the input.") for column in keep]


def _unless_kept(fields: Iterable[Field], keep: Iterable[str]) -> list[Field]:
    """Leave out the fields that `keep` names. Those are published as the input's text, such as `baseline`."""
    return [field for field in fields if plain(field.name) not in map(plain, keep)]


def _rate(name: str, meaning: str) -> tuple[Field, ...]:
    return (
        Field(name, FLOAT, meaning),
        Field(f"{name}_low", FLOAT, f"The lower end of the 95% interval of {name}."),
        Field(f"{name}_high", FLOAT, f"The upper end of the 95% interval of {name}."),
    )


def results_table(name: str, per_eye: bool, own: Iterable[Field], keep: Sequence[str]) -> Table:
    """Declare a condition's results. A stored run may have kept a column that the condition has since gained."""
    kept_names = set(map(plain, keep))
    own = [field for field in own if plain(field.name) not in kept_names]
    fields = (
        *RUN,
        MODEL_ID,
        PERSON_ID,
        *([EYE] if per_eye else []),
        Field("exam_date", DATE, "The visit's date."),
        *_unless_kept(UNDATED_VISIT, keep),
        Field("is_latest_exam", BOOL, "Whether this is the latest result of its eye, or of one of its eyes."),
        *PERSON,
        *_unless_kept([QUALITY], keep),
        Field("score", FLOAT, "The model's score, which rises with disease."),
        Field("flagged", BOOL, "Whether the score is above the model's threshold; null if it has none."),
        Field("label", INT32, "The input's diagnosis, 0 for a control."),
        Field(
            "in_training", BOOL, "Whether the model was fitted on any of this person's scans; null if it cannot tell."
        ),
        NOTES,
        *own,
        *kept_fields(keep),
        *_unless_kept([SOURCE], keep),
        SOURCE_FILE,
        SOURCE_ROW,
    )
    return Table(name, fields, f"One row for each {'eye' if per_eye else 'person'} and visit.", tuple(keep))


def referrals_table(keep: Sequence[str] = ()) -> Table:
    """Declare the referrals. A kept column that has the name of one of their own is in the results only."""
    fields = (
        *RUN,
        Field(
            "rank",
            INT64,
            "The place on the list, from 1: flagged, progressing, then ungradable people, and then known cases.",
        ),
        PERSON_ID,
        Field("status", TEXT, f"The first that applies of `{FLAGGED}`, `{PROGRESSING}` and `{UNGRADABLE}`."),
        Field("eye", TEXT, "The worse eye, or the one without a usable scan. Null if results are per person."),
        Field("exam_date", DATE, "The date of the scan that the referral rests on."),
        *_unless_kept(UNDATED_VISIT, keep),
        *PERSON,
        Field(
            "score", FLOAT, "The worse eye's score. It is from `progression` if progressing, and null if ungradable."
        ),
        Field(
            "reason",
            TEXT,
            "Why an eye has no usable scan, as in `rejects`. A flagged or progressing person may have one.",
        ),
        Field("reason_eye", TEXT, "The eye that `reason` is about, which may not be `eye`; null if it is unknown."),
        Field("is_progressing", BOOL, "Whether an eye is `referable` in `progression`, even if the person is flagged."),
        Field("was_flagged", BOOL, "For an ungradable person, whether the result before the unusable scan was a flag."),
        Field("last_score", FLOAT, "The worst flag's score, if that eye's later scan was rejected. It sets the rank."),
        Field("label", INT32, "The highest of the eyes' latest diagnoses in the input. Above 0 it is a known case."),
        NOTES,
        MODEL_ID._replace(meaning="The model that gave the score, or that would have scored the unusable scan."),
        *_unless_kept([SOURCE], keep),
        REFERRAL_ID,
        FIRST_LISTED_AT,
    )
    taken = {plain(field.name) for field in fields}
    kept = tuple(name for name in keep if plain(name) not in taken)
    return Table("referrals", (*fields, *kept_fields(kept)), "One row for each person who needs action.", kept)


PROGRESSION = Table(
    "progression",
    (
        *RUN,
        MODEL_ID,
        PERSON_ID,
        EYE._replace(meaning="OD or OS; null where scans have no eye."),
        Field("exam_date", DATE, "The latest visit's date."),
        Field("n_visits", INT32, "The number of visits with a usable scan."),
        Field("years", FLOAT, "The years from the first of those visits to the latest."),
        Field("measure", TEXT, "The column whose slope is given, such as `rnfl_g_um`. The score may use others too."),
        Field("slope_per_year", FLOAT, "Its yearly change at a constant scan quality, shrunk towards healthy ageing."),
        Field("slope_low", FLOAT, "The lower end of the slope's 95% interval."),
        Field("slope_high", FLOAT, "The upper end of the slope's 95% interval."),
        Field("expected_slope_per_year", FLOAT, "The slope of healthy ageing, at this age and axial length."),
        Field("place", TEXT, "Where the loss most likely lies, such as `TI` or `diffuse`; null unless progressing."),
        Field("score", FLOAT, "The evidence of change beyond ageing. Among stable eyes it is standard normal."),
        Field("progressing", BOOL, "Whether the score is one that only 5% of stable eyes reach; null without a score."),
        Field("referable", BOOL, "Whether the score is high enough for a referral, and not due to a single scan."),
        NOTES,
    ),
    "One row for each eye with two or more visits, or for each such person where scans have no eye.",
)

STRATA = Table(
    "strata",
    (
        *RUN,
        *STRATUM,
        Field("lower", FLOAT, "The stratum's lower edge, where it is a range."),
        Field("upper", FLOAT, "The stratum's upper edge."),
        Field("n", INT64, "The number of results. Each is one eye, or one person, at one visit."),
        Field("n_people", INT64, "Distinct people. One person can be in several strata."),
        Field("n_flagged", INT64, "Flagged results."),
        *_rate("flagged_rate", "n_flagged / n."),
        Field("mean_score", FLOAT, "The mean of score. With several models, it is null except by `source`."),
        Field("n_people_flagged", INT64, "People with a flagged result in the stratum."),
        *_rate("people_flagged_rate", "n_people_flagged / n_people."),
        Field("n_compensated_flagged", INT64, "Results that the paper's rule flags; glaucoma only."),
        Field("n_raw_flagged", INT64, "Results that the uncompensated rule flags; glaucoma only."),
        Field("n_progressing", INT64, "People who are `progressing` in `referrals`, by their latest scan."),
        Field("n_ungradable", INT64, "People who are `ungradable` in `referrals`, by their unusable scan."),
        Field("n_standardised", INT64, "Results whose age and sex the standard population covers."),
        *_rate("standardised_rate", "flagged_rate in the standard population; null if one of its groups is empty."),
        *_rate("people_standardised_rate", "The same for people_flagged_rate, at each person's latest age."),
    ),
    "One row for each stratum of each stratifier.",
)

PERFORMANCE = Table(
    "performance",
    (
        *RUN,
        *STRATUM,
        Field(
            "variant", TEXT, "`model`; for glaucoma also `compensated`, the paper's rule, and `raw`, without that step."
        ),
        Field("n_cases", INT64, "Results labelled as diseased."),
        Field("n_controls", INT64, "Results labelled as healthy."),
        *_rate("auroc", "The area under the score's ROC curve. Scores are compared only within one model."),
        Field("sensitivity", FLOAT, "The share of cases that are flagged."),
        Field("specificity", FLOAT, "The share of controls that are not flagged."),
        Field(
            "ppv",
            FLOAT,
            "The share of cases among the labelled results that are flagged; null unless both labels occur.",
        ),
        Field("npv", FLOAT, "The share of controls among the labelled results that are not flagged."),
        Field("accuracy", FLOAT, "The share of labelled results whose `flagged` agrees with the label."),
        Field("mcc", FLOAT, "Matthews' correlation of flag and label."),
        Field("n_cases_flagged", INT64, "Cases that are flagged."),
        Field("n_controls_flagged", INT64, "Controls that are flagged."),
        Field(
            "n_out_of_fold",
            INT64,
            "The cases and controls that were training scans, and so count by their out-of-fold scores.",
        ),
        Field("n_training", INT64, "Training people's labelled results that are left out for lack of such a score."),
        Field("labelled_share_flagged", FLOAT, "The share of the model's flagged results that have a label."),
        Field("labelled_share_unflagged", FLOAT, "The share of its unflagged results that have a label."),
        Field("caveat", TEXT, "Why figures are null, if those two shares differ enough to bias them."),
    ),
    "One row for each stratum and variant that has a label.",
)

DRIFT = Table(
    "drift",
    (
        *RUN,
        SOURCE,
        Field("site", TEXT, "The site, as in the input."),
        Field("month", TEXT, "The month of the exams, such as 2026-01; null for undated ones."),
        Field("quantity", TEXT, "A measurement, a covariate, or `flag_rate`."),
        Field("kind", TEXT, "`measurement`, `covariate` or `flag_rate`."),
        Field("n", INT64, "The results that have a value, except those labelled as cases."),
        Field(
            "difference",
            FLOAT,
            "Their mean minus the training controls'. Measurements are compared at the same covariates.",
        ),
        Field("shift", FLOAT, "That difference in the controls' SDs."),
        Field("drifted", BOOL, "Whether the shift is large and beyond chance, or the site's mean has changed."),
        Field("since", DATE, "The exam day on which the site's mean changed, if it has not changed back."),
        Field("change", FLOAT, "The site's mean since that day, minus its mean before."),
    ),
    "One row for each source, site, month and quantity.",
)

REJECTS = Table(
    "rejects",
    (
        *RUN,
        SOURCE_FILE,
        SOURCE_ROW,
        PERSON_ID,
        EYE,
        Field("reason", TEXT, "A code for why the scan was not used."),
        Field("detail", TEXT, "The reason in words, with the way to correct it."),
        Field("site", TEXT, "The scan's site. This and the next three are null if they could not be read."),
        Field("exam_date", DATE, "The visit's date."),
        Field("age", FLOAT, "The age in years at the visit."),
        Field("sex", TEXT, "F or M."),
        SOURCE,
    ),
    "One row for each scan that was not used.",
)

READ, HELD, EXCLUDED, SKIPPED = "read", "held", "excluded", "skipped"

FILES = Table(
    "files",
    (
        *RUN,
        SOURCE,
        SOURCE_FILE._replace(meaning="The input file; null if it is only about people who withdrew."),
        Field(
            "state",
            TEXT,
            f"`{READ}`, `{HELD}` until it is mended, `{EXCLUDED}` by you, or `{SKIPPED}` as not being a file of scans.",
        ),
        Field("detail", TEXT, "Why it was not read, and the way out."),
        Field("rows_read", INT64, "The number of its scans that were read. It is 0 unless `state` is `read`."),
        Field("rows_used", INT64, "The number of its scans that the results use."),
        Field("rows_held", INT64, "A held file's scans, as far as they could be counted. They are in no other table."),
    ),
    "One row for each file that the input names, apart from images and hidden files.",
)

_FOUND_BY = Field(
    "found_by", TEXT, "The run that found the scan gone. A run that only withdraws people keeps the earlier rows."
)

LOST_SCANS = Table(
    "lost_scans",
    (
        *RUN,
        _FOUND_BY,
        SOURCE_FILE,
        SOURCE_ROW,
        PERSON_ID,
        EYE,
        Field("exam_date", DATE, "The visit's date."),
        *UNDATED_VISIT,
        Field("cause", TEXT, f"`{SCAN_EXPIRED}` if it is older than the layout's `rolling_days`, or `{SCAN_REMOVED}`."),
    ),
    "One row for each scan of the run before that has left the input.",
)

REFERRAL_CHANGES = Table(
    "referral_changes",
    (
        RUN[0],
        RUN[1]._replace(meaning="The run that made the change."),
        Field("sequence", INT64, "Counts a cohort's changes from 1. Apply them in this order."),
        REFERRAL_ID,
        Field("person_id", TEXT, "As in the input; null for a person who withdrew."),
        Field("change", TEXT, f"`{LISTED}`, `{UPDATED}` or `{REMOVED}`. A new rank alone is no change."),
        Field(
            "cause",
            TEXT,
            f"`{NEW_SCAN}`, `{CORRECTION}`, `{MODEL}`, `{SEEN}`, `{SCAN_REMOVED}`, `{SCAN_EXPIRED}`, `{WITHDRAWN}` or "
            f"`{UNKNOWN}`. For a person who withdrew, only removals have a cause.",
        ),
        Field("status", TEXT, "As in `referrals`, and for a removal the last one; null for a person who withdrew."),
        Field("changed_at", TIMESTAMP, "When the run made the change."),
    ),
    "One row for each change to the referrals, over all runs.",
)

_FINISHED_AT = Field("finished_at", TIMESTAMP, "When the run was published.")
_MODELS = MODEL_ID._replace(meaning="The model's id, or several models' ids joined by `;`.")
_IN_HISTORY = "n n_people n_flagged flagged_rate n_people_flagged people_flagged_rate n_progressing n_ungradable"

STRATA_HISTORY = Table(
    "strata_history",
    (
        *RUN,
        _MODELS,
        _FINISHED_AT,
        *STRATUM,
        *(field for field in STRATA.fields if field.name in _IN_HISTORY.split()),
        Field("is_rounded", BOOL, "Whether someone has since withdrawn, so that the counts were rounded to 5."),
    ),
    "One row for each stratum of each published run, pruned ones included. Choose one `run_id` before summing.",
)

RUNS = Table(
    "runs",
    (
        *RUN,
        _MODELS,
        _FINISHED_AT,
        Field("rows_read", INT64, "Scans in the input: rows_used + rows_rejected."),
        Field("rows_used", INT64, "Scans that the results use."),
        Field("rows_rejected", INT64, "Rows of `rejects`."),
        Field("pieces_scored", INT64, "Pieces of input that this run scored."),
        Field("pieces_reused", INT64, "Pieces that an earlier run had scored."),
        Field("simulated", BOOL, "Whether any result comes from simulated data."),
        Field("n_flagged", INT64, "Flagged results."),
        Field("n_people_flagged", INT64, "People with a flagged result."),
        Field("n_referred", INT64, "Rows of `referrals`."),
        Field("is_rounded", BOOL, "Whether someone has since withdrawn, so that the flag counts were rounded to 5."),
    ),
    "One row for each published run, earlier and pruned ones included.",
)

STATUS = Table(
    "status",
    (
        RUN[0],
        Field("run_id", TEXT, "The current run; null until one is published."),
        Field("checked_at", TIMESTAMP, "When the last run ended."),
        Field(
            "outcome",
            TEXT,
            "`published`; `unchanged` when nothing was new; `attention` when all that was safe is published, but a "
            "person must look; or `failed`, as a cancelled run is too.",
        ),
        Field("latest_exam_date", DATE, "The latest exam in the current run."),
        Field("detail", TEXT, "Why the run failed, and the way out; otherwise its warnings, if any."),
        Field("source_file", TEXT, "The input file that made it fail, or else the first held one."),
    ),
    "One row for each cohort, about its last run, published or not.",
)

ATTEMPTS = Table(
    "attempts",
    (
        RUN[0],
        Field("run_id", TEXT, "The run that was current afterwards; null until one is published."),
        Field("checked_at", TIMESTAMP, "When the attempt ended."),
        Field("outcome", TEXT, "As in `status`."),
        Field("error", TEXT, "Why it failed, and the way out."),
        Field("finding_kinds", TEXT, "Sorted codes joined by `;`, such as `held_files`; null if there are none."),
        Field("findings", TEXT, "A JSON list, with each finding's `kind`, `message` and `needs_attention`."),
    ),
    "One row for each time that a cohort was run, whether or not anything was published.",
)

# What an output holds besides each condition's results.
SHARED_TABLES = (
    referrals_table(),
    REFERRAL_CHANGES,
    PROGRESSION,
    STRATA,
    PERFORMANCE,
    DRIFT,
    REJECTS,
    FILES,
    LOST_SCANS,
    STRATA_HISTORY,
    RUNS,
    STATUS,
    ATTEMPTS,
)
