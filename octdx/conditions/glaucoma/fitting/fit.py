"""Fits a glaucoma model, and sets its threshold on people whom the norms never saw."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from octdx.conditions.condition import FitOptions
from octdx.conditions.glaucoma.fitting.evaluation import evaluate
from octdx.conditions.glaucoma.fitting.mostly_healthy import label_likely_controls
from octdx.conditions.glaucoma.fitting.norms import MOST_CONTROLS, allow_for_missing_covariates, fit_norms
from octdx.conditions.glaucoma.fitting.training import FEWEST_PEOPLE, Eyes
from octdx.conditions.glaucoma.norms import Norms
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.scorer import CENTILES, GlaucomaScorer
from octdx.errors import ConfigurationError
from octdx.learning.calibration import threshold_for
from octdx.learning.validation import folds_of, score_out_of_fold
from octdx.schema.scans import Scans

FEWEST_UNLABELLED_PEOPLE = 200  # fewer cannot show how prevalence follows age


def fit_scorer(batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> GlaucomaScorer:
    protocol = Protocol.of(batches)
    given = Eyes.of(batches, order, protocol)
    eyes = _with_controls(given, protocol, options)
    in_use = ~np.isnan(eyes.label)
    assumed, eyes = np.isnan(given.label)[in_use], eyes[in_use]
    is_control = eyes.label == 0
    controls = eyes[is_control]

    def fit_and_score(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        held_out = eyes[test]
        scores, found = fit_norms(eyes[train], protocol, options.method).measure(held_out.curves, held_out.values)
        return np.column_stack([scores, found.raw_run])

    scores, raw_scores = score_out_of_fold(folds_of(eyes.person, is_control), fit_and_score).T
    validation = evaluate(eyes, {"model": scores, "raw": raw_scores}, assumed, options)
    _refuse_reversed_labels(validation["results"])
    norms = allow_for_missing_covariates(fit_norms(eyes, protocol, options.method), controls, options.specificity)
    offered = {name for scans in batches for name in scans.present}
    settings = {
        **norms.settings,
        "specificity": options.specificity,
        "threshold": threshold_for(scores[is_control], controls.person, options.specificity),
        "raw_threshold": threshold_for(raw_scores[is_control], controls.person, options.specificity),
        "training": {
            "controls": len(controls),
            "people": controls.people,
            "cases": int((~is_control).sum()),
            "assumed_healthy": int(assumed.sum()),
            "unlabelled_left_out": int((~in_use).sum()),
            "covariates_left_out": [n for n in eyes.values if n in offered and n not in norms.covariates.ranges],
        },
        "validation": validation,
    }
    return GlaucomaScorer(settings, norms.arrays | _describe_controls(norms, controls.at_most(MOST_CONTROLS)))


def _with_controls(eyes: Eyes, protocol: Protocol, options: FitOptions) -> Eyes:
    if options.assume_mostly_healthy:
        advice = "With fewer, have controls examined and label them 0."
        eyes[eyes.label != 1].require_people(FEWEST_UNLABELLED_PEOPLE, "that may be healthy", advice)
        return label_likely_controls(eyes, protocol)
    if len(eyes) and np.isnan(eyes.label).all():
        raise ConfigurationError(
            "A model is fitted on controls, and no scan has a `label`. Give controls the label 0. If the eyes come "
            "from a general population, use --assume-mostly-healthy. If every one is known to be healthy, add to "
            "the layout: constants = { label = 0 }"
        )
    eyes[eyes.label == 0].require_people(FEWEST_PEOPLE, "with label 0", "Several hundred give stable limits.")
    return eyes


def _refuse_reversed_labels(results: list[dict[str, Any]]) -> None:
    for row in results:
        if (
            (row["group"], row["variant"]) == ("all", "raw")
            and row["n_cases"] >= 20
            and row.get("auroc_high", 1) < 0.48
        ):
            raise ConfigurationError(
                "The controls are thinner than the cases, so the labels look reversed. 0 is healthy and 1 is glaucoma: "
                "correct them, or the layout's `codes`."
            )


def _describe_controls(norms: Norms, controls: Eyes) -> dict[str, np.ndarray]:
    """What the centiles of the results, and adapting to another site, are measured against."""
    means = norms.measure(controls.curves, controls.values)[1].means
    compensated = norms.compensate(controls.curves, controls.values)
    return {
        "centiles": np.percentile(means, CENTILES, axis=0).T,
        "mean_curve": compensated.mean(axis=0, dtype=float),
        "sd_curve": compensated.std(axis=0, dtype=float),
    }
