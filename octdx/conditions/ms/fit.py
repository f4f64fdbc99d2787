"""Fits an MS model, and measures it both by nested validation and as the papers did."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from octdx.conditions.condition import FitOptions
from octdx.conditions.ms import columns
from octdx.conditions.ms.methods import METHODS
from octdx.conditions.ms.pairs import DIFFERENCE, MEAN, Pairs, measurement_of
from octdx.conditions.ms.scorer import MSScorer
from octdx.conditions.ms.settings import BOTH_EYES, ONE_EYE, MSDetectorSettings, MSSettings, main_detector
from octdx.conditions.ms.visits import exclusions
from octdx.conditions.scorer import Fit
from octdx.errors import ConfigurationError
from octdx.learning.controls import check_label_direction, screen_controls
from octdx.learning.covariates import values_in
from octdx.learning.detector_fitting import fit_detector, validate_detector
from octdx.learning.examples import Examples
from octdx.learning.features import complete_features, directions_by_name, plausible_ranges
from octdx.learning.nested import leave_one_out, repeats_for
from octdx.learning.selection import aurocs_of, best_by_auroc
from octdx.learning.severity import SevereLimits
from octdx.learning.validation import as_scan_columns
from octdx.schema.scans import Scans
from octdx.stats.comparisons import compare_groups

FEWEST_PEOPLE = 10  # of each label: two in each fold
LABELS = "0 is a control and 1 is MS"
NO_LABELS = "An MS model is fitted on people with MS (`label` 1) and controls (0). No scan has either."
_VISIT = "visit"  # carried with an example: its place among the pairs


def fit_scorer(
    batches: Sequence[Scans], order: np.ndarray, options: FitOptions, offered: Sequence[str], own: Sequence[str]
) -> Fit:
    """Fit on some of the `offered` measurements, of which `own` are those that the user named."""
    scans = pa.concat_tables(each.table for each in batches).take(order)
    labelled = scans.filter(scans["label"].is_valid())
    if not labelled.num_rows:
        raise ConfigurationError(NO_LABELS)
    measurements = complete_features(labelled, offered)
    # The fellow of a labelled eye counts too, if it is complete.
    is_complete = ~np.isnan(list(values_in(scans, measurements).values())).any(axis=0)
    pairs = Pairs(scans := scans.filter(is_complete))
    labels, conflicts = pairs.labels()
    directions = columns.DIRECTIONS | directions_by_name(own, columns.THINNED_LAYERS)
    examples = _examples(pairs, labels, measurements, directions)
    warnings = check_label_direction(examples[ONE_EYE], LABELS)

    detectors: dict[str, MSDetectorSettings] = {}
    arrays: dict[str, np.ndarray] = {}
    is_set_aside = np.zeros(len(labels), bool)
    held_out: dict[str, np.ndarray] = {}
    for name, each in examples.items():
        detectors[name], own_arrays, held_out[name] = _fit(
            each, options, f"{name}.", is_main=each is main_detector(examples)
        )
        arrays |= own_arrays
        is_set_aside[each.carried[_VISIT][screen_controls(each, options.specificity).set_aside]] = True
    severe, severe_arrays = _severe_limits(examples[ONE_EYE], detectors).store()
    rule, is_control = pairs.inter_eye_rule(), labels == 0
    covariates = [each["name"] for each in main_detector(detectors).get("covariates", ())]
    settings: MSSettings = {
        "detectors": detectors,
        "severe": severe,
        "specificity": options.specificity,
        "prevalence": options.prevalence,
        "own_features": plausible_ranges(
            own, values_in(scans.filter(~is_set_aside[pairs.visit_of_scan]), measurements)
        ),
        "training": {
            "set_aside": int(is_set_aside.sum()),
            "imputed": {name: float(np.isnan(examples[ONE_EYE].covariates[name]).mean()) for name in covariates},
            "unlabelled": int((np.isnan(labels) & ~conflicts).sum()),
            "label_conflicts": int(conflicts.sum()),
            "left_out": [name for name in offered if name not in measurements],
            "exclusions": {code: int(eyes.sum()) for code, eyes in exclusions(labelled)},
            "controls_with_rule": len(rule.filter(is_control).drop_null()),
            "controls_meeting_rule": rule.filter(is_control).true_count,
        },
    }
    set_aside = np.zeros(len(order), bool)
    set_aside[is_complete] = is_set_aside[pairs.visit_of_scan]
    scorer, of_visits = MSScorer(settings, arrays | severe_arrays), np.full((2, len(labels)), np.nan)
    for name in reversed(examples):  # so that a visit with both eyes ends with that detector's
        held_out[name][0] += scorer.shift(detectors[name]["threshold"])
        of_visits[:, examples[name].carried[_VISIT]] = held_out[name]
    out_of_fold = as_scan_columns(of_visits[:, pairs.visit_of_scan], is_complete)
    return Fit(scorer, set_aside, warnings, out_of_fold=out_of_fold)


def _examples(
    pairs: Pairs, labels: np.ndarray, measurements: Sequence[str], directions: Mapping[str, int]
) -> dict[str, Examples]:
    """Make each detector's examples, so that neither can learn from who has two eyes scanned."""
    visits, is_labelled = np.arange(len(labels)), ~np.isnan(labels)

    def examples_of(names: list[str], values: dict[str, np.ndarray]) -> Examples:
        return Examples(
            tuple(names),
            np.column_stack([values[name] for name in names]),
            np.nan_to_num(labels).astype(int),
            pairs.person,
            covariates={name: values[name] for name in columns.COVARIATES},
            carried={_VISIT: visits},
            directions={MEAN + name: direction for name, direction in directions.items()},
        )

    means = [MEAN + name for name in measurements]
    by_turns = {MEAN + name: pairs.eyes(name)[visits % 2, visits] for name in measurements}
    one_eye = examples_of(means, pairs.values([]) | by_turns)[is_labelled]
    require_both_groups(one_eye)
    names = [*means, *(DIFFERENCE + name for name in measurements)]
    both = examples_of(names, pairs.values(names))[is_labelled & pairs.has_both]
    if enough_pairs(both, one_eye):
        return {BOTH_EYES: both.varying(), ONE_EYE: one_eye.varying()}
    return {ONE_EYE: one_eye.varying()}


def _severe_limits(eyes: Examples, detectors: Mapping[str, MSDetectorSettings]) -> SevereLimits:
    """Set limits for single eyes, in the thicknesses that scoring reads. Healthy eyes can read no letters."""
    read = {measurement_of(name) for each in detectors.values() for name in each["features"]} | set(columns.REPORTED)
    directions = {measurement_of(name): direction for name, direction in eyes.directions.items()}
    eyes = replace(eyes, names=tuple(map(measurement_of, eyes.names)), directions=directions)
    if "covariates" not in main_detector(detectors):  # the method does not adjust, so scoring may not have them
        eyes = replace(eyes, covariates={})
    return SevereLimits.of(eyes, columns.SEVERE_SDS, columns.SEVERE_LOSSES).only(read - {"low_contrast_letters"})


def require_both_groups(examples: Examples) -> None:
    for label in (0, 1):
        examples.require_people(label, FEWEST_PEOPLE, "An MS model needs both controls (0) and people with MS (1).")


def enough_pairs(both: Examples, single: Examples) -> bool:
    """Tell whether at least half of each group has both eyes."""
    return all(
        both[both.label == label].people >= max(FEWEST_PEOPLE, single[single.label == label].people / 2)
        for label in (0, 1)
    )


def _fit(
    examples: Examples, options: FitOptions, prefix: str, is_main: bool
) -> tuple[MSDetectorSettings, dict[str, np.ndarray], np.ndarray]:
    method = METHODS[options.method]
    detector, recipe = fit_detector(examples, method, options.specificity)
    stored, arrays = detector.store(prefix)
    nested, out_of_fold = validate_detector(
        examples, method, options.specificity, repeats_for(examples) if is_main else 1
    )
    settings: MSDetectorSettings = {**stored, **nested, "people": examples.people}
    if is_main:
        settings["as_in_papers"] = leave_one_out(examples, recipe.keeping(detector.classifier.names))
        settings["ranking"] = _ranking(examples)
    return settings, arrays, out_of_fold


def _ranking(examples: Examples) -> list[dict[str, Any]]:
    aurocs, controls, cases = aurocs_of(examples), examples[examples.is_control], examples[~examples.is_control]
    return [
        {
            "feature": examples.names[at],
            "auroc": float(aurocs[at]),
            **compare_groups(controls.features[:, at], cases.features[:, at]),
        }
        for at in best_by_auroc(examples)
    ]
