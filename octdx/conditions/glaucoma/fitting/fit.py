"""Fits a glaucoma model: it chooses the controls, and then fits and calibrates each form that they can give."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from octdx.conditions.condition import FitOptions
from octdx.conditions.glaucoma.covariates import NAMES
from octdx.conditions.glaucoma.fitting.controls import Controls, choose_controls
from octdx.conditions.glaucoma.fitting.evaluation import Verdicts, evaluate, figures_of
from octdx.conditions.glaucoma.fitting.norms import MOST_CONTROLS, allow_for_missing_covariates, fit_norms
from octdx.conditions.glaucoma.fitting.training import FEWEST_PEOPLE, Eyes, protocol_of
from octdx.conditions.glaucoma.form_model import CENTILES, FormModel, Spread
from octdx.conditions.glaucoma.forms import GCIPL_ALONE, Form
from octdx.conditions.glaucoma.norms import SEVERE_SHARE, Norms
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.scorer import GlaucomaScorer
from octdx.conditions.glaucoma.settings import FormSettings, GlaucomaSettings, GlaucomaTraining, GlaucomaValidation
from octdx.conditions.scorer import Fit
from octdx.errors import ConfigurationError
from octdx.learning.calibration import flag_out_of_fold, threshold_for
from octdx.learning.validation import folds_of, score_out_of_fold
from octdx.schema.scans import Scans
from octdx.stats.performance import performance, rank_among_cases

MOST_FOR_COARSER_FORMS = 10_000  # eyes; they have few numbers to learn
_WARNINGS = {
    "unlike the controls": (
        "The labelled controls look worse than the eyes without a label, as when only the people who were referred "
        "are examined. So the unlabelled eyes serve as controls too."
    ),
    "patients": (
        "The eyes without a label look like a clinic's patients, so the model keeps to the labelled controls. "
        "Check that those are ordinary healthy people, and not people who were referred."
    ),
}


class FittedForm(NamedTuple):
    model: FormModel
    validation: GlaucomaValidation


def fit_scorer(batches: Sequence[Scans], order: np.ndarray, options: FitOptions, form: Form | None) -> Fit:
    given = Eyes.of(batches, order, protocol_of(batches, form))
    _refuse_reversed_labels(given)
    controls = choose_controls(given, options.assume_mostly_healthy)
    given[controls.healthy].require_people(FEWEST_PEOPLE, "that look healthy", "Check the controls' labels and scans.")
    eyes = given[controls.healthy | (given.label == 1)]

    fitted = []
    for protocol in _protocols_for(eyes):
        sample = eyes if protocol.without_gcipl() == eyes.protocol else eyes.at_most(MOST_FOR_COARSER_FORMS)
        # Without labels there is nothing to validate on, but where only the referred have them, the rest must count.
        counts_unlabelled = controls.unlabelled == "unlike the controls" or (eyes.label == 1).any()
        fitted.append(_fit_form(sample.in_protocol(protocol), options, counts_unlabelled, eyes.gives_exactly(protocol)))

    offered = {name for scans in batches for name in scans.present}
    settings: GlaucomaSettings = {
        "forms": [],
        "specificity": options.specificity,
        "training": _describe_training(given, controls, fitted[0].model, offered),
        "validation": fitted[0].validation,
    }
    scorer = GlaucomaScorer.of([each.model for each in fitted], settings)
    warnings = [_WARNINGS[controls.unlabelled]] if controls.unlabelled in _WARNINGS else []
    return Fit(scorer, controls.set_aside, warnings, bool(settings["training"]["assumed_healthy"]))


def _protocols_for(eyes: Eyes) -> list[Protocol]:
    """Return the eyes' own protocol and the coarser ones, with GCIPL too if most controls have it."""
    protocols, controls = list(eyes.protocol.with_coarser()), eyes[eyes.label != 1]
    enough = controls.has_gcipl.mean() >= 0.5 and controls[controls.has_gcipl].people >= FEWEST_PEOPLE
    if eyes.protocol.form == GCIPL_ALONE or not enough:
        return protocols
    pairs = ((replace(each, with_gcipl=True), each) for each in protocols)
    return [*(each for pair in pairs for each in pair), eyes.protocol.in_form(GCIPL_ALONE)]


def _fit_form(eyes: Eyes, options: FitOptions, counts_unlabelled: bool, is_exact: bool) -> FittedForm:
    """Fit one form on cases and controls, and set its thresholds on people whom the norms never saw."""
    is_control = eyes.label != 1

    def fit(rows: np.ndarray) -> Norms:
        return fit_norms(eyes[rows[is_control[rows]]], options.method, eyes[rows[~is_control[rows]]])

    def fit_and_assess(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        held_out = eyes[test]
        found = fit(train).assess(held_out.curves, held_out.values)
        return np.column_stack([found.score, found.raw_score, found.share_of_norm])

    scores, raw_scores, share_of_norm = score_out_of_fold(folds_of(eyes.person, is_control), fit_and_assess).T
    flags, raw_flags = (
        flag_out_of_fold(each, eyes.person, is_control, options.specificity) for each in (scores, raw_scores)
    )
    model: Verdicts = scores, None if flags is None else flags | (share_of_norm <= SEVERE_SHARE)
    counted = ~np.isnan(eyes.label) | counts_unlabelled
    controls = eyes[is_control]
    norms = allow_for_missing_covariates(fit(np.arange(len(eyes))), controls, options.specificity)
    settings: FormSettings = {
        "protocol": vars(eyes.protocol).copy(),
        "covariates": {name: held._asdict() for name, held in norms.covariates.ranges.items()},
        "threshold": threshold_for(scores[is_control], controls.person, options.specificity),
        "raw_threshold": threshold_for(raw_scores[is_control], controls.person, options.specificity),
        "flags_severe_loss": True,
        "is_approximate": not is_exact,
        "figures": figures_of(eyes, model, counted) if counted.any() else {},
    }
    validation = evaluate(eyes, {"model": model, "raw": (raw_scores, raw_flags)}, counted, options.prevalence)
    return FittedForm(FormModel(settings, norms, _spread_of(norms, controls.at_most(MOST_CONTROLS))), validation)


def _spread_of(norms: Norms, controls: Eyes) -> Spread:
    means = norms.assess(controls.curves, controls.values).measures.means
    compensated = norms.compensate(controls.curves, controls.values)
    return Spread(np.percentile(means, CENTILES, axis=0).T, compensated.std(axis=0, dtype=float))


def _refuse_reversed_labels(eyes: Eyes) -> None:
    labelled = eyes[~np.isnan(eyes.label)]
    is_case = labelled.label == 1
    if is_case.sum() < 20 or is_case.all():
        return
    ranks = rank_among_cases(-labelled.curves.mean(axis=1, dtype=float), is_case)
    if (
        performance(is_case, ranks, None, np.unique(labelled.person, return_inverse=True)[1]).get("auroc_high", 1)
        < 0.48
    ):
        raise ConfigurationError(
            "The controls are thinner than the cases, so the labels look reversed. 0 is healthy and 1 is glaucoma: "
            "correct them, or the layout's `codes`."
        )


def _describe_training(eyes: Eyes, chosen: Controls, finest: FormModel, offered: set[str]) -> GlaucomaTraining:
    controls, is_unlabelled, used = eyes[chosen.healthy], np.isnan(eyes.label), finest.norms.covariates.ranges
    return {
        "controls": len(controls),
        "people": controls.people,
        "cases": int((eyes.label == 1).sum()),
        "set_aside": int(chosen.set_aside.sum()),
        "likely_diseased": int(((eyes.label == 0) & ~chosen.healthy & ~chosen.set_aside).sum()),
        "unlabelled": chosen.unlabelled,
        "assumed_healthy": int((is_unlabelled & chosen.healthy).sum()),
        "unlabelled_left_out": int((is_unlabelled & ~chosen.healthy).sum()),
        "covariates_left_out": [name for name in NAMES if name in offered and name not in used],
        "imputed": finest.norms.covariates.imputed_shares(controls.values),
    }
