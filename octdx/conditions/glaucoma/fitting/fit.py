"""Fits a glaucoma model: it chooses the controls, and then fits and calibrates each form that they can give."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

import numpy as np

from octdx.conditions.condition import FitOptions
from octdx.conditions.glaucoma.columns import VARIANTS
from octdx.conditions.glaucoma.covariates import NAMES
from octdx.conditions.glaucoma.fitting.controls import Controls, choose_controls
from octdx.conditions.glaucoma.fitting.form_model import FittedForm, fit_form
from octdx.conditions.glaucoma.fitting.training import FEWEST_PEOPLE, Eyes, are_long, protocol_of, reject_unusable
from octdx.conditions.glaucoma.form_model import FormModel
from octdx.conditions.glaucoma.forms import FORMS, GCIPL_ALONE, Form
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.scorer import GlaucomaScorer
from octdx.conditions.glaucoma.settings import GlaucomaSettings, GlaucomaTraining
from octdx.conditions.scorer import Fit, TrainingPlan
from octdx.errors import ConfigurationError
from octdx.learning.sample import Sample
from octdx.learning.threads import side_by_side
from octdx.schema.scans import Scans
from octdx.stats.performance import performance, rank_among_cases

MOST_FOR_COARSER_FORMS = 10_000  # eyes; they have few numbers to learn
MANY_SET_ASIDE = 0.1
_WARNINGS = {
    "unlike the controls": (
        "The labelled controls do not stand for the eyes without a label. Either they look worse, as when only the "
        "people who were referred are examined, or they lack those ages or that biometry. So the unlabelled eyes "
        "serve as controls too."
    ),
    "patients": (
        "The eyes without a label look like a clinic's patients, so the model keeps to the labelled controls. "
        "Check that those are ordinary healthy people, and not people who were referred."
    ),
}


def plan_fit(batches: Sequence[Scans], options: FitOptions, form: Form | None) -> TrainingPlan:
    """Settle the form, convention and circle that the model is fitted on."""
    protocol = protocol_of(batches, form)
    return TrainingPlan(
        partial(reject_unusable, protocol=protocol), partial(_fit_scorer, options, form, protocol), are_long
    )


def _fit_scorer(
    options: FitOptions,
    form: Form | None,
    protocol: Protocol,
    batches: Sequence[Scans],
    order: np.ndarray,
    sample: Sample | None,
) -> Fit:
    """Fit in the `protocol` of the scans. `form` is the one that was asked for, if any."""
    given = Eyes.of(batches, order, protocol, sample)
    _refuse_reversed_labels(given)
    controls = choose_controls(given, options.assume_mostly_healthy)
    given[controls.healthy].require_people(FEWEST_PEOPLE, "that look healthy", "Check the controls' labels and scans.")
    eyes = replace(given, is_healthy=controls.healthy)[controls.healthy | ~np.isnan(given.label)]

    def fit_in(each: Protocol) -> FittedForm:
        some = eyes if each.without_gcipl() == protocol else eyes.evenly().at_most(MOST_FOR_COARSER_FORMS)
        return fit_form(some.in_protocol(each), options, not eyes.gives_exactly(each))

    fitted = side_by_side(fit_in, _protocols_for(eyes), len(eyes))
    offered = {name for scans in batches for name in scans.present}
    settings: GlaucomaSettings = {
        "forms": [],
        "specificity": options.specificity,
        "training": _describe_training(given, controls, fitted[0].model, offered),
        "validation": fitted[0].validation,
    }
    if sample:
        settings["training"]["sample"] = sample.size
    scorer = GlaucomaScorer.of([each.model for each in fitted], settings)
    warnings = list(_warnings(given, controls, batches if form is None else ()))
    used_unlabelled = bool(settings["training"]["assumed_healthy"])
    return Fit(scorer, controls.set_aside, warnings, used_unlabelled, _out_of_fold(given, fitted))


def _out_of_fold(eyes: Eyes, fitted: Sequence[FittedForm]) -> dict[str, np.ndarray]:
    """Score every eye, used or not, in the form that the model will score it in: with GCIPL if it can be."""
    columns = {name: np.full(len(eyes), np.nan) for pair in VARIANTS.values() for name in pair}
    for form in reversed([each for each in fitted if each.model.protocol.without_gcipl() == eyes.protocol]):
        rows = eyes.has_gcipl if form.model.protocol.with_gcipl else slice(None)
        for variant, verdicts in form.folds.as_results(eyes[rows]).items():
            for name, values in zip(VARIANTS[variant], verdicts, strict=True):
                columns[name][rows] = np.nan if values is None else values
    return columns


def _warnings(eyes: Eyes, controls: Controls, batches: Sequence[Scans]) -> Iterator[str]:
    if controls.unlabelled in _WARNINGS:
        yield _WARNINGS[controls.unlabelled]
    if (
        controls.set_aside.sum() > MANY_SET_ASIDE * (eyes.label == 0).sum()
        and not controls.healthy[np.isnan(eyes.label)].any()
    ):
        yield (
            f"Over {MANY_SET_ASIDE:.0%} of the controls are plainly not healthy. If many of the rest have milder "
            "disease, as patients would, the model will miss cases. Check their labels and scans."
        )
    finer = takewhile(lambda each: each != eyes.protocol.form, FORMS.values())
    if unused := [each.name for each in finer if any(scans.present.issuperset(each.columns) for scans in batches)]:
        yield (
            f"The model is fitted on {eyes.protocol.form_name}, since only some of the input has {unused[0]}. "
            "For a finer model, leave the other scans out."
        )


def _protocols_for(eyes: Eyes) -> list[Protocol]:
    """Return the eyes' own protocol and the coarser ones, with GCIPL too if most controls have it."""
    protocols, controls = list(eyes.protocol.with_coarser()), eyes[eyes.is_healthy].evenly()
    enough = controls.has_gcipl.mean() >= 0.5 and controls[controls.has_gcipl].people >= FEWEST_PEOPLE
    if eyes.protocol.form == GCIPL_ALONE or not enough:
        return protocols
    pairs = ((replace(each, with_gcipl=True), each) for each in protocols)
    return [*(each for pair in pairs for each in pair), eyes.protocol.in_form(GCIPL_ALONE)]


def _refuse_reversed_labels(eyes: Eyes) -> None:
    labelled = eyes[~np.isnan(eyes.label)]
    is_case = labelled.label == 1
    if is_case.sum() < 20 or is_case.all():
        return
    ranks = rank_among_cases(-labelled.mean_thickness, is_case)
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
