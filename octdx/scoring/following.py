"""Follows people with repeat visits, for the `progression` table and the referrals that come of it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from octdx.conditions import Fit
from octdx.conditions.following import has_note
from octdx.models import Bundle
from octdx.progression.fitting import TOO_FEW, learn_progression
from octdx.progression.history import History
from octdx.progression.table import Follower, no_progression, tabulate
from octdx.schema.rows import to_frame
from octdx.schema.tables import IDENTITY_DOUBTFUL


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


def with_ageing(fit: Fit, bundle: Bundle, scans: pa.Table, original: Bundle | None) -> Fit:
    """Add healthy ageing to a new model, from its measured training `scans`.

    An adapted model keeps the original's only on the same device: another has its own noise and scale of quality.
    """
    learnt = learn_progression(fit.scorer, scans, fit.used_unlabelled, bundle.device)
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
