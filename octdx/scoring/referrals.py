"""Who needs action: people with a flag that no later scan has lifted, or with an eye that could not be graded."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.learning.examples import person_numbers
from octdx.schema.scans import NOT_SCANNED, SUPERSEDED, UNDATED, days_of, mask_of
from octdx.schema.tables import FLAGGED, UNGRADABLE

# Set apart from kept columns, which may have any of the plain names.
STATUS, REASON, WAS_FLAGGED = "referral:status", "referral:reason", "referral:was_flagged"
DAY = "referral:day"
_EYES = pa.array(["OD", "OS"])
_EITHER = 2  # the place of a scan whose eye is unknown, and of a result that is the person's
_NEVER = UNDATED - 1


class _Places(NamedTuple):
    """Each row's person, eye and day, as numbers."""

    person: np.ndarray
    eye: np.ndarray
    day: np.ndarray

    @classmethod
    def of(cls, rows: pa.Table, person: np.ndarray) -> "_Places":
        eye = pc.index_in(rows["eye"], _EYES).fill_null(_EITHER).to_numpy()
        return cls(person.astype(np.intp), eye, days_of(rows["exam_date"]))

    @classmethod
    def among(cls, people: pa.Array, rows: pa.Table) -> "_Places":
        return cls.of(rows, pc.index_in(rows["person_id"], people).to_numpy())

    def latest_days(self, people: int) -> np.ndarray:
        """(people, the two eyes and either)"""
        latest = np.full((people, 3), _NEVER)
        np.maximum.at(latest, (self.person, self.eye), self.day)
        return latest


def still_ungraded(rejects: pa.Table, used: pa.Table) -> pa.Table:
    """Of whole people's rejected scans, each eye's last, unless that eye has a usable scan from then or later."""
    rejects = rejects.filter(pc.field("person_id").is_valid() & (pc.field("reason") != SUPERSEDED))
    people = pc.unique(rejects["person_id"])
    used = used.select(["person_id", "eye", "exam_date"]).filter(pc.is_in(used["person_id"], people))
    graded = _Places.among(people, used).latest_days(len(people))
    person, eye, day = _Places.among(people, rejects)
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
    person, eye, _ = _Places.among(people, rejects)
    lasts = np.unique(3 * person + eye, return_index=True)[1]
    rejects = rejects.drop_columns(["detail"]).take(np.sort(lasts))
    return rejects.rename_columns({"reason": REASON})


def refer(results: pa.Table, ungraded: pa.Table, per_eye: bool) -> pa.Table:
    """A row for each of these whole people who needs action, with what `ungraded` has of the scan that says so."""
    person = person_numbers(pa.concat_tables(rows.select(["person_id"]) for rows in (results, ungraded)))
    count = int(person.max(initial=-1)) + 1
    scored, failed = _Places.of(results, person[: len(results)]), _Places.of(ungraded, person[len(results) :])
    stands, overtaken = _standing_flags(results, scored, failed._replace(day=ungraded[DAY].to_numpy()), count)
    worst = _worst(np.flatnonzero(stands & ~overtaken), results["score"].to_numpy(), scored, count)
    recalls = np.unique(failed.person, return_index=True)[1]
    recall_of = np.full(count, -1)
    recall_of[failed.person[recalls]] = recalls
    own_recall = recall_of[scored.person[worst]]

    columns = [name for name in ungraded.column_names if name not in (REASON, DAY)]
    flagged = results.select([*columns, "score", "notes"]).take(worst)
    flagged = flagged.append_column(REASON, ungraded[REASON].take(pa.array(own_recall, mask=own_recall < 0)))
    if not per_eye:
        flagged = flagged.set_column(columns.index("eye"), "eye", pa.nulls(len(flagged), pa.string()))
    recalls = recalls[~np.isin(recalls, own_recall)]
    recalled = ungraded.select([*columns, REASON]).take(recalls)
    was_flagged = pa.array(np.isin(failed.person[recalls], scored.person[stands]))
    parts = [
        flagged.append_column(STATUS, pa.repeat(FLAGGED, len(flagged))),
        recalled.append_column(STATUS, pa.repeat(UNGRADABLE, len(recalled))).append_column(WAS_FLAGGED, was_flagged),
    ]
    return pa.concat_tables(parts, promote_options="default")


def _standing_flags(results: pa.Table, scored: _Places, failed: _Places, people: int) -> tuple[np.ndarray, np.ndarray]:
    """The flags that are still the last result of an eye behind them, and those whose eyes have all failed since."""
    person, eye, day = scored
    of_both = results["n_scans"].to_numpy() > 1 if "n_scans" in results.column_names else False
    # Nothing shows that an undated scan is the older, or that a doubtful id's later scan is the same person's.
    lasting = (day == UNDATED) | mask_of(pc.match_substring(results["notes"], "identity_doubtful"))
    is_last, is_unfailed = np.zeros((2, len(day)), bool)
    for each, failed_on in enumerate(failed.latest_days(people).T):
        behind = (eye == each) | (of_both & (each != _EITHER))
        latest = np.full(people, _NEVER)
        np.maximum.at(latest, person, np.where(behind, day, _NEVER))
        is_its_last = behind & ((day == latest[person]) | lasting)
        is_last |= is_its_last
        is_unfailed |= is_its_last & (failed_on[person] <= day)
    return mask_of(results["flagged"]) & is_last, ~lasting & ~is_unfailed


def _worst(rows: np.ndarray, score: np.ndarray, scored: _Places, people: int) -> np.ndarray:
    """Of these rows, each person's with the highest score; then the latest, and then the right eye's."""
    highest = np.full(people, -np.inf)
    np.maximum.at(highest, scored.person[rows], score[rows])
    rows = rows[score[rows] == highest[scored.person[rows]]]
    rows = rows[np.lexsort((scored.eye[rows], -scored.day[rows], scored.person[rows]))]
    return rows[np.diff(scored.person[rows], prepend=-1) > 0]


def ranked(referrals: pa.Table) -> pa.Table:
    """The flagged by score. Then the ungradable: first those flagged before, and the oldest scans first."""
    keys = [(STATUS, "ascending"), ("score", "descending"), (WAS_FLAGGED, "descending"), ("exam_date", "ascending")]
    referrals = referrals.sort_by([*keys, ("person_id", "ascending")])
    own = {name.removeprefix("referral:"): referrals[name] for name in (STATUS, REASON, WAS_FLAGGED)}
    columns = dict(zip(referrals.column_names, referrals.columns, strict=True))
    return pa.table(columns | own | {"rank": 1 + np.arange(referrals.num_rows)})
