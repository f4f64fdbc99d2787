"""Moves a model to another site or device. A hundred controls can show how it reads, though not how eyes age."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from octdx.conditions.glaucoma.fitting.detector import residuals_of, restlessness
from octdx.conditions.glaucoma.fitting.training import Eyes
from octdx.conditions.glaucoma.kernel import Limits
from octdx.conditions.glaucoma.norms import Norms
from octdx.conditions.glaucoma.patterns import features_of
from octdx.conditions.glaucoma.scorer import GlaucomaScorer
from octdx.errors import OctdxError
from octdx.learning.validation import folds_of, score_out_of_fold
from octdx.schema.scans import Scans

FEWEST_PEOPLE = 40
WIDEST_SHIFT, WIDEST_SPREAD = 0.3, 1.5


def adapt_scorer(scorer: GlaucomaScorer, batches: Sequence[Scans], order: np.ndarray) -> GlaucomaScorer:
    eyes = Eyes.of(batches, order, scorer.norms.protocol)
    controls = eyes[eyes.label == 0]
    controls.require_people(FEWEST_PEOPLE, "with label 0", "About 100 are enough.")

    def adapt_and_score(train: np.ndarray, test: np.ndarray) -> np.ndarray:
        held_out = controls[test]
        return _adapt(scorer, controls[train])[0].measure(held_out.curves, held_out.values)[0]

    before = scorer.norms.measure(controls.curves, controls.values)[0]
    after = score_out_of_fold(folds_of(controls.person, np.ones(len(controls), bool)), adapt_and_score)
    norms, descriptions = _adapt(scorer, controls)
    thicker_by = float(1 / norms.compensation.gain.mean() - 1)
    spread = np.mean(descriptions["sd_curve"] / scorer.arrays["sd_curve"].clip(1e-6))
    if abs(thicker_by) > WIDEST_SHIFT or spread > WIDEST_SPREAD:
        raise OctdxError(
            f"These controls read {thicker_by:+.0%} against the model's, and vary {spread:.1f} times as much. That is "
            "more than devices differ. Check that they are healthy and in µm, or fit a new model."
        )
    threshold = scorer.settings["threshold"]
    adaptation = {
        "controls": len(controls),
        "people": controls.people,
        "reads_thicker_by": thicker_by,
        "flagged_before": None if threshold is None else int((before > threshold).sum()),
        "flagged_after": None if threshold is None else int((after > threshold).sum()),
    }
    return GlaucomaScorer({**scorer.settings, "adaptation": adaptation}, scorer.arrays | norms.arrays | descriptions)


def _adapt(scorer: GlaucomaScorer, controls: Eyes) -> tuple[Norms, dict[str, np.ndarray]]:
    """Rescale each point so that the new controls' mean is the old ones', and then widen the limits to their spread."""
    norms, mean, sd = scorer.norms, scorer.arrays["mean_curve"], scorer.arrays["sd_curve"]
    for _ in range(3):  # the warp moves a gain a little, so once is not exact
        compensated = norms.compensate(controls.curves, controls.values)
        gain = norms.compensation.gain * mean / compensated.mean(axis=0, dtype=float).clip(1)
        norms = replace(norms, compensation=norms.compensation._replace(gain=gain.astype(np.float32)))
    spread = np.mean(compensated.std(axis=0, ddof=1) / sd.clip(1e-6))

    old = scorer.norms
    on_old_scale = old.limits.compensated_limit, old.limits.raw_limit * old.compensation.gain
    limit, raw_limit = (mean + (each - mean) * spread for each in on_old_scale)
    norms = replace(norms, limits=Limits(limit.astype(np.float32), (raw_limit / gain).astype(np.float32)))
    centiles = scorer.arrays["centiles"]
    medians = np.median(centiles, axis=1, keepdims=True)
    return _recentre_patterns(norms, controls), {
        "sd_curve": sd * spread,
        "centiles": medians + (centiles - medians) * spread,
    }


def _recentre_patterns(norms: Norms, controls: Eyes) -> Norms:
    if not norms.detector:
        return norms
    alignment, patterns = norms.detector
    features = features_of(norms.measure(controls.curves, controls.values)[1].cells, alignment)
    residuals, variance = residuals_of(features, norms.covariates.inputs(controls.values).design, patterns)
    offset = residuals.mean(axis=0)
    seen = restlessness((residuals - offset) / np.sqrt(variance), patterns.filters, patterns.energies).mean()
    expected, log_variance = patterns.expected.copy(), patterns.log_variance.copy()
    expected[0] += offset
    # A new eye also differs by the error of that offset, which the controls that gave it do not.
    log_variance[0] += np.log(seen / patterns.usual_variance[0] * (len(controls) + 1) / (len(controls) - 1))
    patterns = patterns._replace(expected=expected, log_variance=log_variance)
    return replace(norms, detector=norms.detector._replace(patterns=patterns))
