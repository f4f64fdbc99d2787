"""The work done for every eye, fused so that its curve stays in cache from ageing to the longest run.

Each eye is computed alone and in a fixed order, so its result cannot depend on its batch. `tests/reference.py`
says the same in plain NumPy.
"""

from typing import NamedTuple

import numba
import numpy as np
from numpy.lib.stride_tricks import as_strided

from octdx.compiling import compiled

FAST_MATH = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
# Within the function that allocated them, the compiler can see that working arrays do not overlap.
inlined = numba.njit(inline="always", **FAST_MATH)

BASES = 12  # a constant, so that the loop over them is unrolled and the one over points vectorised
CELL = 8  # points; a constant for the same reason
WIDEST_SHIFT = 1 / 8  # of the circle


class Compensation(NamedTuple):
    """The effects of age and biometry, as float32. The network gives each radial base a shift and a scale."""

    gain: np.ndarray  # (points,) 1, unless the model was adapted to another site
    age_slope: np.ndarray  # (points,) µm a year
    hidden_weights: np.ndarray  # (covariates, hidden)
    hidden_bias: np.ndarray  # (hidden,)
    output_weights: np.ndarray  # (hidden, 2 * bases)
    output_bias: np.ndarray  # (2 * bases,)
    basis: np.ndarray  # (bases, points)


class Limits(NamedTuple):
    """The controls' 5th centile at each point, as float32."""

    compensated_limit: np.ndarray
    raw_limit: np.ndarray


class Measures(NamedTuple):
    run: np.ndarray  # degrees below the limit
    raw_run: np.ndarray
    defect_angle: np.ndarray  # NaN without a run
    means: np.ndarray  # (eyes, spans) of the compensated curve
    cells: np.ndarray  # (eyes, cells) the compensated curve, coarsely


@compiled(**FAST_MATH)
def measure_eyes(
    curves: np.ndarray,
    age: np.ndarray,
    biometry: np.ndarray,
    model: Compensation,
    limits: Limits,
    spans: np.ndarray,
    cell_points: np.ndarray,
) -> Measures:
    """Compensate and measure each curve. Its cells are its values at `cell_points`, or else means of CELL points."""
    eyes, points = curves.shape
    degrees = 360 / points
    means, cells = np.empty((eyes, len(spans))), np.empty((eyes, len(cell_points) or points // CELL), np.float32)
    measures = Measures(np.empty(eyes), np.empty(eyes), np.full(eyes, np.nan), means, cells)
    scratch, curve, below = _scratch(model), np.empty(points, np.float32), np.empty(points, np.uint8)
    for eye in range(eyes):
        shift = _compensate(curves[eye], age[eye], biometry[eye], model, scratch, curve)
        length, end = _longest_run(curve, limits.compensated_limit, below)
        measures.run[eye] = length * degrees
        measures.raw_run[eye] = _longest_run(curves[eye], limits.raw_limit, below)[0] * degrees
        if length:
            deepest = _deepest(curve, limits.compensated_limit, end - length, end)
            measures.defect_angle[eye] = (deepest + shift[deepest]) * degrees % 360
        _span_means(curve, spans, means[eye])
        if len(cell_points):
            for cell in range(len(cell_points)):
                cells[eye, cell] = curve[cell_points[cell]]
        else:
            _cell_means(curve, cells[eye])
    return measures


@compiled(**FAST_MATH)
def compensate_eyes(curves: np.ndarray, age: np.ndarray, biometry: np.ndarray, model: Compensation) -> np.ndarray:
    compensated, scratch = np.empty_like(curves), _scratch(model)
    for eye in range(len(curves)):
        _compensate(curves[eye], age[eye], biometry[eye], model, scratch, compensated[eye])
    return compensated


@compiled(**FAST_MATH)
def span_means(curves: np.ndarray, spans: np.ndarray) -> np.ndarray:
    means = np.empty((len(curves), len(spans)))
    for eye in range(len(curves)):
        _span_means(curves[eye], spans, means[eye])
    return means


@inlined
def _scratch(model: Compensation) -> tuple[np.ndarray, ...]:
    points = len(model.gain)
    # Every base is the first one turned, and one bump fits in the first-level cache where twelve do not.
    bumps = np.concatenate((model.basis[0], model.basis[0]))
    weights, aged, left = np.empty(2 * BASES, np.float32), np.empty(2 * points, np.float32), np.empty(points, np.uint32)
    shift, scale, pairs = np.empty(points, np.float32), np.empty(points, np.float32), np.empty(points, np.uint64)
    pair_at = as_strided(aged.view(np.uint64), (2 * points - 1,), (4,))  # a point and the next, in one load
    return bumps, weights, shift, scale, aged, pair_at, left, pairs, pairs.view(np.float32)


@inlined
def _compensate(
    raw: np.ndarray,
    age: float,
    biometry: np.ndarray,
    model: Compensation,
    scratch: tuple,
    out: np.ndarray,
) -> np.ndarray:
    """Fill `out`, and return how far along the scan each of its points was read."""
    points = len(raw)
    bumps, weights, shift, scale, aged, pair_at, left, pairs, neighbours = scratch

    for output in range(2 * BASES):
        weights[output] = model.output_bias[output]
    for unit in range(len(model.hidden_bias)):
        total = model.hidden_bias[unit]
        for covariate in range(len(biometry)):
            total += biometry[covariate] * model.hidden_weights[covariate, unit]
        active = (total + np.sqrt(total * total + np.float32(1))) / np.float32(2)
        for output in range(2 * BASES):
            weights[output] += active * model.output_weights[unit, output]

    for point in range(points):
        along, up = np.float32(0), np.float32(1)
        for base in range(BASES):
            height = bumps[np.uint64(point + (BASES - base) * (points // BASES))]
            along += weights[base] * height
            up += weights[BASES + base] * height
        shift[point], scale[point] = along, up

    # The circle is laid out with a margin at each end, so that reading from it needs no modulo.
    margin = int(points * WIDEST_SHIFT)
    middle = aged[margin:]
    for point in range(points):
        middle[point] = raw[point] * model.gain[point] - age * model.age_slope[point]
    last, beyond = middle[points - margin :], middle[points:]
    for point in range(margin):
        aged[point] = last[point]
    for point in range(margin + 1):
        beyond[point] = middle[point]

    # Three short loops, so that the first and the last are vectorised.
    reach = np.float32(margin)
    for point in range(points):
        offset = min(max(shift[point], -reach), reach) + reach
        left[point] = np.int32(point) + np.int32(offset)
        out[point] = offset - np.float32(np.int32(offset))
    for point in range(points):
        pairs[point] = pair_at[left[point]]
    for point in range(points):
        lower, upper = neighbours[2 * point], neighbours[2 * point + 1]
        out[point] = scale[point] * (lower + (upper - lower) * out[point])
    return shift


@inlined
def _longest_run(curve: np.ndarray, limit: np.ndarray, below: np.ndarray) -> tuple[int, int]:
    """Return the longest run of points below the limit, which may start before point 0, and the point after it."""
    points = len(curve)
    for point in range(points):
        below[point] = curve[point] < limit[point]
    run = 0
    while run < points and below[points - 1 - run]:
        run += 1
    if run == points:
        return points, points
    longest, end = run, 0
    eights = below.view(np.uint64)  # few points are below, so pass over the others eight at a time
    for eight in range(len(eights)):
        if not eights[eight]:
            run = 0
            continue
        for point in range(8 * eight, 8 * eight + 8):
            run = (run + 1) * below[np.uint64(point)]
            if run > longest:
                longest, end = run, point + 1
    return longest, end


@inlined
def _deepest(curve: np.ndarray, limit: np.ndarray, start: int, end: int) -> int:
    deepest = start
    for point in range(start, end):
        if limit[point] - curve[point] > limit[deepest] - curve[deepest]:
            deepest = point
    return deepest % len(curve)


@inlined
def _span_means(curve: np.ndarray, spans: np.ndarray, out: np.ndarray) -> None:
    for span in range(len(spans)):
        start, end = spans[span, 0], spans[span, 1]
        wrapped = _total(curve[start:]) if start < 0 else 0.0
        out[span] = (wrapped + _total(curve[max(start, 0) : end])) / (end - start)


@inlined
def _cell_means(curve: np.ndarray, out: np.ndarray) -> None:
    for cell in range(len(out)):
        total = np.float32(0)
        for step in range(CELL):
            total += curve[CELL * cell + step]
        out[cell] = total / np.float32(CELL)


@inlined
def _total(values: np.ndarray) -> float:
    total = 0.0
    for place in range(len(values)):
        total += values[place]
    return total
