"""Puts codes into words for a clinic: a result's notes, why a scan was not used, and why someone is referred."""

from collections.abc import Mapping
from typing import Any

from octdx.schema.tables import FLAGGED, PROGRESSING, UNGRADABLE

EYES = {"OD": "right eye", "OS": "left eye"}

# With these, a rule has raised the score above the threshold.
RAISING_NOTES = {
    "severe_loss": "The layer is so thin that it is flagged whatever its pattern.",
    "severe_thinning": "A layer is far thinner than in healthy eyes.",
    "diffuse_thinning": "The inner layers are thin throughout.",
    "severe_atrophy": "The brain's volumes are far from those of healthy people.",
    "far_from_healthy": "A measurement is far beyond those of healthy corneas.",
}
NOTES = RAISING_NOTES | {
    # Of a scan.
    "gap_bridged": "The device missed a short stretch of the circle, which was filled in.",
    "zero_thickness": "Part of the circle has no thickness. Check the segmentation.",
    "sectors_below_global_mean": "The sectors average less than the device's own global mean. Check the export.",
    "coarser_form": "The scan has less detail than the model can use.",
    "form_approximated": "The scan's sectors only nearly match the model's.",
    "circle_scaled_with_eye": "The circle has an unusual diameter, which was put down to the eye's length.",
    "map_holes": "The maps have holes, which were filled in.",
    "orientation_assumed": "The image does not say which side is left, so the usual way was assumed.",
    "feature_out_of_range": "A measurement is outside the range that the model has seen.",
    "site_moved": "The site's device had begun to measure differently, so the result may be wrong.",
    # Of a person.
    "identity_doubtful": "These visits may be of different people. Check the id.",
    "one_eye": "Only one eye could be used.",
    "long_eye": "A long eye can have thin layers without disease.",
    "optic_neuritis": "Optic neuritis is on record, and also thins the layers.",
    "other_eye_disease": "Another eye disease is on record, and may explain the result.",
    "label_conflict": "The two eyes have different diagnoses on record.",
    "operated": "The cornea has been operated on, which the model does not allow for.",
    "tkc_4": "The device gives stage 4, which is beyond the model's stages.",
    "tkc_possible": "The device calls keratoconus possible.",
    "stages_untrained": "The model has not learnt every stage.",
    # Of a series of visits.
    "at_floor": "The layer is at the device's floor, so it cannot show further loss.",
    "bad_scan": "One scan does not fit the others, and counts for little.",
    "device_changed": "The device changed. Only visits on one device are compared.",
    "form_changed": "The way of measuring changed. Only visits that were measured alike are compared.",
    "site_changed": "The visits were at different sites, which are taken to measure alike.",
    "no_times": "The visits have neither dates nor years of follow-up, so there is no slope.",
    "no_comparable_visits": "No two visits can be compared, so there is no slope.",
    "short_follow_up": "The visits cover three months or less, which is too short to judge.",
    "visits_left_out": "Visits that lack a time or a measurement are left out.",
    "no_ageing_model": "The model has too few repeat visits of healthy people to judge change.",
}
# The endings of notes that start with the name of a column or a side table.
_ABOUT_A_NAME = {
    "_imputed": "The {} is missing, and was estimated.",
    "_out_of_range": "The {} is outside the range of the model's healthy people, so the result is less sure.",
    "_carried": "The {} is from another visit.",
    "_fellow_eye": "The {} is the other eye's.",
    "_averaged": "The {} is the middle of several measurements.",
    "_conflict": "The records disagree on the {}.",
    "_differs": "The records disagree on the {}.",
    "_undated": "The {} is from an undated record, and may be years out.",
    "_unmatched": "No {} record was found for this scan.",
    "_row_rejected": "One of this person's {} records could not be used.",
}
_UNITS = ("_mm2", "_mm", "_um", "_deg", "_d")

REASONS = {
    "low_quality": "its quality is too low",
    "failed_segmentation": "the device could not trace the layer",
    "missing_value": "a measurement is missing",
    "unreadable_value": "a value in the export cannot be read",
    "implausible_value": "a value in the export cannot be right",
    "needs_layout": "a code or date in the export is not understood",
    "malformed_row": "its line in the export is broken",
    "not_scanned": "it has no measurements",
    "missing_image": "its image is missing",
    "bad_image": "its image cannot be read",
    "identity_conflict": "the records with this id seem to be of different people",
    "other_diameter": "its circle is not the standard one",
    "other_sector_convention": "its sectors have other widths than the model's",
}

REMOVALS = {
    "new_scan": "A new scan calls for no action.",
    "correction": "Their data was corrected.",
    "model": "Another model has scored their scans.",
    "seen": "They have been seen.",
    "scan_removed": "A scan of theirs has left the input. They may still need to be seen.",
    "scan_expired": "A scan of theirs is too old for the export. They may still need to be seen.",
    "withdrawn": "They have withdrawn their consent.",
    "unknown": "The cause is not known. They may still need to be seen.",
}


def describe_notes(notes: str | None) -> list[str]:
    """Give a sentence for each of the codes that `;` joins. An unknown code is spelt out, and never dropped."""
    return list(dict.fromkeys(_describe_note(code) for code in (notes or "").split(";") if code))


def describe_time(row: Mapping[str, Any]) -> str:
    """Say which visit a row is of."""
    visit, years = row.get("visit"), row.get("follow_up_years")
    if row["exam_date"]:
        return str(row["exam_date"])
    if isinstance(visit, float):  # a kept column of this name is text
        return f"visit {visit:g}"
    return f"after {years:.3g} years" if isinstance(years, float) else "undated"


def describe_referral(row: Mapping[str, Any]) -> str:
    """Say why a row of the referrals is there."""
    scan = f"scan{_of_eye(row['eye'])} ({describe_time(row)})"
    reason = row["reason"] and REASONS.get(row["reason"], row["reason"].replace("_", " "))
    if row["status"] == FLAGGED:
        sentences = [f"The {scan} is outside the range of healthy people."]
        sentences += ["The visits also show more change than ageing explains."] * bool(row.get("is_progressing"))
    elif row["status"] == PROGRESSING:
        sentences = [f"The visits up to the {scan} show more change than ageing explains."]
    else:
        sentences = [f"The {scan} could not be used: {reason}."]
    if reason and row["status"] != UNGRADABLE:
        other = f"The latest scan{_of_eye(row['reason_eye'])}" if row.get("reason_eye") else "Another scan"
        sentences.append(f"{other} could not be used: {reason}.")
    if row["was_flagged"] or row.get("last_score") is not None:
        sentences.append("An earlier scan was outside the range of healthy people.")
    return " ".join(sentences)


def _of_eye(eye: str | None) -> str:
    return f" of the {EYES[eye]}" if eye in EYES else ""


def _describe_note(code: str) -> str:
    if code in NOTES:
        return NOTES[code]
    for ending, sentence in _ABOUT_A_NAME.items():
        if code.endswith(ending):
            name = code.removesuffix(ending)
            unit = next((unit for unit in _UNITS if name.endswith(unit)), "")
            return sentence.format(name.removesuffix(unit).replace("_", " "))
    return f"Noted: {code.replace('_', ' ')}."
