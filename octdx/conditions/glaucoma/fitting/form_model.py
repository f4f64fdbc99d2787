"""Fits the part of a model that scores one form, and sets its thresholds on people whom the norms never saw."""

from typing import NamedTuple

import numpy as np

from octdx.conditions.condition import FitOptions
from octdx.conditions.glaucoma.fitting.evaluation import evaluate
from octdx.conditions.glaucoma.fitting.folds import Folds
from octdx.conditions.glaucoma.fitting.norms import MOST_CONTROLS, allow_for_missing_covariates, fit_norms
from octdx.conditions.glaucoma.fitting.training import Eyes
from octdx.conditions.glaucoma.form_model import CENTILES, FormModel, Spread
from octdx.conditions.glaucoma.norms import Norms
from octdx.conditions.glaucoma.settings import FormSettings, GlaucomaValidation


class FittedForm(NamedTuple):
    model: FormModel
    validation: GlaucomaValidation
    folds: Folds


def fit_form(eyes: Eyes, options: FitOptions, is_approximate: bool) -> FittedForm:
    """Fit on the cases and the healthy eyes. The figures count every labelled control, healthy or not."""
    is_case, specificity = eyes.label == 1, options.specificity

    def fit(rows: np.ndarray) -> Norms:
        return fit_norms(eyes[rows[eyes.is_healthy[rows]]], options.method, eyes[rows[is_case[rows]]])

    folds = Folds(eyes, fit, specificity)
    validation = evaluate(eyes, folds.verdicts(folds.held_out), options.prevalence)
    controls = eyes[eyes.is_healthy].evenly()
    norms = allow_for_missing_covariates(folds.norms, controls, specificity)
    settings: FormSettings = {
        "protocol": vars(eyes.protocol).copy(),
        "covariates": {name: held._asdict() for name, held in norms.covariates.ranges.items()},
        "threshold": folds.thresholds["model"],
        "compensated_threshold": folds.thresholds["compensated"],
        "raw_threshold": folds.thresholds["raw"],
        "tail": folds.tail,
        "flags_severe_loss": True,
        "is_approximate": is_approximate,
        "figures": next(iter(validation["results"]), {}),
    }
    spread = _spread_of(norms, controls.at_most(MOST_CONTROLS))
    return FittedForm(FormModel(settings, norms, spread), validation, folds)


def _spread_of(norms: Norms, controls: Eyes) -> Spread:
    means = norms.assess(controls.curves, controls.values).measures.means
    compensated = norms.compensate(controls.curves, controls.values)
    return Spread(np.percentile(means, CENTILES, axis=0).T, compensated.std(axis=0, dtype=float))
