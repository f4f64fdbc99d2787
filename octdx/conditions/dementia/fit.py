"""Fits a dementia model, and measures it by nested validation and, for the paper's methods, as the paper did."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from octdx.conditions.condition import FitOptions
from octdx.conditions.dementia import evaluation
from octdx.conditions.dementia.atrophy import SEVERE_SD
from octdx.conditions.dementia.columns import DIRECTIONS, MASKED, TRAITS
from octdx.conditions.dementia.methods import METHODS, BrainClassifier
from octdx.conditions.dementia.orientation import Orientation
from octdx.conditions.dementia.scorer import ORIENTATION, DementiaScorer, covariates_in
from octdx.conditions.dementia.sources import Sources, images_in
from octdx.conditions.dementia.volumes import PLANES, SKETCH, SYMMETRIES
from octdx.errors import ConfigurationError
from octdx.learning.arrays import prefixed
from octdx.learning.covariates import Values, values_in
from octdx.learning.detector_fitting import fit_detector, validate_detector
from octdx.learning.examples import Examples, person_numbers
from octdx.learning.features import complete_features, plausible_ranges
from octdx.learning.nested import repeats_for
from octdx.schema.scans import Scans, mask_of

_LABELS = "0 is a control, and 1 or any CDR above 0 is dementia"


def fit_scorer(
    batches: Sequence[Scans],
    order: np.ndarray,
    options: FitOptions,
    sources: Sources,
    offered: Sequence[str],
    own: Sequence[str],
) -> DementiaScorer:
    """`batches` have the features from `sources`. `own` are those of the `offered` that the user named."""
    table, recipe = pa.concat_tables(each.table for each in batches), METHODS[options.method]
    rows = order[mask_of(table["label"].is_valid())[order]]
    if not len(rows):
        raise ConfigurationError(f"A dementia model is fitted on labels: {_LABELS}. No scan has one.")
    labelled = table.take(rows)
    measurements = complete_features(labelled, offered)
    traits = [] if recipe.adjusted else [name for name in TRAITS if np.ptp(values_in(labelled, [name])[name]) > 0]
    masked = [each for scans in batches for each in images_in(scans, MASKED)]
    volumes = list(filter(None, (masked[row] for row in rows)))
    if not set(SYMMETRIES) & set(measurements):
        sources = sources._replace(grid=None)
    slices = {plane: np.stack([each[plane] for each in volumes]) for plane in PLANES if sources.grid}
    examples = _examples(labelled, (*traits, *measurements), slices)

    detector = fit_detector(examples, recipe, options.specificity)
    assert isinstance(detector.classifier, BrainClassifier)
    eigenbrains, (stored, arrays) = detector.classifier.eigenbrains, detector.store("")
    validation = validate_detector(
        examples, lambda _: recipe, options.specificity, repeats_for(examples), evaluation.the_old
    )
    settings: dict[str, Any] = {
        "detector": stored,
        "sources": sources._asdict(),
        "eigenbrains": {plane: each.settings for plane, each in eigenbrains.items()},
        "specificity": options.specificity,
        "prevalence": options.prevalence,
        "own_features": plausible_ranges(own, values_in(labelled, measurements)),
        "training": {
            "people": examples.people,
            "unlabelled": len(order) - len(rows),
            "left_out": [name for name in offered if name not in measurements],
            "orientation_assumed": sum(bool(each["assumed"]) for each in volumes),
        },
        "validation": validation | {"age_alone": evaluation.age_alone(examples)},
    }
    if detector.classifier.healthy:
        settings["severe_sd"] = SEVERE_SD
    if not recipe.adjusted:
        shuffles = evaluation.shuffles_for(examples)
        settings["as_in_paper"] = {"shuffles": shuffles, "results": evaluation.as_in_paper(examples, recipe, shuffles)}
    if sources.grid:
        arrays |= prefixed(ORIENTATION, Orientation.of(np.stack([each[SKETCH] for each in volumes]))._asdict())
    return DementiaScorer(settings, arrays | {f"eigenbrain.{plane}": each.axis for plane, each in eigenbrains.items()})


def _examples(labelled: pa.Table, names: tuple[str, ...], slices: Values) -> Examples:
    features = np.column_stack(list(values_in(labelled, names).values()))
    labels = labelled["label"].to_numpy().astype(int)
    examples = Examples(names, features, labels, person_numbers(labelled), covariates_in(labelled), slices)
    for label in (0, 1):
        examples.require_people(label, evaluation.FEWEST_PEOPLE, f"A dementia model needs both: {_LABELS}.")
    examples.refuse_reversed_labels(np.array([DIRECTIONS.get(name, 0) for name in examples.names]), _LABELS)
    return examples
