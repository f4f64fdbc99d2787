"""Fits the part of a model that scores one form, and sets its thresholds on people whom the norms never saw."""

from typing import NamedTuple

import numpy as np

from octdx.conditions.condition import FitOptions
from octdx.conditions.glaucoma.fitting.evaluation import Verdicts, evaluate
from octdx.conditions.glaucoma.fitting.norms import MOST_CONTROLS, allow_for_missing_covariates, fit_norms
from octdx.conditions.glaucoma.fitting.training import Eyes
from octdx.conditions.glaucoma.form_model import CENTILES, FormModel, Spread
from octdx.conditions.glaucoma.norms import SEVERE_SHARE, Norms
from octdx.conditions.glaucoma.settings import FormSettings, GlaucomaValidation
from octdx.learning.calibration import flag_out_of_fold, threshold_for
from octdx.learning.validation import folds_of, score_out_of_fold

# Of the false alarms: those kept for healthy eyes that look plainly diseased, as a few real ones do.
RESERVED_ALARMS = 0.1


class FittedForm(NamedTuple):
    model: FormModel
    validation: GlaucomaValidation


def fit_form(eyes: Eyes, options: FitOptions, is_approximate: bool) -> FittedForm:
    """Fit on the cases and the healthy eyes. The figures count every labelled control, healthy or not."""
    is_case, specificity = eyes.label == 1, options.specificity

    def fit(rows: np.ndarray) -> Norms:
        return fit_norms(eyes[rows[eyes.is_healthy[rows]]], options.method, eyes[rows[is_case[rows]]])

    def fit_and_assess(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        held_out = eyes[test]
        found = fit(train).assess(held_out.curves, held_out.values)
        return np.column_stack([found.score, found.raw_score, found.share_of_norm])

    scores, raw_scores, share_of_norm = score_out_of_fold(folds_of(eyes.person, eyes.is_healthy), fit_and_assess).T
    calibrating = _calibrating(eyes, scores, specificity)
    flags, raw_flags = (flag_out_of_fold(each, eyes.person, calibrating, specificity) for each in (scores, raw_scores))
    model: Verdicts = scores, None if flags is None else flags | (share_of_norm <= SEVERE_SHARE)
    validation = evaluate(eyes, {"model": model, "raw": (raw_scores, raw_flags)}, options.prevalence)
    controls = eyes[eyes.is_healthy]
    norms = allow_for_missing_covariates(fit(np.arange(len(eyes))), controls, specificity)
    settings: FormSettings = {
        "protocol": vars(eyes.protocol).copy(),
        "covariates": {name: held._asdict() for name, held in norms.covariates.ranges.items()},
        "threshold": threshold_for(scores[calibrating], eyes.person[calibrating], specificity),
        "raw_threshold": threshold_for(raw_scores[calibrating], eyes.person[calibrating], specificity),
        "flags_severe_loss": True,
        "is_approximate": is_approximate,
        "figures": next(iter(validation["results"]), {}),
    }
    return FittedForm(FormModel(settings, norms, _spread_of(norms, controls.at_most(MOST_CONTROLS))), validation)


def _calibrating(eyes: Eyes, scores: np.ndarray, specificity: float) -> np.ndarray:
    """Mark the eyes that set the thresholds: the healthy, and a few of the other controls, who may be so after all."""
    others = np.flatnonzero((eyes.label == 0) & ~eyes.is_healthy)
    reserved = int(RESERVED_ALARMS * (1 - specificity) * eyes.is_healthy.sum())
    return np.asarray(eyes.is_healthy | np.isin(np.arange(len(eyes)), others[np.argsort(-scores[others])[:reserved]]))


def _spread_of(norms: Norms, controls: Eyes) -> Spread:
    means = norms.assess(controls.curves, controls.values).measures.means
    compensated = norms.compensate(controls.curves, controls.values)
    return Spread(np.percentile(means, CENTILES, axis=0).T, compensated.std(axis=0, dtype=float))
