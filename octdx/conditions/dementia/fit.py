"""Fits a dementia model, and measures it by nested validation and, for the paper's methods, as the paper did."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from octdx.conditions.condition import FitOptions
from octdx.conditions.dementia import columns, evaluation
from octdx.conditions.dementia.alignment import Geometry, Orientation, geometry_of
from octdx.conditions.dementia.columns import MASKED, TRAITS
from octdx.conditions.dementia.methods import METHODS, BrainClassifier
from octdx.conditions.dementia.scorer import GEOMETRY, ORIENTATION, DementiaScorer, covariates_in
from octdx.conditions.dementia.settings import DementiaSettings
from octdx.conditions.dementia.sources import Sources, images_in
from octdx.conditions.dementia.volumes import PLANES, SKETCH, SYMMETRIES
from octdx.conditions.scorer import Fit
from octdx.errors import ConfigurationError
from octdx.learning.arrays import prefixed
from octdx.learning.controls import check_label_direction, screen_controls
from octdx.learning.covariates import Values, values_in
from octdx.learning.detector_fitting import fit_detector, validate_detector
from octdx.learning.examples import Examples, person_numbers
from octdx.learning.features import complete_features, directions_by_name, plausible_ranges
from octdx.learning.nested import repeats_for
from octdx.learning.severity import SevereLimits
from octdx.learning.validation import as_scan_columns
from octdx.schema.scans import Scans, mask_of

_LABELS = "0 is a control, and 1 or any CDR above 0 is dementia"


def fit_scorer(
    batches: Sequence[Scans],
    order: np.ndarray,
    options: FitOptions,
    sources: Sources,
    offered: Sequence[str],
    own: Sequence[str],
) -> Fit:
    """Fit on the `offered` features, of which `own` are the user's. The batches have those from `sources` already."""
    table, recipe = pa.concat_tables(each.table for each in batches), METHODS[options.method]
    is_labelled = mask_of(table["label"].is_valid())[order]
    if not len(rows := order[is_labelled]):
        raise ConfigurationError(f"A dementia model is fitted on labels: {_LABELS}. No scan has one.")
    labelled = table.take(rows)
    measurements = complete_features(labelled, offered)
    traits = [] if recipe.adjusted else [name for name in TRAITS if np.ptp(values_in(labelled, [name])[name]) > 0]
    masked = [each for scans in batches for each in images_in(scans, MASKED)]
    volumes = list(filter(None, (masked[row] for row in rows)))
    if not set(SYMMETRIES) & set(measurements):
        sources = sources._replace(grid=None)
    slices = {plane: np.stack([each[plane] for each in volumes]) for plane in PLANES if sources.grid}
    examples = _examples(labelled, (*traits, *measurements), slices, own)
    warnings = check_label_direction(examples, _LABELS)
    is_set_aside = screen_controls(examples, options.specificity).set_aside

    detector, _ = fit_detector(examples, lambda _: recipe, options.specificity)
    assert isinstance(detector.classifier, BrainClassifier)
    eigenbrains, (stored, arrays) = detector.classifier.eigenbrains, detector.store("")
    validation, out_of_fold = validate_detector(
        examples, lambda _: recipe, options.specificity, repeats_for(examples), evaluation.the_old
    )
    severe, severe_arrays = SevereLimits.of(examples[~is_set_aside], columns.SEVERE_SDS, columns.SEVERE_LOSSES).store()
    covariates = [name for name in detector.classifier.covariates if name in TRAITS]
    settings: DementiaSettings = {
        "detector": stored,
        "severe": severe,
        "sources": {"segmented": sources.segmented, "grid": sources.grid},
        "eigenbrains": {plane: each.settings for plane, each in eigenbrains.items()},
        "specificity": options.specificity,
        "prevalence": options.prevalence,
        "own_features": plausible_ranges(own, examples[~is_set_aside].values),
        "training": {
            "set_aside": int(is_set_aside.sum()),
            "imputed": {name: float(np.isnan(examples.covariates[name]).mean()) for name in covariates},
            "people": examples.people,
            "unlabelled": len(order) - len(rows),
            "left_out": [name for name in offered if name not in measurements],
            "orientation_assumed": sum(bool(each["assumed"]) for each in volumes),
        },
        "validation": {**validation, "age_alone": evaluation.age_alone(examples)},
    }
    if not recipe.adjusted:
        shuffles = evaluation.shuffles_for(examples)
        settings["as_in_paper"] = {"shuffles": shuffles, "results": evaluation.as_in_paper(examples, recipe, shuffles)}
    if sources.grid:
        arrays |= prefixed(ORIENTATION, Orientation.of(np.stack([each[SKETCH] for each in volumes]))._asdict())
    if sources.grid or sources.segmented:
        arrays |= prefixed(GEOMETRY, Geometry.of(np.concatenate(list(map(geometry_of, batches)))[rows])._asdict())
    arrays |= severe_arrays | {f"eigenbrain.{plane}": each.axis for plane, each in eigenbrains.items()}
    set_aside = np.zeros(len(order), bool)
    set_aside[is_labelled] = is_set_aside
    return Fit(
        DementiaScorer(settings, arrays), set_aside, warnings, out_of_fold=as_scan_columns(out_of_fold, is_labelled)
    )


def _examples(labelled: pa.Table, names: tuple[str, ...], slices: Values, own: Sequence[str]) -> Examples:
    examples = Examples(
        names,
        np.column_stack(list(values_in(labelled, names).values())),
        labelled["label"].to_numpy().astype(int),
        person_numbers(labelled),
        covariates_in(labelled),
        slices,
        directions=columns.DIRECTIONS | directions_by_name(own, columns.FALLING, columns.RISING),
    )
    for label in (0, 1):
        examples.require_people(label, evaluation.FEWEST_PEOPLE, f"A dementia model needs both: {_LABELS}.")
    return examples
