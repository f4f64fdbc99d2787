"""Draws change between visits: in the model's card, in a run's report, and on a person's page."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.conditions import Scorer
from octdx.conditions.following import EVERYWHERE
from octdx.progression.calibration import FLAG_SCORE, REFERRAL_SCORE, VISITS
from octdx.progression.fitting import TOO_FEW, Look
from octdx.progression.history import History
from octdx.progression.series import starts_of
from octdx.progression.table import Followed, Follower, follow
from octdx.progression.trends import TrendModel
from octdx.schema.pages import Axis, Band, Chart, Grid, Line, Section
from octdx.schema.rows import to_frame
from octdx.schema.words import describe_notes
from octdx.stats.disclosure import FEWEST, disclose, disclose_rate, rounded

TITLE = "Change between visits"
_REPORTED = ("measure", "slope_per_year", "expected_slope_per_year", "progressing")  # what the report is drawn from
_BINS = 30


def card_section(scorer: Scorer, device: str | None) -> Section:
    """Say what was learnt of ageing, and how often it raises a false alarm."""
    learnt = scorer.settings.get("ageing", {})
    if not (
        models := [TrendModel.restore(each, learnt[each.name]) for each in scorer.panels(device) if each.name in learnt]
    ):
        return Section(TITLE, TOO_FEW)
    heads = ("followed in", "measure", "ageing a year", "its SD", "noise SD", "effect of 1 unit of quality")
    parts = [Grid(heads, [_what_was_learnt(each) for each in models], "Healthy ageing")]
    columns = ("visits", "series", "flagged", "flagged at any look", "people referred at any look")
    for name in (each.panel.name for each in models):
        for kind, title in (("controls", "the training controls"), ("drawn", "series drawn from the model")):
            looks = zip(VISITS, (Look(*each) for each in learnt[name][kind]), strict=True)
            rows = [_false_alarms(visits, look) for visits, look in looks if look.people >= FEWEST]
            parts.append(Grid(columns, rows, f"False alarms in {name}, among {title}"))
    text = (
        f"A series is flagged as progressing above a score of {FLAG_SCORE:.2f}, and its person is referred above "
        f"{REFERRAL_SCORE}, if it is still flagged without any one of its scans. The last column leaves that check "
        "out, so it is an upper limit. Each visit after the first is a look. "
        "The controls set these limits, and any of them who "
        "are truly progressing count as false alarms. Drawn series show what to expect beyond the controls' number of "
        "visits, for people with two eyes, if the model is right."
    )
    return Section(TITLE, text, parts)


def _what_was_learnt(model: TrendModel) -> list[str]:
    panel, ageing = model.panel, model.ageing
    by_quality = ageing.quality_effects[0] @ panel.weights * ageing.scale[0]
    figures = (ageing.rate @ panel.weights, model.sd_of(ageing.spread), model.sd_of(ageing.noise), by_quality)
    return [panel.name, panel.measure, *(format(each, ".2%" if panel.logarithmic else ".2g") for each in figures)]


def _false_alarms(visits: int, look: Look) -> list[str]:
    shares = ((look.flagged, look.series), (look.ever_flagged, look.series), (look.ever_referred, look.people))
    return [str(visits), disclose(look.series), *(disclose_rate(*each) for each in shares)]


def report_sections(parts: Iterable[pa.Table]) -> Iterator[Section]:
    """Draw the distribution of slopes, from rounded counts. A cohort of single visits has none."""
    if not len(progression := pl.concat(to_frame(each, _REPORTED) for each in parts)):
        return
    with_slopes = progression.drop_nulls("slope_per_year")
    measures = sorted(with_slopes["measure"].unique())
    charts = [chart for name in measures for chart in _distribution(name, with_slopes.filter(measure=name))]
    judged = progression["progressing"].drop_nulls()
    text = f"{disclose(len(progression))} eyes or people came back, and {disclose(len(with_slopes))} have a slope."
    if len(judged):
        flagged = int(judged.sum())
        text += (
            f" Of the {disclose(len(judged))} that could be judged, {disclose(flagged)} are flagged as progressing "
            f"({disclose_rate(flagged, len(judged))}). About 5% of stable ones are flagged by chance."
        )
    yield Section(TITLE, text, charts)


def _distribution(measure: str, rows: pl.DataFrame) -> Iterator[Chart]:
    if len(rows) < 10 * FEWEST:
        return
    slopes, is_flagged = rows["slope_per_year"].to_numpy(), rows["progressing"].fill_null(False).to_numpy()
    # The edges are round numbers, so that they give away nobody's slope.
    low, high = np.quantile(slopes, [max(0.005, FEWEST / len(rows)), 1 - max(0.005, FEWEST / len(rows))])
    width = float(f"{(high - low) / _BINS:.1g}") or 1
    edges = width * np.arange(np.floor(low / width), np.floor(high / width) + 2)

    def counts(among: np.ndarray) -> np.ndarray:
        found = np.histogram(among.clip(edges[0], edges[-1]), edges)[0]
        return np.asarray(np.where(found < FEWEST, 0, rounded(found)).repeat(2), float)

    steps, everyone = edges.repeat(2)[1:-1], counts(slopes)
    bands = [Band("all", steps, 0 * steps, everyone, "muted")]
    lines = [Line("flagged as progressing", steps, counts(slopes[is_flagged]), "abnormal")] * bool(is_flagged.any())
    if len(expected := rows["expected_slope_per_year"].drop_nulls().to_numpy()) >= FEWEST:
        lines.append(Line("healthy ageing", np.full(2, expected.mean()), np.array([0, everyone.max()]), "normal"))
    yield Chart(f"Slopes of {measure}", Axis("change a year"), Axis("eyes or people"), lines, bands)


def person_sections(
    history: History, follower: Follower, rows: Sequence[Mapping[str, Any]], eye: str | None
) -> Iterator[Section]:
    """Draw one person's visits against healthy ageing. `rows` are theirs in `progression`."""
    followed = {int(series): each for each in follow(history, [follower]) for series in each.visits.series}
    for series, row in enumerate(rows):
        if eye in (None, row["eye"]):
            subject = {"OD": "Right eye", "OS": "Left eye", None: "This person"}[row["eye"]]
            notes = describe_notes(row["notes"])
            charts = list(_charts(followed[series], series, row["place"])) if series in followed else []
            yield Section(f"{subject}: {TITLE.lower()}", " ".join([*_findings(row), *notes]), charts)


def _findings(row: Mapping[str, Any]) -> Iterator[str]:
    if row["slope_per_year"] is not None:
        interval = (
            "" if row["slope_low"] is None else f" (95% interval {row['slope_low']:+.2g} to {row['slope_high']:+.2g})"
        )
        yield (
            f"Over {row['n_visits']} visits in {row['years']:.1f} years, {row['measure']} changed by "
            f"{row['slope_per_year']:+.2g} a year{interval}."
        )
    if row["score"] is not None:
        yield f"Ageing explains {row['expected_slope_per_year']:+.2g} a year."
        if not row["progressing"]:
            yield f"The change is no more than ageing and noise can explain (score {row['score']:.1f})."
        else:
            yield f"It is flagged as progressing ({row['place']}, score {row['score']:.1f})."
            if row["score"] > REFERRAL_SCORE and not row["referable"]:
                yield "That rests on one scan, so a referral waits for another visit to confirm it."
            else:
                yield f"The evidence is {'' if row['referable'] else 'not '}strong enough for a referral."


def _charts(followed: Followed, series: int, place: str | None) -> Iterator[Chart]:
    """Chart the measure, and where the loss lies elsewhere, the column that shows it best."""
    panel = followed.panel
    yield _chart(followed, series, panel.measure, panel.weights)
    if shapes := [each for each in panel.shapes if each.place == place != EVERYWHERE]:
        column = int(np.abs(shapes[0].change).argmax())
        if panel.columns[column] != panel.measure:
            yield _chart(followed, series, panel.columns[column], np.eye(len(panel.columns))[column])


def _chart(followed: Followed, series: int, name: str, weights: np.ndarray) -> Chart:
    """Draw each stretch, with the band in which 95% of healthy series would lie, given its first visit."""
    visits, model = followed.visits.take(followed.visits.series == series), followed.model
    in_units = np.exp if followed.panel.logarithmic else np.asarray
    lines, bands, measured = [], [], visits.values @ weights
    for number, own in enumerate(np.split(np.arange(len(measured)), starts_of(visits.stretch)[1:])):
        years, suffix = visits.years[own] - visits.years.min(), f", device or form {number + 1}" * (number > 0)
        lines.append(Line(f"measured{suffix}", years, in_units(measured[own]), dotted=True))
        if model and len(own) > 1:
            ageing, since = model.ageing, years - years[0]
            covariates = ageing.covariates(visits)
            explained = (measured - ageing.unexplained(visits, covariates) @ weights)[own]
            middle = measured[own[0]] + explained - explained[0]
            noise = weights @ ageing.noise @ weights / ageing.weights(covariates)[own]
            reach = 2.1 * np.sqrt(noise + noise[0] + since**2 * (weights @ ageing.spread @ weights))
            bands.append(
                Band(f"healthy ageing{suffix}", years, in_units(middle - reach), in_units(middle + reach), "normal")
            )
    return Chart(name, Axis("years since the first visit"), Axis(""), lines, bands)
