"""Fits the compensation of sectors and other means, which biometry scales but cannot shift.

It has the layers of the profiles' network, but the hidden one is fixed: a straight line for each covariate, and a
bend where myopia starts. A free network would learn little from the few long eyes that a cohort has.
"""

import numpy as np

from octdx.conditions.glaucoma import geometry
from octdx.conditions.glaucoma.columns import REFRACTION
from octdx.conditions.glaucoma.covariates import MM_PER_DIOPTRE, STRETCHED_FROM_MM, USUAL_LENGTH_MM
from octdx.conditions.glaucoma.fitting.compensation import AGE_PRIOR, WeightedEyes, radial_basis
from octdx.conditions.glaucoma.fitting.warp_loss import squareplus
from octdx.conditions.glaucoma.kernel import BASES, Compensation
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.learning.covariates import Covariates

# Where the back of an eye starts to stretch, and the change over which that sets in.
BENDS = {
    "axial_length_mm": (STRETCHED_FROM_MM, 1),
    REFRACTION: ((USUAL_LENGTH_MM - STRETCHED_FROM_MM) / MM_PER_DIOPTRE, -1 / MM_PER_DIOPTRE),
}
STRAIGHT = 30  # a bias that keeps a hidden unit far from its bend
PRIOR = 3  # imagined eyes in which a covariate has no effect
STEPS = 4


def fit_scaling(eyes: WeightedEyes, covariates: Covariates, protocol: Protocol) -> Compensation:
    hidden_weights, hidden_bias = _hidden_layer(covariates)
    active = squareplus(eyes.biometry @ hidden_weights + hidden_bias)
    usual = np.average(active, axis=0, weights=eyes.weights)
    fitted = np.array(
        [_fit_arc(means, eyes.age, active - usual, eyes.weights) for means in eyes.curves[:, protocol.cell_points].T]
    )
    slope = geometry.curves_through(fitted[None, :, 0], protocol.arcs)[0]
    basis = radial_basis(protocol.points)
    scales = _onto_bases(fitted[:, 1:].T, basis, protocol)
    output_weights = np.hstack([np.zeros_like(scales), scales])
    output_bias = -usual @ output_weights
    arrays = (np.ones(protocol.points), slope, hidden_weights, hidden_bias, output_weights, output_bias, basis)
    return Compensation(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def _hidden_layer(covariates: Covariates) -> tuple[np.ndarray, np.ndarray]:
    biometry = {name: held for name, held in covariates.ranges.items() if name != "age"}
    lines = np.eye(len(biometry))
    weights, bias = list(lines), [float(STRAIGHT)] * len(biometry)
    for line, (name, held) in zip(lines, biometry.items(), strict=True):
        if name in BENDS:
            start, width = BENDS[name]
            weights.append(line * held.sd / width)
            bias.append((held.mean - start) / width)
    return np.reshape(weights, (len(bias), len(biometry))).T, np.array(bias)


def _fit_arc(means: np.ndarray, age: np.ndarray, terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Fit means = typical / (1 + terms @ scales) + slope * age, by Gauss-Newton. Return the slope and the scales."""
    fitted = np.zeros(2 + terms.shape[1])
    fitted[0] = typical = max(np.average(means, weights=weights), 1)
    penalty = np.diag([0, AGE_PRIOR, *[PRIOR * typical**2] * terms.shape[1]])
    for _ in range(STEPS):
        scale = (1 + terms @ fitted[2:]).clip(0.3)
        errors = means - fitted[0] / scale - fitted[1] * age
        slopes = np.column_stack([1 / scale, age, -fitted[0] * terms / scale[:, None] ** 2])
        weighted = slopes.T * weights
        fitted += np.linalg.solve(weighted @ slopes + penalty, weighted @ errors - penalty @ fitted)
    return fitted[1:]


def _onto_bases(by_arc: np.ndarray, basis: np.ndarray, protocol: Protocol) -> np.ndarray:
    """Return weights of the radial bases that give each arc's value at its centre, and run smoothly between them."""
    smooth = geometry.curves_through(by_arc, protocol.arcs)[:, :: protocol.points // BASES]
    at_centres = basis[:, protocol.cell_points]
    return np.asarray(smooth + (by_arc - smooth @ at_centres) @ np.linalg.pinv(at_centres))
