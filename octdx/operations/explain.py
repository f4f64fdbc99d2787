"""One person's result, and what lies behind it, as a page."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.file_checks import check_files, count_rows
from octdx.inputs.files import InputFiles, find_inputs
from octdx.inputs.images.looking import look_now, looking_only_at
from octdx.inputs.layout import Layout
from octdx.models import Bundle
from octdx.report.caveats import SIMULATED
from octdx.report.page import render_page
from octdx.schema.columns import EYE, UNDATED_TIMES
from octdx.schema.pages import Grid, Section
from octdx.schema.scans import SUPERSEDED, Scans
from octdx.schema.visit_order import visit_order_of
from octdx.schema.words import EYES, RAISING_NOTES, describe_notes, describe_referral, describe_time
from octdx.scoring.carrying import compared_columns, find_carried, with_carried
from octdx.scoring.corrections import FileOrder
from octdx.scoring.deciding import decide_people
from octdx.scoring.following import draw_series
from octdx.scoring.measuring import measure_scans, reader_for
from octdx.stats.rarity import Rarity, rarity_of
from octdx.storage import explaining_store_errors

_BATCH, _ROW = "scan:batch", "scan:row"  # columns that lead from a result back to its scan
_PRIVATE = "This page holds a person's data: keep it as you keep the scans."


@explaining_store_errors()
def find_files(bundle: Bundle, patterns: Iterable[str], layout: Layout, exclude: Iterable[str]) -> InputFiles:
    return find_inputs(patterns, exclude, (), bundle.condition.images, layout.side_inputs)


def scans_in(bundle: Bundle, inputs: InputFiles, layout: Layout, person: str | None = None) -> Iterator[Scans]:
    """Read the input's scans. With `person`, nobody else's images are read."""
    with explaining_store_errors():
        reader = reader_for(bundle, layout, carrying=True)
        for file in inputs.files:
            yield from reader.read_file(file.location, look=looking_only_at(person) if person else look_now)


def _batches_with(person: str, batches: Iterable[Scans]) -> list[Scans]:
    """Keep the batches that hold the person, with the values that all the batches carry to them."""
    held, compared = [], []
    for scans in batches:
        compared.append(compared_columns(scans.table))
        if scans.equals("person_id", person).any():
            held.append(scans)
    if not held:
        raise OctdxError("No scan has that person_id. Write it as the results have it.")
    carried = find_carried(pa.concat_tables(compared))
    return [with_carried(scans, carried) for scans in held]


def explain(
    bundle: Bundle,
    batches: Iterable[Scans],
    person: str,
    eye: str | None,
    day: date | None,
    visit: float | None = None,
    layout: Layout | None = None,
) -> str:
    """Draw a person's latest visit, or that of `day` or the number `visit`.

    They are scored as in a run, so the numbers are the tables'.
    """
    if eye is not None and not (bundle.condition.per_eye and EYE.value_of(eye)):
        raise ConfigurationError("The eye is OD or OS, and only for a condition whose results are an eye's.")
    held, measured, counts = _batches_with(person, batches), [], []
    for number, scans in enumerate(held):
        rows = measure_scans(bundle, scans)
        counts += count_rows(rows)
        rows = rows.append_column(_BATCH, pa.repeat(number, len(rows)))
        rows = rows.append_column(_ROW, pa.array(np.arange(len(rows))))
        measured.append(rows.filter(scans.equals("person_id", person)))
    check_files(counts, bundle.condition)
    rows = pa.concat_tables(measured)
    decided = decide_people(bundle, FileOrder.of_rows(rows, layout).reject_corrected(rows) if layout else rows)

    wanted = pc.field("eye") == EYE.value_of(eye) if eye else pc.scalar(True)
    wanted &= pc.field("exam_date") == day if day else pc.scalar(True)
    wanted &= pc.coalesce(*map(pc.field, UNDATED_TIMES)) == visit if visit is not None else pc.scalar(True)
    if not len(candidates := rows.filter(wanted)):
        raise OctdxError("That person has no scan of that eye and visit. Leave them out to see the latest visit.")
    latest = visit_order_of(candidates).max()

    def of_visit(table: pa.Table) -> list[dict[str, Any]]:
        table = table.filter(wanted)
        return list(table.filter(visit_order_of(table) == latest).to_pylist())

    results = of_visit(decided.results)
    limits = (layout.min_quality if layout else None, bundle.min_quality, bundle.condition.min_quality)
    min_quality = next((limit for limit in limits if limit is not None), None)
    sections = [_section(bundle, result, held[result[_BATCH]], min_quality) for result in results]
    sections += draw_series(bundle, rows, decided.progression, str(EYE.value_of(eye)) if eye else None)
    unusable = [
        f"A scan{' of the ' + EYES[row['eye']] if row['eye'] else ''} could not be used: {row['detail']}."
        for row in of_visit(decided.rejects)
        if row["reason"] != SUPERSEDED
    ]
    facts = {
        "screened for": bundle.condition.name,
        "visit": describe_time(of_visit(rows)[0]),
        **{name: results[0][name] for name in ("age", "sex", "site") if results},
    }
    facts |= {"model": f"{bundle.model_id}, method {bundle.method}"}
    shown = {name: _text(value) for name, value in facts.items() if value is not None}
    # The referral may rest on another visit than the one that is shown.
    referrals = [f"Reason to refer: {describe_referral(row)}" for row in decided.referrals.to_pylist()]
    warnings = [*referrals, *dict.fromkeys(unusable), *([SIMULATED] if bundle.simulated else [])]
    return render_page(f"Screening result for {person}", shown, sections, warnings, _PRIVATE)


def _section(bundle: Bundle, result: Mapping[str, Any], scans: Scans, min_quality: float | None) -> Section:
    condition, scorer = bundle.condition, bundle.scorer
    verdict = {True: "flagged", False: "not flagged", None: "the model has no threshold"}[result["flagged"]]
    subject = EYES[result["eye"]].capitalize() if condition.per_eye else "This person"
    values = {"score": result["score"], "threshold": scorer.threshold_of(result)}
    values |= {"scan quality": _quality(result["quality"], min_quality) if condition.scans_eyes else None}
    values |= {name: result[name] for name in condition.explained}
    cells = {name.replace("_", " "): _text(value) for name, value in values.items() if value is not None}
    text, parts = scorer.explain(result, scans, result[_ROW])
    paragraphs = [_how_rare(bundle, result), " ".join(describe_notes(result["notes"])), text]
    return Section(f"{subject}: {verdict}", "\n".join(paragraphs), [Grid(list(cells), [list(cells.values())]), *parts])


def _how_rare(bundle: Bundle, result: Mapping[str, Any]) -> str:
    """Give the score as the share of healthy controls that reach it."""
    scorer, is_raised = bundle.scorer, not RAISING_NOTES.keys().isdisjoint((result["notes"] or "").split(";"))
    if (tail := scorer.tail_of(result)) and not is_raised:
        rarity = rarity_of(result["score"], tail)
    elif result["flagged"] is None:
        return ""
    else:  # only the threshold's place among the controls is known
        rarity = Rarity("fewer than" if result["flagged"] else "more than", round(1 / scorer.false_alarms))
    healthy = "eyes" if bundle.condition.per_eye else "people"
    caution = " That is not the chance of disease." * bool(result["flagged"])
    return f"{str(rarity).capitalize()} healthy {healthy} look like this, or worse.{caution}"


def _quality(quality: float | None, lowest: float | None) -> str:
    if quality is None:
        return "not given"
    return _text(quality) if lowest is None else f"{_text(quality)} (usable from {lowest:g})"


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{round(value, 3):.4g}" if isinstance(value, float) else str(value)
