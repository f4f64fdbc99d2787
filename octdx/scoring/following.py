"""Follows people with repeat visits, for the `progression` table and the referrals that come of it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl
import pyarrow as pa

from octdx.conditions import Fit
from octdx.conditions.following import has_note
from octdx.learning.sample import Sample
from octdx.models import Bundle
from octdx.progression.fitting import TOO_FEW, learn_progression
from octdx.progression.history import History
from octdx.progression.pages import person_sections
from octdx.progression.table import Follower, no_progression, tabulate
from octdx.schema.pages import Section
from octdx.schema.rows import HAS_UNDATED, LAST_DATE, OF_LAST_FLAG, to_frame
from octdx.schema.tables import FLAGGED, IDENTITY_DOUBTFUL, PROGRESSING
from octdx.scoring.referrals import last_dates
from octdx.scoring.visits import choose_scans
from octdx.stats.strata import decade_of

# What a referral says of the person's other scans, whatever its status.
_OF_OTHER_SCANS = ["reason", "reason_eye", *OF_LAST_FLAG.values(), LAST_DATE, HAS_UNDATED]


class Progression(NamedTuple):
    table: pa.Table
    # The latest scan of each series that is strong enough to refer, with that series' `score` and `notes`.
    referable: pa.Table | None = None


def follower_of(bundle: Bundle) -> Follower:
    return Follower(bundle.model_id, bundle.scorer, bundle.device)


def follow_people(
    bundles: Sequence[Bundle], used: pa.Table, results: pa.Table, devices: Mapping[str, str] | None = None
) -> Progression:
    """Follow the scans that are used. `devices` has the device of each source whose layout or model names one."""
    if not (history := History.of(used, bundles[0].scorer, devices)):
        return Progression(no_progression())
    doubtful = to_frame(results, ["person_id", "notes"]).filter(has_note(IDENTITY_DOUBTFUL))["person_id"]
    table = tabulate(history, list(map(follower_of, bundles)), doubtful)
    is_referable = table["referable"].fill_null(False).to_numpy()
    latest = used.take(history.visits["row"].to_numpy()[history.ends[is_referable]])
    for name in ("score", "notes"):
        latest = latest.drop_columns({name} & {*latest.column_names}).append_column(
            name, table[name].filter(is_referable)
        )
    return Progression(table, latest)


def refer_progressing(referrals: pa.Table, referable: pa.Table | None) -> pa.Table:
    """Add the people who are progressing. A flag outranks that, and that outranks a scan that could not be used."""
    if not referable:
        return referrals.append_column("is_progressing", pa.repeat(False, len(referrals)))
    listed = to_frame(referrals, referrals.column_names)
    worse_eyes = (
        to_frame(referable, [name for name in listed.columns if name not in _OF_OTHER_SCANS])
        .sort("person_id", "score", "eye", descending=[False, True, False])
        .filter(pl.col("person_id").is_first_distinct())
    )
    is_flagged, is_progressing = (
        pl.col("status") == FLAGGED,
        pl.col("person_id").is_in(worse_eyes["person_id"].implode()),
    )
    progressing = (
        worse_eyes.join(listed.filter(is_flagged), on="person_id", how="anti")
        .join(listed.select("person_id", *_OF_OTHER_SCANS), on="person_id", how="left")
        .with_columns(status=pl.lit(PROGRESSING), age_band=decade_of(pl.col("age")))
    )
    everyone = pl.concat([listed.filter(is_flagged | ~is_progressing), progressing], how="diagonal_relaxed")
    of_series = last_dates(to_frame(referable, ["person_id", "exam_date"]))
    of_series = everyone.select("person_id").join(of_series, "person_id", "left", maintain_order="left")
    everyone = everyone.with_columns(pl.max_horizontal(name, of_series[name]) for name in (LAST_DATE, HAS_UNDATED))
    return (
        everyone.to_arrow()
        .cast(referrals.schema)
        .append_column("is_progressing", everyone.select(is_progressing).to_series().to_arrow())
    )


def draw_series(bundle: Bundle, rows: pa.Table, progression: pa.Table, eye: str | None) -> list[Section]:
    """Draw the visits of one person, from their measured scans and their rows of `progression`."""
    history = History.of(rows.take(choose_scans(rows).order), bundle.scorer)
    return list(person_sections(history, follower_of(bundle), progression.to_pylist(), eye)) if history else []


def with_ageing(fit: Fit, bundle: Bundle, scans: pa.Table, original: Bundle | None, sample: Sample | None) -> Fit:
    """Add healthy ageing to a new model, from its measured training `scans`.

    An adapted model keeps the original's only on the same device: another has its own noise and scale of quality.
    """
    learnt = learn_progression(fit.scorer, scans, fit.used_unlabelled, bundle.device, sample)
    settings = {name: each for name, each in fit.scorer.settings.items() if name != "ageing"}
    is_alike = original and (original.device, original.min_quality) == (bundle.device, bundle.min_quality)
    inherited = original.scorer.settings.get("ageing", {}) if original and is_alike else {}
    if ageing := inherited | (learnt or {}):
        settings["ageing"] = ageing
    # A study of single visits has no use for the warning. Its card says the same.
    warnings = [TOO_FEW] if not ageing and (learnt is not None or "ageing" in fit.scorer.settings) else []
    return fit._replace(
        scorer=bundle.condition.restore(settings, fit.scorer.arrays), warnings=[*fit.warnings, *warnings]
    )
