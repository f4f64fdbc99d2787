"""Fits an MS model, and measures it both by nested validation and as the papers did."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from octdx.conditions.condition import FitOptions
from octdx.conditions.ms.columns import COVARIATES, FEATURES
from octdx.conditions.ms.methods import METHODS
from octdx.conditions.ms.pairs import DIFFERENCE, MEAN, Pairs
from octdx.conditions.ms.scorer import MSScorer
from octdx.conditions.ms.visits import BOTH_EYES, ONE_EYE, exclusions
from octdx.errors import ConfigurationError
from octdx.learning.covariates import values_in
from octdx.learning.detector_fitting import fit_detector, validate_detector
from octdx.learning.examples import Examples
from octdx.learning.features import complete_features, plausible_ranges
from octdx.learning.nested import leave_one_out, repeats_for
from octdx.learning.selection import aurocs_of, best_by_auroc
from octdx.schema.scans import Scans
from octdx.stats.comparisons import compare_groups

FEWEST_PEOPLE = 10  # of each label: two in each fold
NO_LABELS = "An MS model is fitted on people with MS (`label` 1) and controls (0). No scan has either."
_THINNER_IN_MS = {MEAN + column.name for column in FEATURES if not column.name.startswith("choroid")}


def fit_scorer(
    batches: Sequence[Scans], order: np.ndarray, options: FitOptions, offered: Sequence[str], own: Sequence[str]
) -> MSScorer:
    """`offered` are the measurements to choose among, and `own` those of them that the user named."""
    scans = pa.concat_tables(each.table for each in batches).take(order)
    labelled = scans.filter(scans["label"].is_valid())
    if not labelled.num_rows:
        raise ConfigurationError(NO_LABELS)
    measurements = complete_features(labelled, offered)
    # The fellow of a labelled eye counts too, if it is complete.
    scans = scans.filter(~np.isnan(list(values_in(scans, measurements).values())).any(axis=0))
    pairs = Pairs(scans)
    labels, conflicts = pairs.labels()
    settings: dict[str, Any] = {"detectors": {}}
    arrays: dict[str, np.ndarray] = {}
    for place, (name, examples) in enumerate(_examples(pairs, labels, measurements).items()):
        settings["detectors"][name], own_arrays = _fit(examples, options, f"{name}.", is_main=not place)
        arrays |= own_arrays
    rule, is_control = pairs.inter_eye_rule(), labels == 0
    settings |= {
        "specificity": options.specificity,
        "prevalence": options.prevalence,
        "own_features": plausible_ranges(own, values_in(scans, measurements)),
        "training": {
            "unlabelled": int((np.isnan(labels) & ~conflicts).sum()),
            "label_conflicts": int(conflicts.sum()),
            "left_out": [name for name in offered if name not in measurements],
            "exclusions": {code: int(eyes.sum()) for code, eyes in exclusions(labelled)},
            "controls_with_rule": len(rule.filter(is_control).drop_null()),
            "controls_meeting_rule": rule.filter(is_control).true_count,
        },
    }
    return MSScorer(settings, arrays)


def _examples(pairs: Pairs, labels: np.ndarray, measurements: Sequence[str]) -> dict[str, Examples]:
    """For each detector, the main one first. Neither can learn from who has two eyes scanned."""

    def examples_of(names: list[str], values: dict[str, np.ndarray], rows: np.ndarray) -> Examples:
        features = np.column_stack([values[name] for name in names])
        covariates = {name: values[name] for name in COVARIATES}
        return Examples(tuple(names), features, np.nan_to_num(labels).astype(int), pairs.person, covariates)[rows]

    means, is_labelled = [MEAN + name for name in measurements], ~np.isnan(labels)
    visits = np.arange(len(labels))
    by_turns = {MEAN + name: pairs.eyes(name)[visits % 2, visits] for name in measurements}
    one_eye = examples_of(means, pairs.values([]) | by_turns, is_labelled)
    require_both_groups(one_eye, _THINNER_IN_MS)
    one_eye = one_eye.varying()

    names = [*means, *(DIFFERENCE + name for name in measurements)]
    both = examples_of(names, pairs.values(names), is_labelled & pairs.has_both)
    return {BOTH_EYES: both.varying(), ONE_EYE: one_eye} if enough_pairs(both, one_eye) else {ONE_EYE: one_eye}


def require_both_groups(examples: Examples, thinner_in_ms: Collection[str]) -> None:
    for label in (0, 1):
        examples.require_people(label, FEWEST_PEOPLE, "An MS model needs both controls (0) and people with MS (1).")
    examples = examples.varying()
    directions = -np.isin(examples.names, list(thinner_in_ms)).astype(float)
    examples.refuse_reversed_labels(directions, "0 is a control and 1 is MS")


def enough_pairs(both: Examples, single: Examples) -> bool:
    return all(
        both[both.label == label].people >= max(FEWEST_PEOPLE, single[single.label == label].people / 2)
        for label in (0, 1)
    )


def _fit(
    examples: Examples, options: FitOptions, prefix: str, is_main: bool
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    method = METHODS[options.method]
    recipe = method(examples)
    detector = fit_detector(examples, recipe, options.specificity)
    settings, arrays = detector.store(prefix)
    repeats = repeats_for(examples) if is_main else 1
    settings |= {"people": examples.people, **validate_detector(examples, method, options.specificity, repeats)}
    if is_main:
        settings["as_in_papers"] = leave_one_out(examples, recipe.keeping(detector.classifier.names))
        settings["ranking"] = _ranking(examples)
    return settings, arrays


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
