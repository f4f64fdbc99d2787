"""Turns each run's referrals into changes that another system can follow.

docs/reference/referral-changes.md has the rules.
The changes are always worked out from the list that the earlier changes add up to. So they lead to the current list,
whatever has happened to the runs in between.
"""

import os
from datetime import datetime

import numpy as np
import polars as pl

from octdx.schema.tables import LISTED, REFERRAL_CHANGES, REMOVED, UNKNOWN, UPDATED, WITHDRAWN

_NOT_COMPARED = ("cohort", "run_id", "rank", "referral_id", "first_listed_at")
_ROUNDING = 1e-6


def no_changes() -> pl.DataFrame:
    return pl.DataFrame(REFERRAL_CHANGES.schema.empty_table())


def open_referrals(changes: pl.DataFrame) -> pl.DataFrame:
    """Apply the changes, as a consumer does."""
    return (
        changes.group_by("referral_id", maintain_order=True)
        .agg(pl.col("person_id", "status", "change").last(), first_listed_at=pl.col("changed_at").first())
        .filter(pl.col("change") != REMOVED)
        .drop("change")
    )


def forget(changes: pl.DataFrame, withdrawn: pl.Series) -> pl.DataFrame:
    """Take out of the changes all that they say about these people. Their referrals keep their ids."""
    is_other = ~pl.col("person_id").is_in(withdrawn.implode()).fill_null(False)
    cause = pl.when(is_other).then("cause").when(change=REMOVED).then(pl.lit(WITHDRAWN))
    return changes.with_columns(*(pl.when(is_other).then(name) for name in ("person_id", "status")), cause=cause)


def find_updated(referrals: pl.DataFrame, before: pl.DataFrame) -> pl.Series:
    """Name the people whose row is not as it was, apart from its rank."""
    old = referrals.select("person_id").join(before, "person_id", "left", maintain_order="left")

    def differs(new: pl.Series, old: pl.Series) -> pl.Series:
        if new.dtype == old.dtype == pl.Float64:
            return ((new - old).abs() > _ROUNDING).fill_null(new.is_null() != old.is_null())
        return new.cast(pl.String).ne_missing(old.cast(pl.String))

    shared = [name for name in referrals.columns if name in old.columns and name not in _NOT_COMPARED]
    differences = pl.DataFrame([differs(referrals[name], old[name]) for name in shared])
    return referrals["person_id"].filter(differences.select(pl.any_horizontal(pl.all())).to_series())


def add_changes(
    changes: pl.DataFrame, referrals: pl.DataFrame, updated: pl.Series, causes: pl.DataFrame, run_id: str, at: datetime
) -> pl.DataFrame:
    """Append the changes that lead to these referrals. `causes` has a `cause` for each `person_id`."""
    held, people = open_referrals(changes), referrals.select("person_id", "status")
    staying = people.join(held.select("person_id", "referral_id"), "person_id", maintain_order="left")
    new = people.join(held, "person_id", "anti", maintain_order="left")
    by_change = {
        REMOVED: held.join(people, "person_id", "anti", maintain_order="left").drop("first_listed_at"),
        UPDATED: staying.filter(pl.col("person_id").is_in(updated.implode())),
        LISTED: new.with_columns(referral_id=_random_uuids(len(new))),
    }
    cause = pl.when(pl.col("person_id").is_null()).then(pl.lit(WITHDRAWN)).otherwise(pl.col("cause").fill_null(UNKNOWN))
    added = (
        pl.concat([rows.with_columns(change=pl.lit(change)) for change, rows in by_change.items()], how="diagonal")
        .join(causes, "person_id", "left", maintain_order="left")
        .with_columns(
            cause=cause,
            sequence=pl.int_range(pl.len()) + (changes["sequence"][-1] + 1 if len(changes) else 1),
            run_id=pl.lit(run_id),
            changed_at=pl.lit(at).cast(changes.schema["changed_at"]),
        )
    )
    return pl.concat([changes, added], how="diagonal")


def _random_uuids(count: int) -> pl.Series:
    """Make UUIDs of version 4 all at once. One at a time, they would take longer than the referrals themselves."""
    octets = np.frombuffer(bytearray(os.urandom(16 * count)), np.uint8).reshape(count, 16)
    octets[:, 6], octets[:, 8] = octets[:, 6] & 0x0F | 0x40, octets[:, 8] & 0x3F | 0x80  # the version and variant
    digits = np.frombuffer(octets.tobytes().hex().encode(), np.uint8).reshape(count, 32)
    with_hyphens = np.ascontiguousarray(np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1))
    return pl.Series(with_hyphens.view("S36").ravel()).cast(pl.String)
