"""Who needs action: people with a flag that no later scan has lifted, or with an eye that could not be graded."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.schema.scans import NOT_SCANNED, SUPERSEDED, UNDATED, days_of, mask_of
from octdx.schema.tables import FLAGGED, UNGRADABLE

# Set apart from kept columns, which may have any of the plain names.
STATUS, REASON, WAS_FLAGGED = "referral:status", "referral:reason", "referral:was_flagged"
DAY = "referral:day"
_EYES = pa.array(["OD", "OS"])
_EITHER = 2  # the place of a scan whose eye is unknown, and of a result that is the person's
_NEVER = UNDATED - 1


def still_ungraded(rejects: pa.Table, used: pa.Table) -> pa.Table:
    """Of whole people's rejected scans, each eye's last, unless that eye has a usable scan from then or later."""
    rejects = rejects.filter(pc.field("person_id").is_valid() & (pc.field("reason") != SUPERSEDED))
    people = pc.unique(rejects["person_id"])
    used = used.select(["person_id", "eye", "exam_date"]).filter(pc.is_in(used["person_id"], people))
    graded = _latest_days(people, used)
    person, eye, day = _places(people, rejects)
    # A scan that was rejected for its date may be the newest.
    misdated = (day == UNDATED) & mask_of(pc.starts_with(rejects["detail"], "exam_date"))
    day = np.where(misdated, np.maximum(graded.max(axis=1)[person], day), day)
    # An unknown eye may be either. One that was left blank was never tried, which matters only if none is graded.
    either = np.maximum(graded[:, :_EITHER].min(axis=1), graded[:, _EITHER])
    needed = np.where(eye == _EITHER, either[person], graded[person, eye])
    is_blank = mask_of(pc.equal(rejects["reason"], NOT_SCANNED))
    needed = np.where(is_blank & (graded.max(axis=1) > _NEVER)[person], day, needed)
    rejects = rejects.append_column(DAY, pa.array(day)).filter(misdated | (day > needed))
    keys = [name for name in rejects.column_names if name not in ("source_file", "source_row")]
    rejects = rejects.select(keys).sort_by([(DAY, "descending"), *((name, "ascending") for name in keys)])
    person, eye, _ = _places(people, rejects)
    lasts = np.unique(3 * person + eye, return_index=True)[1]
    rejects = rejects.drop_columns(["detail"]).take(np.sort(lasts))
    return rejects.rename_columns({"reason": REASON})


def refer(results: pa.Table, ungraded: pa.Table, per_eye: bool) -> pa.Table:
    """A row for each of these whole people who needs action, with what `ungraded` has of the scan that says so."""
    is_flagged = mask_of(results["flagged"])
    people = pc.unique(
        pa.chunked_array([*results["person_id"].filter(is_flagged).chunks, *ungraded["person_id"].chunks], pa.string())
    )
    columns = [name for name in ungraded.column_names if name not in (REASON, DAY)]
    results = results.select([*columns, "score", "flagged", "notes", *({"n_scans"} & {*results.column_names})])
    results = results.filter(pc.is_in(results["person_id"], people))
    stands, overtaken = _standing_flags(people, results, ungraded)
    worst = results.filter(stands & ~overtaken).sort_by(
        [("score", "descending"), ("exam_date", "descending"), ("eye", "ascending")]
    )
    flagged, recalled = _firsts(worst), _firsts(ungraded)
    flagged = flagged.select([*columns, "score", "notes"]).append_column(
        REASON, recalled[REASON].take(pc.index_in(flagged["person_id"], recalled["person_id"].combine_chunks()))
    )
    if not per_eye:
        flagged = flagged.set_column(columns.index("eye"), "eye", pa.nulls(len(flagged), pa.string()))
    recalled = recalled.select([*columns, REASON]).filter(
        ~mask_of(pc.is_in(recalled["person_id"], flagged["person_id"]))
    )
    was_flagged = pc.is_in(recalled["person_id"], results["person_id"].filter(stands))
    parts = [
        flagged.append_column(STATUS, pa.repeat(FLAGGED, len(flagged))),
        recalled.append_column(STATUS, pa.repeat(UNGRADABLE, len(recalled))).append_column(WAS_FLAGGED, was_flagged),
    ]
    return pa.concat_tables(parts, promote_options="default")


def _standing_flags(people: pa.Array, results: pa.Table, ungraded: pa.Table) -> tuple[np.ndarray, np.ndarray]:
    """The flags that are still the last result of an eye behind them, and those whose eyes have all failed since."""
    person, eye, day = _places(people, results)
    behind = eye[:, None] == np.arange(3)
    if "n_scans" in results.column_names:
        behind[results["n_scans"].to_numpy() > 1, :_EITHER] = True
    latest, failed = np.full((2, len(people), 3), _NEVER)
    np.maximum.at(latest, person, np.where(behind, day[:, None], _NEVER))
    failed[_places(people, ungraded)[:2]] = ungraded[DAY].to_numpy()
    # Nothing shows that an undated scan is the older, or that a doubtful id's later scan is the same person's.
    lasting = (day == UNDATED) | mask_of(pc.match_substring(results["notes"], "identity_doubtful"))
    is_last = behind & ((day[:, None] == latest[person]) | lasting[:, None])
    overtaken = ~lasting & ~(is_last & (failed[person] <= day[:, None])).any(axis=1)
    return mask_of(results["flagged"]) & is_last.any(axis=1), overtaken


def ranked(referrals: pa.Table) -> pa.Table:
    """The flagged by score. Then the ungradable: first those flagged before, and the oldest scans first."""
    keys = [(STATUS, "ascending"), ("score", "descending"), (WAS_FLAGGED, "descending"), ("exam_date", "ascending")]
    referrals = referrals.sort_by([*keys, ("person_id", "ascending")])
    own = {name.removeprefix("referral:"): referrals[name] for name in (STATUS, REASON, WAS_FLAGGED)}
    columns = dict(zip(referrals.column_names, referrals.columns, strict=True))
    return pa.table(columns | own | {"rank": 1 + np.arange(referrals.num_rows)})


def _places(people: pa.Array, rows: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's person, eye and day, as numbers."""
    person = pc.index_in(rows["person_id"], people).to_numpy().astype(np.intp)
    return person, pc.index_in(rows["eye"], _EYES).fill_null(_EITHER).to_numpy(), days_of(rows["exam_date"])


def _latest_days(people: pa.Array, rows: pa.Table) -> np.ndarray:
    """(people, the two eyes and either)"""
    person, eye, day = _places(people, rows)
    latest = np.full((len(people), 3), _NEVER)
    np.maximum.at(latest, (person, eye), day)
    return latest


def _firsts(rows: pa.Table) -> pa.Table:
    """Each person's first."""
    return rows.take(pc.index_in(pc.unique(rows["person_id"]), rows["person_id"].combine_chunks()))
