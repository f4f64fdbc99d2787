"""Fits one set of norms. Validation repeats exactly this inside each fold."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from octdx.conditions.glaucoma.columns import GCIPL
from octdx.conditions.glaucoma.covariates import NAMES, Inputs, is_long
from octdx.conditions.glaucoma.fitting.cases import learn_from_cases
from octdx.conditions.glaucoma.fitting.compensation import WeightedEyes, fit_compensation
from octdx.conditions.glaucoma.fitting.patterns import fit_patterns
from octdx.conditions.glaucoma.fitting.scaling import fit_scaling
from octdx.conditions.glaucoma.fitting.training import Eyes, assess, spaced
from octdx.conditions.glaucoma.forms import PROFILE
from octdx.conditions.glaucoma.kernel import Limits, compensate_eyes
from octdx.conditions.glaucoma.norms import Norms
from octdx.conditions.glaucoma.patterns import Patterns
from octdx.learning.covariates import Covariates
from octdx.learning.sample import is_even

LIMIT_CENTILE = 5
MOST_CONTROLS = 10_000  # more would not move the norms by a measurable amount
MOST_FOR_NETWORK = 3000  # eyes; it is slow to train
MORE_LONG_EYES = 1 / 3  # at most, as a share of either number
_TURNED_AT_ONCE = 128  # eyes, whose curves stay in the cache


class _Selection(NamedTuple):
    """Some healthy eyes, with more long ones than their share. Those show the effect of biometry best, and are rare."""

    eyes: Eyes
    weights: np.ndarray  # which average 1, and give the long eyes their true share
    is_usual: np.ndarray  # marks those that are like the rest without weights

    @classmethod
    def of(cls, healthy: Eyes, count: int) -> _Selection:
        long = is_long(healthy.values)
        usual = spaced(np.flatnonzero(healthy.is_even), count)
        rows = np.union1d(usual, spaced(np.flatnonzero(is_even(healthy.lots, long)), int(count * MORE_LONG_EYES)))
        share, taken = long[healthy.is_even].mean(), long[rows].mean()
        weights = np.where(long[rows], share, 1 - share) / np.where(long[rows], taken, 1 - taken)
        return cls(healthy[rows], weights / weights.mean(), np.isin(rows, usual))

    def to_compensate(self, covariates: Covariates) -> WeightedEyes:
        inputs = Inputs.of(self.eyes.values, covariates)
        return WeightedEyes(self.eyes.curves, inputs.age, inputs.biometry, self.weights)


def fit_norms(healthy: Eyes, method: str, cases: Eyes | None = None) -> Norms:
    """Fit the norms on healthy eyes. The `pattern` method also learns from any cases."""
    selection, protocol = _Selection.of(healthy, MOST_CONTROLS), healthy.protocol
    controls = selection.eyes[selection.is_usual]
    covariates = Covariates.of({name: controls.values[name] for name in NAMES})
    inputs = Inputs.of(controls.values, covariates)
    if protocol.form == PROFILE:
        few = _Selection.of(healthy, MOST_FOR_NETWORK).to_compensate(covariates)
        compensation = fit_compensation(controls.curves, inputs.age, inputs.biometry, few)
    else:
        compensation = fit_scaling(selection.to_compensate(covariates), covariates, protocol)
    compensated = compensate_eyes(controls.curves, inputs.age, inputs.biometry, compensation)
    limits = Limits(_lower_limit(compensated), _lower_limit(controls.curves))
    norms = Norms(protocol, covariates, compensation, limits, compensated.mean(axis=0, dtype=float))
    del compensated  # which is as large as the controls' curves
    if method == "paper":
        return norms

    cells, values = assess(norms, selection.eyes).measures.cells, selection.eyes.values
    gcipl = values[GCIPL] if protocol.with_gcipl else None
    model = fit_patterns(cells, gcipl, norms.inputs(values), protocol, len(covariates.ranges), selection.weights)
    norms, cells = replace(norms, pattern_model=model), cells[selection.is_usual]
    if cases is None:
        return norms
    cases = cases.evenly().at_most(MOST_CONTROLS)
    case_cells = assess(norms, cases).measures.cells
    features = np.vstack([norms.features(cells, controls.values), norms.features(case_cells, cases.values)])
    design = np.vstack([inputs.design, norms.inputs(cases.values).design])
    is_case = np.repeat([False, True], [len(controls), len(cases)])
    person = np.concatenate([controls.person, cases.person])
    return with_patterns(norms, learn_from_cases(model.patterns, features, design, is_case, person))


def allow_for_missing_covariates(norms: Norms, controls: Eyes, specificity: float) -> Norms:
    """Hide each combination of covariates from the controls, and find how much that raises their high scores."""
    if not norms.pattern_model:
        return norms
    controls, names = controls.at_most(3000), list(norms.covariates.ranges)
    level = max(0.5, min(specificity, 1 - 10 / len(controls)))
    highs = []
    for combination in range(2 ** len(names)):
        hidden = {name: np.full(len(controls), np.nan) for bit, name in enumerate(names) if combination >> bit & 1}
        highs.append(np.quantile(norms.assess(controls.curves, {**controls.values, **hidden}).score, level))
    allowances = (np.array(highs) - highs[0]).astype(np.float32)
    return with_patterns(norms, norms.pattern_model.patterns._replace(allowances=allowances))


def with_patterns(norms: Norms, patterns: Patterns) -> Norms:
    assert norms.pattern_model
    return replace(norms, pattern_model=norms.pattern_model._replace(patterns=patterns))


def _lower_limit(curves: np.ndarray) -> np.ndarray:
    """Return each point's 5th centile. NumPy's own quantile selects two ranks at once, which is far slower than one."""
    position = (len(curves) - 1) * LIMIT_CENTILE / 100
    by_point = np.empty(curves.shape[::-1], curves.dtype)
    for start in range(0, len(curves), _TURNED_AT_ONCE):
        by_point[:, start : start + _TURNED_AT_ONCE] = curves[start : start + _TURNED_AT_ONCE].T
    by_point.partition(rank := int(position) + 1)
    below, above = by_point[:, :rank].max(axis=1), by_point[:, rank]
    return np.asarray(below + (above - below) * np.float32(position % 1))
