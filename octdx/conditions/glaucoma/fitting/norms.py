"""Fits one set of norms. Validation repeats exactly this inside each fold."""

from dataclasses import replace

import numpy as np

from octdx.conditions.glaucoma.covariates import Covariates
from octdx.conditions.glaucoma.fitting.compensation import fit_compensation
from octdx.conditions.glaucoma.fitting.detector import fit_detector, learn_from_cases
from octdx.conditions.glaucoma.fitting.training import Eyes
from octdx.conditions.glaucoma.geometry import PROFILE
from octdx.conditions.glaucoma.kernel import Limits, compensate_eyes
from octdx.conditions.glaucoma.norms import Norms
from octdx.conditions.glaucoma.protocol import Protocol

LIMIT_CENTILE = 5
MOST_CONTROLS = 20_000  # more would not move the norms by a measurable amount


def fit_norms(eyes: Eyes, protocol: Protocol, method: str) -> Norms:
    """On the eyes whose label is 0. The `pattern` method also learns from those whose label is 1."""
    controls = eyes[eyes.label == 0].at_most(MOST_CONTROLS)
    covariates = Covariates.of(controls.values)
    inputs = covariates.inputs(controls.values)
    compensation = fit_compensation(controls.curves, inputs.age, inputs.biometry, can_shift=protocol.form == PROFILE)
    compensated = compensate_eyes(controls.curves, inputs.age, inputs.biometry, compensation)
    limits = (np.percentile(each, LIMIT_CENTILE, axis=0).astype(np.float32) for each in (compensated, controls.curves))
    norms = Norms(protocol, covariates, compensation, Limits(*limits))
    if method == "paper":
        return norms

    cases = eyes[eyes.label == 1].at_most(MOST_CONTROLS)
    cells = [norms.measure(each.curves, each.values)[1].cells for each in (controls, cases)]
    designs = [inputs.design, covariates.inputs(cases.values).design]
    detector = fit_detector(cells[0], designs[0], protocol, len(covariates.ranges))
    is_case = np.repeat([False, True], [len(controls), len(cases)])
    return replace(norms, detector=learn_from_cases(detector, np.vstack(cells), np.vstack(designs), is_case))


def allow_for_missing_covariates(norms: Norms, controls: Eyes, specificity: float) -> Norms:
    """Hide each combination of covariates from the controls, and find how much that raises their high scores."""
    if not norms.detector:
        return norms
    controls, names = controls.at_most(3000), list(norms.covariates.ranges)
    level = max(0.5, min(specificity, 1 - 10 / len(controls)))
    highs = []
    for combination in range(2 ** len(names)):
        hidden = {name: np.full(len(controls), np.nan) for bit, name in enumerate(names) if combination >> bit & 1}
        highs.append(np.quantile(norms.measure(controls.curves, {**controls.values, **hidden})[0], level))
    patterns = norms.detector.patterns._replace(allowances=(np.array(highs) - highs[0]).astype(np.float32))
    return replace(norms, detector=norms.detector._replace(patterns=patterns))
