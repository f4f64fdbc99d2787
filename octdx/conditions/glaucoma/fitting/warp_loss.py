"""What the compensation's network is trained to lower."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter1d

from octdx.compiling import compiled
from octdx.conditions.glaucoma.kernel import BASES

HIDDEN = 8
WEIGHT_DECAY = 0.5  # per control, so that more of them allow a freer network
LOSS_POINTS = 48  # the warp is smooth, so the loss is as well measured on these as on all
SMOOTHING_DEG = 3


def squareplus(totals: np.ndarray) -> np.ndarray:
    """Bend at 0, smoothly. Unlike tanh it does not level off, so the warp goes on growing in the longest eyes."""
    return (totals + np.sqrt(totals**2 + 1)) / 2


class WarpLoss:
    """The share of the variance between controls that is left after the warp, and its gradient.

    Shrinking curves, or stretching their quiet parts over their variable ones, would also lower the variance,
    and would hide defects. So each difference is measured as it was on the scan: divided by the scale, and
    weighted by the length of scan that it covers. The hidden layer is centred, which makes the controls' mean
    shift 0 and their mean scale 1.
    """

    def __init__(
        self,
        aged: np.ndarray,
        biometry: np.ndarray,
        basis: np.ndarray,
        units: np.ndarray,
        eye_weights: np.ndarray | None = None,
    ) -> None:
        eyes, points = aged.shape
        # Interpolation averages noise, which would reward any shift of half a point. Smooth it away first.
        self.smooth = gaussian_filter1d(aged, SMOOTHING_DEG * points / 360, axis=1, mode="wrap")
        self.at = np.arange(0, points, points // LOSS_POINTS)
        self.total_variance = (self.smooth[:, self.at].var(axis=0, dtype=float).sum() + 1) * eyes
        self.biometry = biometry.astype(float)
        self.eye_weights = np.ones(eyes) if eye_weights is None else eye_weights
        self.shifts, self.scales = (unit[:, None] * basis[:, self.at] for unit in np.split(units, 2))
        steepness = (np.roll(basis, -1, axis=1) - np.roll(basis, 1, axis=1)) / 2
        self.stretches = units[:BASES, None] * steepness[:, self.at]
        self.decay = WEIGHT_DECAY / eyes

    def start(self) -> np.ndarray:
        """Return weights that give no warp at all, with a fixed random hidden layer."""
        hidden = np.random.default_rng(0).normal(0, 0.3, (self.biometry.shape[1] + 1) * HIDDEN)
        return np.concatenate([hidden, np.zeros(HIDDEN * 2 * BASES)])

    def unpack(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        hidden, output = np.split(weights, [-HIDDEN * 2 * BASES])
        return hidden[:-HIDDEN].reshape(-1, HIDDEN), hidden[-HIDDEN:], output.reshape(HIDDEN, 2 * BASES)

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        hidden_weights, hidden_bias, output_weights = self.unpack(weights)
        totals = self.biometry @ hidden_weights + hidden_bias
        active = squareplus(totals)
        centred = active - (self.eye_weights[:, None] * active).mean(axis=0)
        along, up = np.split(centred @ output_weights, 2, axis=1)
        warp = along @ self.shifts, up @ self.scales, along @ self.stretches
        losses = _differentiate(self.smooth, self.eye_weights, self.at, self.total_variance, *warp)
        d_shift, d_scale, d_stretch = warp

        d_along = d_shift @ self.shifts.T + d_stretch @ self.stretches.T
        d_outputs = np.hstack([d_along, d_scale @ self.scales.T])
        d_centred = d_outputs @ output_weights.T
        d_active = d_centred - np.outer(self.eye_weights, d_centred.mean(axis=0))
        d_hidden = d_active * active / (2 * active - totals)
        gradient = np.concatenate(
            [(self.biometry.T @ d_hidden).ravel(), d_hidden.sum(axis=0), (centred.T @ d_outputs).ravel()]
        )
        loss = losses.sum() / 2 + self.decay * weights @ weights
        return float(loss), gradient + 2 * self.decay * weights


@compiled(error_model="numpy")
def _differentiate(
    curves: np.ndarray,
    eye_weights: np.ndarray,
    at: np.ndarray,
    variance: float,
    shifts: np.ndarray,
    scales: np.ndarray,
    stretches: np.ndarray,
) -> np.ndarray:
    """Return twice the loss at each eye and point, and overwrite the last three with its derivatives by them."""
    reads, rises = np.empty_like(shifts), np.empty_like(shifts)
    weighted, weights, points = np.zeros(len(at)), np.zeros(len(at)), curves.shape[1]
    # Reading has a loop of its own, so that the arithmetic in the others is vectorised.
    for eye in range(len(curves)):
        for place in range(len(at)):
            position = at[place] + shifts[eye, place]
            left = math.floor(position)
            between = position - left
            if not 0 <= left < points:
                left %= points
            rises[eye, place] = curves[eye, left + 1 - points] - curves[eye, left]
            reads[eye, place] = curves[eye, left] + rises[eye, place] * between
    for eye in range(len(curves)):
        for place in range(len(at)):
            scale, covered = 1 + scales[eye, place], eye_weights[eye] * abs(1 + stretches[eye, place]) / variance
            weighted[place] += covered * reads[eye, place] / scale
            weights[place] += covered / scale**2
    template, losses = weighted / weights, reads  # the best mean curve
    for eye in range(len(curves)):
        for place in range(len(at)):
            scale, stretch = 1 + scales[eye, place], 1 + stretches[eye, place]
            residual = reads[eye, place] - template[place] / scale
            d_read = 2 * (eye_weights[eye] * abs(stretch) / variance) * residual
            shifts[eye, place] = d_read * rises[eye, place]
            scales[eye, place] = d_read * template[place] / scale**2
            stretches[eye, place] = eye_weights[eye] * np.sign(stretch) * residual**2 / variance
            losses[eye, place] = d_read * residual
    return losses
