"""Finds principal components of one slice of every brain, of which a model keeps one for each plane."""

from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import eigh

from octdx.conditions.dementia.settings import EigenbrainSettings

CANDIDATES = 10  # the paper's choices were the 4th and the 7th
MOST_SLICES = 500  # the time to find components grows with their square


class Eigenbrain(NamedTuple):
    axis: np.ndarray  # (pixels,), of length 1
    offset: float  # the mean slice's place along it, so that the mean slice need not be stored
    number: int  # from 1, by the variance that it explains
    largest_share: float  # of that variance, from one training slice

    @property
    def settings(self) -> EigenbrainSettings:
        """Return all but the axis, which is stored as an array."""
        return {"offset": self.offset, "number": self.number, "largest_share": self.largest_share}

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """Compute each row's coefficient. A matrix product would differ in its last bits with the number of rows."""
        return np.asarray((np.ascontiguousarray(pixels) * self.axis).sum(axis=-1, dtype=np.float64) - self.offset)


def best_eigenbrain(pixels: np.ndarray, labels: np.ndarray, others: np.ndarray) -> Eigenbrain | None:
    """Choose the candidate that best follows the labels once the `others` features are regressed out of both.

    Return None if the slices are all alike.
    """
    learnt = pixels[:: -(-len(pixels) // MOST_SLICES)]
    centred = learnt - (mean := learnt.mean(axis=0))
    # There are far fewer slices than pixels, so their own products are the smaller matrix.
    count = min(CANDIDATES, len(centred) - 1)
    variances, weights = eigh(centred @ centred.T, subset_by_index=(len(centred) - count, len(centred) - 1))
    varies = variances > 1e-6 * np.square(mean).sum()
    if not varies.any():
        return None
    variances, weights = variances[varies][::-1], weights[:, varies][:, ::-1]
    axes = (weights / np.sqrt(variances)).T @ centred

    known = np.column_stack([np.ones(len(others)), (others - others.mean(axis=0)) / others.std(axis=0).clip(1e-12)])
    both = np.column_stack([labels, pixels @ axes.T])
    rest = both - known @ np.linalg.lstsq(known, both)[0]
    agreement = rest[:, 0] @ rest[:, 1:] / np.linalg.norm(rest[:, 1:], axis=0).clip(1e-12)
    best = int(np.abs(agreement).argmax())
    axis = -axes[best] if agreement[best] < 0 else axes[best].copy()  # so that it rises with disease
    return Eigenbrain(axis, float(mean @ axis), best + 1, float(np.square(weights[:, best]).max()))
