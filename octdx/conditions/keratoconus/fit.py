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
from octdx.conditions.keratoconus.stager import with_logarithms
from octdx.conditions.scorer import USUAL_SPECIFICITY
from octdx.errors import ConfigurationError
from octdx.learning.covariates import values_in
from octdx.learning.examples import Examples, person_numbers
from octdx.learning.features import complete_features, plausible_ranges
from octdx.learning.nested import repeats_for
from octdx.schema.scans import Scans

FEWEST_HEALTHY_PEOPLE, FEWEST_PEOPLE_A_STAGE = 20, 8
OWN_METHODS = ("ordinal", "normative")  # the others keep to the paper: no logarithms, and no threshold


def fit_scorer(
    batches: Sequence[Scans], order: np.ndarray, options: FitOptions, offered: Sequence[str], own: Sequence[str]
) -> KeratoconusScorer:
    """`offered` are the features to choose among, and `own` those of them that the user named."""
    scans = pa.concat_tables(each.table for each in batches).take(order)
    examples = _examples(scans, offered)
    method = _method_for(examples, options, own)
    own_ranges = plausible_ranges(own, examples.values)
    logarithms = [name for name in examples.names if name in columns.POSITIVE and method in OWN_METHODS]
    values = with_logarithms(examples.values, logarithms)
    examples = replace(examples, features=np.column_stack([values[name] for name in examples.names]))

    stager, arrays = METHODS[method](examples, options.specificity).store()
    repeats = 1 if method.startswith("paper") else repeats_for(examples)  # a forest takes seconds
    settings = {
        "method": method,
        "stager": stager,
        "logarithms": logarithms,
        "specificity": options.specificity,
        "prevalence": options.prevalence,
        "own_features": own_ranges,
        "training": {
            "eyes": np.bincount(examples.label, minlength=len(columns.STAGES)).tolist(),
            "people": examples.people,
            "not_used": {"unlabelled": scans["label"].null_count}
            | {code: int(eyes.sum()) for code, eyes in columns.out_of_scope(scans).items()},
            "left_out": [name for name in offered if name not in examples.names],
        },
        "validation": validate(examples, METHODS[method], options.specificity, repeats),
    }
    return KeratoconusScorer(settings, arrays)


def _examples(scans: pa.Table, offered: Sequence[str]) -> Examples:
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
    examples = Examples(tuple(names), features, labels, person_numbers(scans), columns.device_indices(scans))
    examples.require_people(0, FEWEST_HEALTHY_PEOPLE, "A hundred or more give a stable threshold.")
    if labels.any():
        directions = np.array([columns.DIRECTIONS.get(name, 0) for name in names])
        examples.refuse_reversed_labels(directions, "0 is healthy and 3 is advanced")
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
