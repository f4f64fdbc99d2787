"""Decides who needs action. docs/reference/referrals.md gives the same rules in words.

Each eye is followed by itself. A person is `flagged` while the latest result of one of their eyes is a flag, unless a
later scan of that eye could not be used: that overtakes the flag. Otherwise they are `ungradable` while the latest scan
of one of their eyes could not be used.

`person` is a number for each `person_id`, which is quicker to group by.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.schema.rows import (
    DEVIATION,
    HAS_UNDATED,
    LAST_DATE,
    N_SCANS,
    OF_LAST_FLAG,
    kept_columns,
    take_frame,
    to_frame,
    with_columns,
)
from octdx.schema.scans import IN_THE_FUTURE, NOT_SCANNED, SUPERSEDED
from octdx.schema.tables import FLAGGED, IDENTITY_DOUBTFUL, UNGRADABLE
from octdx.schema.visit_order import TIMES, UNORDERED, scale_of, visit_order
from octdx.scoring.several_models import comparable_score
from octdx.stats.strata import decade_of

_ORDER = visit_order()
_EYES = ("OD", "OS", None)  # None stands for scans without an eye, such as those of the brain


def is_latest_of_an_eye() -> pl.Expr:
    """Tell whether a result is its `person`'s latest for an eye that it rests on."""
    return pl.any_horizontal(map(_is_latest_of, _EYES))


def find_ungraded(rejects: pa.Table, used: pa.Table, traits: Sequence[str]) -> pl.DataFrame:
    """Find each eye's latest rejected scan, unless that eye has a usable scan from the same visit or a later one.

    Its `scan_order` is its place among the visits, which is only a guess if it `is_misdated`. `traits` are the columns
    that describe a scan in the referrals.
    """
    rejected = to_frame(rejects, ["person_id", "eye", *TIMES, *traits, "reason", "detail"]).filter(
        pl.col("person_id").is_not_null(), pl.col("reason") != SUPERSEDED
    )
    last_usable = (
        to_frame(used, ["person_id", "eye", *TIMES])
        .filter(_is_among(rejected))
        .group_by("person_id")
        .agg(
            last_right=_ORDER.filter(pl.col("eye") == "OD").max(),
            last_left=_ORDER.filter(pl.col("eye") == "OS").max(),
            last_without_eye=_ORDER.filter(pl.col("eye").is_null()).max(),  # as with a brain scan
            last_of_any=_ORDER.max(),
        )
    )

    def is_rescanned(last: str) -> pl.Expr:
        return (pl.col(last) >= _ORDER).fill_null(False)

    is_made_up_for = (
        pl.when(pl.col("eye") == "OD")
        .then(is_rescanned("last_right"))
        .when(pl.col("eye") == "OS")
        .then(is_rescanned("last_left"))
        # An unknown eye may be either, so it takes both.
        .otherwise((is_rescanned("last_right") & is_rescanned("last_left")) | is_rescanned("last_without_eye"))
    )
    # An eye that was left blank was never tried. That matters only if the person has no usable scan at all.
    is_only_blank = (pl.col("reason") == NOT_SCANNED) & pl.col("last_of_any").is_not_null()
    # A scan whose date could not be read may be the newest, so it counts until it is corrected.
    # The reader's details start with the name of the column at fault.
    has_unreadable_date = pl.col("exam_date").is_null() & pl.col("detail").str.contains(f"^({'|'.join(TIMES)}) ")
    return (
        rejected.join(last_usable, on="person_id", how="left")
        .filter(has_unreadable_date | ~(is_made_up_for | is_only_blank))
        .with_columns(
            scan_order=pl.when(has_unreadable_date).then(pl.coalesce("last_of_any", _ORDER)).otherwise(_ORDER),
            is_misdated=has_unreadable_date | (pl.col("detail") == IN_THE_FUTURE),
        )
        .pipe(_latest_first, traits)
        .unique(["person_id", "eye"], keep="first", maintain_order=True)
        .select("person_id", "eye", *TIMES, *traits, "reason", "scan_order", "is_misdated")
    )


def refer(results: pa.Table, ungraded: pl.DataFrame, traits: Sequence[str], per_eye: bool) -> pa.Table:
    """List the people who need action, each with the result or the rejected scan that says so."""
    described = ["person_id", "eye", *TIMES, *traits]
    deviation = [DEVIATION.name] if DEVIATION.name in results.column_names else []
    flags = _standing_flags(results, ungraded)
    # Each person's latest ungraded scan.
    recalls = _latest_first(ungraded, traits).unique("person_id", keep="first", maintain_order=True)

    standing = flags.filter(~pl.col("is_overtaken"))
    flagged = (
        take_frame(results, _worst_of(standing)["position"], [*described, "score", "notes", *deviation])
        .with_columns(status=pl.lit(FLAGGED), eye=pl.col("eye") if per_eye else pl.lit(None, pl.String))
        .join(recalls.select("person_id", "reason", reason_eye="eye"), on="person_id", how="left")
    )
    ungradable = recalls.filter(~_is_among(flagged)).select(
        *described, "reason", reason_eye="eye", status=pl.lit(UNGRADABLE), was_flagged=_is_among(flags)
    )
    last_flags = (
        _worst_of(flags.filter(_is_among(flags.filter("is_overtaken"))))
        .filter("is_overtaken")
        .cast({"score": pl.Float64, "model_id": pl.String, DEVIATION.name: pl.Float64})
        .select("person_id", **{alias: name for name, alias in OF_LAST_FLAG.items()})
    )
    return (
        pl.concat([flagged, ungradable], how="diagonal_relaxed")
        .join(last_flags, on="person_id", how="left", maintain_order="left")
        .join(last_dates(standing, ungraded), on="person_id", how="left", maintain_order="left")
        .with_columns(age_band=decade_of(pl.col("age")))
        .to_arrow()
    )


def last_dates(*scans: pl.DataFrame) -> pl.DataFrame:
    """Find each person's latest date among some scans, and whether one of them has none."""
    dates = pl.concat(each.select("person_id", pl.col("exam_date").cast(pl.Date)) for each in scans)
    return dates.group_by("person_id").agg(
        pl.col("exam_date").max().alias(LAST_DATE), pl.col("exam_date").has_nulls().alias(HAS_UNDATED)
    )


def with_labels(referrals: pa.Table, *scans: pa.Table) -> pa.Table:
    """Add each person's diagnosis: the highest of their eyes' latest labels. A scan need not be usable to have one."""
    people, columns = to_frame(referrals, ["person_id"]), ["person_id", "eye", *TIMES, "label", "reason"]
    own = (to_frame(each, columns).filter(pl.col("label").is_not_null(), _is_among(people)) for each in scans)
    labels = (
        pl.concat(own, how="vertical_relaxed")
        .filter(pl.col("reason").ne_missing(SUPERSEDED))
        .filter(_ORDER.max().over("person_id", "eye") == _ORDER)
        .group_by("person_id")
        .agg(pl.col("label").cast(pl.Int32).max())
    )
    return with_columns(referrals, people.join(labels, "person_id", "left", maintain_order="left").select("label"))


def rank_referrals(referrals: pa.Table) -> pa.Table:
    """Rank flags and then the progressing by score, and then the ungradable by date. Known cases come after all those.

    A flag keeps its place when a later scan of its eye fails. A known case who is progressing counts as new.
    """
    columns = ["person_id", "status", "exam_date", "label", "is_progressing", *OF_LAST_FLAG, *OF_LAST_FLAG.values()]
    has_last_flag = pl.col("last_score").is_not_null()
    people = to_frame(referrals, columns).with_columns(
        *(pl.when(has_last_flag).then(last).otherwise(name).alias(name) for name, last in OF_LAST_FLAG.items()),
        status=pl.when(has_last_flag).then(pl.lit(FLAGGED)).otherwise("status"),
    )
    has_several_models = DEVIATION.name in referrals.column_names
    order = (
        people.with_row_index()
        .sort(
            (pl.col("label") > 0).fill_null(False) & ~pl.col("is_progressing"),
            "status",  # whose alphabetical order is also their precedence
            -(comparable_score() if has_several_models else pl.col("score")).cast(pl.Float64),
            -pl.col("score").cast(pl.Float64),
            has_last_flag,
            "exam_date",
            "person_id",
            nulls_last=True,
        )
        .get_column("index")
    )
    return referrals.take(order.to_numpy()).append_column("rank", pa.array(np.arange(len(referrals)) + 1))


def _worst_of(flags: pl.DataFrame) -> pl.DataFrame:
    """Select each person's highest score; of equal ones the latest, and then the right eye's.

    Between two models, whose scores cannot be compared, the deviation chooses.
    """
    flags = flags.sort("person", "score", _ORDER, "eye", descending=[False, True, True, False], nulls_last=True)
    if flags[DEVIATION.name].is_not_null().any():
        of_each_model = flags.filter(pl.struct("person", "model_id").is_first_distinct())
        flags = of_each_model.sort("person", DEVIATION.name, descending=[False, True], maintain_order=True)
    return flags.filter(pl.col("person").is_first_distinct())


def _standing_flags(results: pa.Table, ungraded: pl.DataFrame) -> pl.DataFrame:
    """Select the flags that no later result has lifted.

    Such a flag `is_overtaken` if each eye that it is the latest result of has a later scan, which was rejected.
    """
    columns = ["person_id", "eye", *TIMES, "score", "flagged", "notes", "is_latest_exam", N_SCANS.name]
    columns += ["model_id", DEVIATION.name]
    frame = to_frame(results, columns).with_row_index("position").with_columns(person=pl.col("person_id").rle_id())
    frame = frame.filter(pl.col("person").is_in(pl.col("person").filter(pl.col("flagged")).implode()))
    # Nothing shows that an undated scan is older than a dated one, or that a doubtful id's later scan is one person's.
    is_unordered = (_ORDER == UNORDERED) | (scale_of(_ORDER) < scale_of(_ORDER.max().over("person")))
    frame = frame.with_columns(is_unordered=is_unordered)
    is_lasting = pl.col("is_unordered") | pl.col("notes").str.contains(IDENTITY_DOUBTFUL).fill_null(False)

    def is_latest_scan_of(eye: str | None) -> pl.Expr:
        rejected = pl.col(f"rejected_{eye}")
        return _is_latest_of(eye) & ~((rejected > _ORDER) & (scale_of(rejected) == scale_of(_ORDER))).fill_null(False)

    # Nothing shows that a misdated scan is the later one, so it overtakes no flag.
    well_dated = ungraded.filter(~pl.col("is_misdated"))
    last_rejected = well_dated.group_by("person_id").agg(
        pl.col("scan_order").filter(pl.col("eye").eq_missing(eye)).max().alias(f"rejected_{eye}") for eye in _EYES
    )
    overtaken = frame.join(last_rejected, on="person_id").filter(
        ~is_lasting & ~pl.any_horizontal(map(is_latest_scan_of, _EYES))
    )
    return (
        frame.filter("flagged")
        .filter(pl.col("is_latest_exam") | is_lasting)
        .select("position", "person", "person_id", "eye", *TIMES, "score", "model_id", DEVIATION.name)
        .with_columns(is_overtaken=pl.col("position").is_in(overtaken["position"].implode()))
    )


def _is_among(people: pl.DataFrame) -> pl.Expr:
    return pl.col("person_id").is_in(people["person_id"].implode())


def _is_latest_of(eye: str | None) -> pl.Expr:
    """Tell whether a result is the person's latest that rests on this eye."""
    rests_on_eye = pl.col("eye").eq_missing(eye)
    if eye:
        rests_on_eye |= pl.col(N_SCANS.name) > 1
    order = pl.when(rests_on_eye).then(_ORDER)
    return (order == order.max().over("person")).fill_null(False)


def _latest_first(rejected: pl.DataFrame, traits: Sequence[str]) -> pl.DataFrame:
    """Sort rejected scans by their values alone, so that neither files nor kept columns change who is recalled why."""
    kept = kept_columns(traits)
    keys = ["eye", *TIMES, *(name for name in traits if name not in kept), "reason", *kept]
    return rejected.sort("scan_order", *keys, descending=[True, *[False] * len(keys)], nulls_last=True)
