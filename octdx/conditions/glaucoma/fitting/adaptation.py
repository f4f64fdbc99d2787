"""Moves a model to another site or device. A hundred controls can show how it reads, though not how eyes age."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from octdx.conditions.glaucoma.fitting.health import judge_health
from octdx.conditions.glaucoma.fitting.norms import fit_norms, with_patterns
from octdx.conditions.glaucoma.fitting.patterns import residual_variance, residuals_of
from octdx.conditions.glaucoma.fitting.training import Eyes, are_long, protocol_of, reject_unusable
from octdx.conditions.glaucoma.form_model import FormModel, Spread
from octdx.conditions.glaucoma.forms import GCIPL_ALONE
from octdx.conditions.glaucoma.kernel import Limits
from octdx.conditions.glaucoma.norms import Norms
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.scorer import GlaucomaScorer
from octdx.conditions.glaucoma.settings import Adaptation
from octdx.conditions.scorer import Fit, TrainingPlan
from octdx.errors import ConfigurationError, OctdxError
from octdx.learning.sample import Sample, is_even
from octdx.learning.validation import folds_of, score_out_of_fold
from octdx.schema.scans import Scans

FEWEST_PEOPLE = 40
WIDEST_SHIFT, WIDEST_SPREAD = 0.3, 1.5
MOST_UNDIAGNOSED, MOST_PLAINLY_UNHEALTHY = 0.2, 0.15


def plan_adaptation(scorer: GlaucomaScorer, batches: Sequence[Scans]) -> TrainingPlan:
    """Settle the one form that the model is adapted on. Scans that are not in it are rejected."""
    protocol = _protocol_for(scorer, batches)
    return TrainingPlan(partial(reject_unusable, protocol=protocol), partial(_adapt_scorer, scorer, protocol), are_long)


def _adapt_scorer(
    scorer: GlaucomaScorer, protocol: Protocol, batches: Sequence[Scans], order: np.ndarray, sample: Sample | None
) -> Fit:
    """Adapt each of the model's forms that the new controls can give. The new model lacks the others."""
    original = scorer.forms[protocol.name]
    eyes = Eyes.of(batches, order, protocol, sample)
    labelled = eyes[is_control := is_even(eyes.lots, eyes.label == 0)]
    labelled.require_people(FEWEST_PEOPLE, "with label 0", "About 100 are enough.")
    health = judge_health(labelled, lambda healthy: _norms_to_judge_by(original, healthy), MOST_UNDIAGNOSED)
    controls = labelled[health.healthy]
    adapted = _adapt(original, controls)
    thicker_by = float(1 / adapted.norms.compensation.gain.mean() - 1)
    spread = np.mean(adapted.spread.sd_curve / original.spread.sd_curve.clip(1e-6))
    unhealthy = health.plainly_unhealthy.mean()
    if abs(thicker_by) > WIDEST_SHIFT or spread > WIDEST_SPREAD or unhealthy > MOST_PLAINLY_UNHEALTHY:
        raise OctdxError(
            f"These controls read {thicker_by:+.0%} against the model's and vary {spread:.1f} times as much, and about "
            f"{round(unhealthy, 1):.0%} look plainly diseased. That is more than devices differ. Check that they are "
            "healthy and in µm, or fit a new model."
        )

    def adapt_and_score(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        return _scores(_adapt(original, controls[train]), controls[test])

    after = score_out_of_fold(folds_of(controls.person, np.ones(len(controls), bool)), adapt_and_score)
    threshold = original.settings["threshold"]
    adaptation: Adaptation = {
        "controls": len(controls),
        "people": controls.people,
        "set_aside": int(health.plainly_unhealthy.sum()),
        "reads_thicker_by": thicker_by,
        "flagged_before": None if threshold is None else int((_scores(original, controls) > threshold).sum()),
        "flagged_after": None if threshold is None else int((after > threshold).sum()),
    }
    if sample:
        adaptation["sample"] = sample.size
    forms = [_adapt(form, controls.in_protocol(form.protocol)) for form in _forms_given(scorer, controls)]
    for form in forms:
        form.settings["is_approximate"] |= not controls.gives_exactly(form.protocol)
    set_aside = np.zeros(len(eyes), bool)
    set_aside[is_control] = health.plainly_unhealthy
    lost = [name for name in scorer.forms if name not in {form.protocol.name for form in forms}]
    warnings = [f"The adapted model cannot score {', '.join(lost)}, which its controls lack."] if lost else []
    return Fit(
        GlaucomaScorer.of(forms, {**scorer.settings, "adaptation": adaptation}, scorer.arrays), set_aside, warnings
    )


def _protocol_for(scorer: GlaucomaScorer, batches: Sequence[Scans]) -> Protocol:
    """Return the model's protocol for the finest form that every file gives, with the convention of most scans."""
    given = protocol_of(batches, None)
    alone = [each for each in scorer.protocols if not each.with_gcipl]
    shared = [each for each in alone if all(each.form.source_in(scans.present) for scans in batches)]
    if not shared:
        raise ConfigurationError("Some files have only RNFL, and others only GCIPL. Adapt the model on one kind.")
    alike = (
        each for each in shared if (each.form, each.sector_convention) == (shared[0].form, given.sector_convention)
    )
    return next(alike, shared[0])


def _forms_given(scorer: GlaucomaScorer, controls: Eyes) -> list[FormModel]:
    given = {each.name for each in controls.protocol.with_coarser()}
    if controls[controls.has_gcipl].people >= FEWEST_PEOPLE:
        given |= {GCIPL_ALONE.name, *(f"{name}+gcipl" for name in given)}
    forms = [form for name, form in scorer.forms.items() if name in given]
    # The first form's convention is the one that a scan is taken to have when it shows none.
    return sorted(forms, key=lambda form: form.protocol.without_gcipl() != controls.protocol)


def _norms_to_judge_by(original: FormModel, controls: Eyes) -> Norms:
    """Return adapted norms whose score is a likelihood ratio, without what cases or the paper's rule make of it."""
    if not original.norms.pattern_model:
        return fit_norms(controls, "pattern")
    norms, patterns = _adapt(original, controls).norms, original.norms.pattern_model.patterns
    assert norms.pattern_model
    nothing = np.zeros_like(patterns.correction)
    return with_patterns(norms, norms.pattern_model.patterns._replace(weights_per_um=nothing, correction=nothing))


def _scores(form: FormModel, eyes: Eyes) -> np.ndarray:
    return form.final_scores(form.norms.assess(eyes.curves, eyes.values))


def _adapt(original: FormModel, controls: Eyes) -> FormModel:
    """Rescale each point so that the new controls' mean is the old ones', and then widen the limits to their spread."""
    old = norms = original.norms
    mean, (centiles, sd) = old.mean_curve, original.spread
    for _ in range(3):  # the warp moves a gain a little, so once is not exact
        compensated = norms.compensate(controls.curves, controls.values)
        gain = norms.compensation.gain * mean / compensated.mean(axis=0, dtype=float).clip(1)
        norms = replace(norms, compensation=norms.compensation._replace(gain=gain.astype(np.float32)))
    spread = np.mean(compensated.std(axis=0, ddof=1) / sd.clip(1e-6))

    on_old_scale = old.limits.compensated_limit, old.limits.raw_limit * old.compensation.gain
    limit, raw_limit = (mean + (each - mean) * spread for each in on_old_scale)
    norms = replace(norms, limits=Limits(limit.astype(np.float32), (raw_limit / gain).astype(np.float32)))
    medians = np.median(centiles, axis=1, keepdims=True)
    widened = Spread(medians + (centiles - medians) * spread, sd * spread)
    return FormModel({**original.settings, "flags_severe_loss": True}, _recentre_patterns(norms, controls), widened)


def _recentre_patterns(norms: Norms, controls: Eyes) -> Norms:
    if not norms.pattern_model:
        return norms
    patterns = norms.pattern_model.patterns
    features = norms.features(norms.assess(controls.curves, controls.values).measures.cells, controls.values)
    residuals, variance = residuals_of(features, norms.inputs(controls.values).design, patterns)
    offset = residuals.mean(axis=0)
    seen = residual_variance((residuals - offset) / np.sqrt(variance), patterns.filters, patterns.energies).mean()
    expected, log_variance = patterns.expected.copy(), patterns.log_variance.copy()
    expected[0] += offset
    # A new eye also differs by the error of that offset, which the controls that gave it do not.
    log_variance[0] += np.log(seen / patterns.usual_variance[0] * (len(controls) + 1) / (len(controls) - 1))
    return with_patterns(norms, patterns._replace(expected=expected, log_variance=log_variance))
