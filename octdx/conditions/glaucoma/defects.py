"""Draws the pattern of loss behind one eye's `pattern` score."""

from typing import NamedTuple

import numpy as np
lazy from scipy.special import logsumexp, softmax

from octdx.conditions.glaucoma.forms import PROFILE
from octdx.conditions.glaucoma.geometry import centres_of, shares_of
from octdx.conditions.glaucoma.norms import Norms
from octdx.conditions.glaucoma.patterns import BINS, WIDEST_LOG_VARIANCE, WIDEST_TURN_CELLS, Alignment
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.learning.covariates import Values
lazy from octdx.conditions.glaucoma.fitting.lesions import damage, surviving_axons

DEGREES = np.arange(360)
_FOCAL = 0.1  # the share of the axons by which a defect is deeper than the circle's median loss
_DIFFUSE = 0.1  # the median loss that is worth naming beside a defect
_THINNER = 0.01  # the eye's own loss, without which a part of the pattern is not called a defect
_BEST = "The pattern that fits best is"
_NO_FIT = (
    "No pattern of loss fits well: where the closest one has a defect, the layer is no thinner than expected. "
    "The score may come from the curve's unusual shape."
)
_PLACES = {
    "t": "temporal",
    "ts": "superior temporal",
    "s": "superior",
    "ns": "superior nasal",
    "n": "nasal",
    "ni": "inferior nasal",
    "i": "inferior",
    "ti": "inferior temporal",
}


class Loss(NamedTuple):
    """Shares of a healthy eye's thickness that are lost, at each of the scan's DEGREES."""

    measured: np.ndarray
    pattern: np.ndarray  # the mean of all patterns, each weighed by how well it fits
    axons: np.ndarray  # the same as a share of the axons, in which diffuse loss is even
    evidence: float  # the patterns' part of the score


def find_loss(norms: Norms, curve: np.ndarray, values: Values, read_at: np.ndarray) -> Loss:
    """Weigh the patterns as `evidence` does. `read_at` is where on the scan each compensated point was read."""
    assert norms.pattern_model
    (alignment, patterns), protocol = norms.pattern_model, norms.protocol
    cells, terms = norms.assess(curve[None], values).measures.cells, norms.inputs(values).design[0]
    features, expected = norms.features(cells, values)[0], terms @ patterns.expected
    precision = np.exp(-np.clip(terms @ patterns.log_variance, -WIDEST_LOG_VARIANCE, WIDEST_LOG_VARIANCE))
    fits = ((features - expected) @ patterns.filters - patterns.energies) * precision + patterns.log_shares

    on_circle = slice(len(features) - protocol.with_gcipl)
    own, healthy = features[on_circle] ** 4, expected[on_circle] ** 4
    weights = softmax(fits)
    if protocol.form == PROFILE:
        shares = (own / healthy, weights @ damage(healthy) / healthy, weights @ surviving_axons(BINS))
        angles = _angles_of_bins(cells[0], alignment, read_at)
        measured, pattern, axons = (1 - np.interp(DEGREES, angles, each, period=360) for each in shares)
    else:  # which says nothing of where within a sector the loss lies
        to_means = shares_of({str(degree): (degree, degree + 1) for degree in range(360)}, protocol.arcs)
        drawn = np.interp(DEGREES, centres_of(protocol.arcs), healthy, period=360)
        kept = weights @ damage(drawn) @ to_means / (drawn @ to_means)
        shares = (own / healthy, kept, weights @ surviving_axons(len(DEGREES)) @ to_means)
        measured, pattern, axons = (1 - each[to_means.argmax(axis=1)] for each in shares)
    return Loss(measured, pattern, axons, float(logsumexp(fits)))


def describe_loss(loss: Loss, protocol: Protocol) -> str:
    """Name the pattern, and give the eye's own thinning where the pattern lies."""
    throughout = np.median(loss.axons)
    beyond = loss.axons - throughout
    if beyond.max() < _FOCAL:
        return f"{_BEST} diffuse thinning. Over the whole circle, the layer is {_thinner(loss.measured.mean())}."
    stretches = _stretches(beyond >= max(_FOCAL, beyond.max() / 3))
    defects = [each for each in stretches if loss.measured[each].mean() >= _THINNER]
    if not defects:
        return _NO_FIT
    defects.sort(key=lambda each: -loss.measured[each].mean())
    kind = "a focal defect" if len(defects) == 1 else f"{len(defects)} focal defects"
    places = (_describe_defect(each, loss.measured[each], protocol) for each in defects)
    return " ".join([f"{_BEST} {kind}{', with diffuse thinning' * bool(throughout >= _DIFFUSE)}.", *places])


def _stretches(is_inside: np.ndarray) -> list[np.ndarray]:
    """List the degrees of each marked stretch. One may run on past 360."""
    around = DEGREES + int(is_inside.argmin())
    inside = around[is_inside[around % 360]]
    return [each % 360 for each in np.split(inside, np.flatnonzero(np.diff(inside) > 1) + 1)]


def _describe_defect(degrees: np.ndarray, lost: np.ndarray, protocol: Protocol) -> str:
    """Place a defect in the sector that has most of the eye's own loss there."""
    within = {name: (degrees - start) % 360 < end - start for name, (start, end) in protocol.named_arcs.items()}
    place = max((name for name in within if within[name].any()), key=lambda name: lost[within[name]].sum())
    where = f"{_PLACES[place]} sector ({place.upper()})"
    return f"From {degrees[0]}° to {degrees[-1] + 1}°, mainly in the {where}, the layer is {_thinner(lost.mean())}."


def _thinner(share: float) -> str:
    return f"{abs(share):.0%} {'thinner' if share >= 0 else 'thicker'} than expected"


def _angles_of_bins(cells: np.ndarray, alignment: Alignment, read_at: np.ndarray) -> np.ndarray:
    """Find where on the scan each bin's centre lies. The bins follow the eye's own bundles, as in `align`."""
    shape = cells.reshape(BINS, 2).mean(axis=1).clip(0) ** 0.25
    movement = (shape - alignment.usual_shape) @ alignment.to_movement
    opening, turn = movement.clip(-WIDEST_TURN_CELLS, WIDEST_TURN_CELLS)
    centres = (np.arange(BINS) + 0.5) / BINS
    moved = centres + (opening * np.sin(2 * np.pi * centres) + turn) / len(cells)
    return np.asarray(read_at.take(np.rint(moved * len(read_at)).astype(int), mode="wrap"))
