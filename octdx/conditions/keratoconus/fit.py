"""Fits a keratoconus model: a stager where there are stages to learn from, and else a normative one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from octdx.conditions.condition import FitOptions
from octdx.conditions.keratoconus import columns
from octdx.conditions.keratoconus.evaluation import validate
from octdx.conditions.keratoconus.methods import METHODS
from octdx.conditions.keratoconus.scorer import KeratoconusScorer
from octdx.conditions.keratoconus.settings import KeratoconusSettings
from octdx.conditions.keratoconus.stager import Stager, with_logarithms
from octdx.conditions.scorer import USUAL_SPECIFICITY, Fit
from octdx.errors import ConfigurationError
from octdx.learning.controls import Screening, check_label_direction, screen_controls
from octdx.learning.covariates import values_in
from octdx.learning.examples import Examples, person_numbers
from octdx.learning.features import complete_features, directions_by_name, plausible_ranges
from octdx.learning.nested import repeats_for
from octdx.learning.severity import SevereLimits
from octdx.learning.validation import as_scan_columns
from octdx.schema.scans import Scans

FEWEST_HEALTHY_PEOPLE, FEWEST_PEOPLE_A_STAGE = 20, 8
OWN_METHODS = ("ordinal", "normative")  # the others keep to the paper: no logarithms, and no threshold


def fit_scorer(
    batches: Sequence[Scans], order: np.ndarray, options: FitOptions, offered: Sequence[str], own: Sequence[str]
) -> Fit:
    """Fit on some of the `offered` features, of which `own` are those that the user named."""
    scans = pa.concat_tables(each.table for each in batches).take(order)
    measured = _examples(scans, offered, own)
    warnings = check_label_direction(measured, "0 is healthy and 3 is advanced") if measured.label.any() else []
    method = _method_for(measured, options, own)
    logarithms = [name for name in measured.names if name in columns.POSITIVE and method in OWN_METHODS]
    examples = _as_logarithms(measured, logarithms)

    def screen(among: Examples) -> Screening:
        return screen_controls(among if logarithms else _as_logarithms(among, columns.POSITIVE), options.specificity)

    def fit_stager(train: Examples) -> Stager:
        set_aside, specificity = screen(train)
        return METHODS[method](train[~set_aside], specificity)

    stager, arrays = fit_stager(examples).store()
    is_set_aside = screen(examples).set_aside
    limits = SevereLimits.of(_as_logarithms(measured[~is_set_aside], columns.POSITIVE), columns.SEVERE_SDS)
    severe, severe_arrays = limits.only(set(stager["features"])).store()
    repeats = 1 if method.startswith("paper") else repeats_for(examples)  # a forest takes seconds
    validation, out_of_fold = validate(examples, fit_stager, repeats)
    settings: KeratoconusSettings = {
        "method": method,
        "stager": stager,
        "logarithms": logarithms,
        "severe": severe,
        "specificity": options.specificity,
        "prevalence": options.prevalence,
        "own_features": plausible_ranges(own, measured[~is_set_aside].values),
        "training": {
            "set_aside": int(is_set_aside.sum()),
            "imputed": {},
            "eyes": np.bincount(examples.label, minlength=len(columns.STAGES)).tolist(),
            "people": examples.people,
            "not_used": {"unlabelled": scans["label"].null_count}
            | {code: int(eyes.sum()) for code, eyes in columns.out_of_scope(scans).items()},
            "left_out": [name for name in offered if name not in examples.names],
        },
        "validation": validation,
    }
    set_aside, is_example = np.zeros(len(order), bool), ~np.isnan(columns.training_stages(scans))
    set_aside[is_example] = is_set_aside
    return Fit(
        KeratoconusScorer(settings, arrays | severe_arrays),
        set_aside,
        warnings,
        out_of_fold=as_scan_columns(out_of_fold, is_example),
    )


def _as_logarithms(examples: Examples, names: Sequence[str]) -> Examples:
    values = with_logarithms(examples.values, names)
    return replace(examples, features=np.column_stack([values[name] for name in examples.names]))


def _examples(scans: pa.Table, offered: Sequence[str], own: Sequence[str]) -> Examples:
    stages = columns.training_stages(scans)
    if not (stages == 0).any():
        raise ConfigurationError(
            "A keratoconus model needs healthy eyes, and no usable scan has the `label` 0 or healthy. If every eye is "
            "known to be healthy, add to the layout: constants = { label = 0 }. If the labels are in another code, "
            'say so, like: codes = { label = { 1 = "healthy", 2 = "mild" } }'
        )
    scans, labels = scans.filter(~np.isnan(stages)), stages[~np.isnan(stages)].astype(int)
    names = complete_features(scans, offered)
    features = np.column_stack(list(values_in(scans, names).values()))
    examples = Examples(
        tuple(names),
        features,
        labels,
        person_numbers(scans),
        covariates={},
        carried=columns.device_indices(scans),
        directions=columns.DIRECTIONS | directions_by_name(own, columns.FALLING, columns.RISING),
    )
    examples.require_people(0, FEWEST_HEALTHY_PEOPLE, "A hundred or more give a stable threshold.")
    return examples


def _method_for(examples: Examples, options: FitOptions, own: Sequence[str]) -> str:
    method = options.method if examples.label.any() else "normative"
    if method == "normative":
        if own:
            raise ConfigurationError(
                f"A normative model cannot tell which way keratoconus moves {', '.join(own)}. Leave out --feature, or "
                "use the layout's `columns` if it is a known parameter under another name."
            )
        return method
    if method not in OWN_METHODS and options.specificity != USUAL_SPECIFICITY:
        raise ConfigurationError(
            f"Method {method} stages by its own cut-offs, as in the paper. For a specificity, use method ordinal."
        )
    advice = "Merge that stage with its neighbour in the layout's `codes`, or use --method normative."
    for stage in np.unique(examples.label):
        examples.require_people(stage, FEWEST_PEOPLE_A_STAGE, advice)
    return method
