"""The likelihood of each series under ageing alone, and under ageing with a loss of some shape.

The values come with expected ageing taken out, on axes where the noise has unit variance and healthy slopes are
uncorrelated. Each series has its own level of noise, which makes the likelihood Student's t. Any one of its scans may
be bad, so the likelihood is summed over which one that is, if any. A bad scan is either noisy in every direction or
shifted: too thin or too thick all over.
"""

import math
from typing import NamedTuple

import numba
import numpy as np

from octdx.compiling import compiled

_LOSS_VARIANCE = 4.0  # of the rate of loss, in squared standard errors: so the evidence means the same for any interval
_SHRINK = _LOSS_VARIANCE / (1 + _LOSS_VARIANCE)
_LEAST_RATIO = 1e-4
_LEAST_VARIANCE = 0.5  # of a slope's noise: smoothed or copied values would make any small change look certain
_SHIFT_VARIANCE = 36.0  # in the noise's: for the RNFL, an SD of about a tenth of its thickness
_LEAST_SHIFT_ODDS = 0.01  # below which a shift is not worth weighing


class Noise(NamedTuple):
    dof: float  # the fewer degrees of freedom, the more series differ in their noise
    bad_odds: float  # that a scan is bad
    bad_variance: float  # of a bad scan's noise, against a good one's
    shift_odds: float = 0.0  # that a scan is shifted


class Weighed(NamedTuple):
    """What each series shows. The last two have a value for each visit."""

    log_stable: np.ndarray  # the log likelihood of ageing alone
    log_ratio: np.ndarray  # the log likelihood ratio of loss against that
    shape: np.ndarray  # the likeliest
    slope: np.ndarray  # of the measure, beyond ageing
    slope_variance: np.ndarray
    noise_variance: np.ndarray  # the series' own, if it is stable
    is_bad: np.ndarray  # a probability
    is_bad_if_stable: np.ndarray


@compiled(error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"})
def weigh(
    starts: np.ndarray,
    stretch: np.ndarray,
    years: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    spread: np.ndarray,
    shapes: np.ndarray,
    shares: np.ndarray,
    measure: np.ndarray,
    shift: np.ndarray,
    noise: Noise,
) -> Weighed:
    """Weigh each series.

    `spread` is the variance of healthy slopes on each axis, `shapes` is (axes, shapes), and `shift` is a unit vector.
    """
    count, (visits, axes) = len(starts), values.shape
    found = Weighed(
        np.empty(count),
        np.empty(count),
        np.empty(count, np.int64),
        np.empty(count),
        np.empty(count),
        np.empty(count),
        np.empty(visits),
        np.empty(visits),
    )
    ends = np.append(starts[1:], visits)
    longest = (ends - starts).max() if count else 0
    time, change, total = np.empty(longest), np.empty((longest, axes)), np.empty(longest)
    cases = np.empty((6, longest + 2))  # for each scan that may be noisy, for none, and for the likeliest shift
    log_stable, log_ratio, shape, slope, slope_variance, noise_variance = cases
    products, slopes, precision = np.empty(axes), np.empty(axes), np.empty(axes)
    work, measure_variance = np.empty((2, len(shares))), (measure**2).sum()

    for series in range(count):
        first, n = starts[series], ends[series] - starts[series]
        rows = slice(first, first + n)
        weight = weights[rows]
        changes, log_weights = _centre(stretch[rows], years[rows], values[rows], weight, time, change, total)
        time_squares = change_squares = 0.0
        products[:] = 0
        for visit in range(n):
            time_squares += weight[visit] * time[visit] ** 2
            for axis in range(axes):
                products[axis] += weight[visit] * time[visit] * change[visit, axis]
                change_squares += weight[visit] * change[visit, axis] ** 2
        dof = noise.dof + (changes - 1) * axes
        constant = math.lgamma((dof + axes) / 2) - math.lgamma(noise.dof / 2) + axes / 2 * log_weights
        constant += noise.dof / 2 * math.log(noise.dof) - dof / 2 * math.log(dof) - axes / 2 * math.log(dof)
        constant -= math.log1p(n * noise.bad_odds)

        shifted, log_shift = -1, 0.0
        for bad in range(n + 2):
            if bad > n and shifted < 0:
                break
            # Giving one scan less weight changes each sum by one term.
            visit, term, odds, lost_weight, distance = shifted if bad > n else min(bad, n - 1), 0.0, 1.0, 1.0, 0.0
            if bad != n:
                for axis in range(axes):
                    distance += change[visit, axis] ** 2
                own, others, inflation = weight[visit], total[visit] - weight[visit], noise.bad_variance
                if bad > n:
                    inflation = max(_SHIFT_VARIANCE, distance * own * total[visit] / others)
                    dof -= axes  # the scan now says nothing of the series' noise
                elif changes > 1 and others > 0:  # the further off a scan is, the less it counts
                    inflation = max(inflation, distance * own * total[visit] / others / axes)
                term = (own / inflation - own) * total[visit] / (others + own / inflation)
                odds, lost_weight = noise.bad_odds, (inflation * others + own) / total[visit]
            information = max(time_squares + term * time[visit] ** 2, 1e-12 * time_squares)
            residual, slope[bad] = change_squares + term * distance, 0.0
            for axis in range(axes):
                slopes[axis] = (products[axis] + term * time[visit] * change[visit, axis]) / information
                residual -= information * slopes[axis] ** 2
                slope[bad] += measure[axis] * slopes[axis]
            variance = (noise.dof + max(residual, 0.0)) / dof
            squares, volume, error = 0.0, 1.0, max(variance, _LEAST_VARIANCE) / information
            for axis in range(axes):
                precision[axis] = 1 / (spread[axis] + error)
                squares += precision[axis] * slopes[axis] ** 2
                volume *= precision[axis] * variance / information
            log_stable[bad] = (
                math.log(odds * math.sqrt(volume))
                - axes / 2 * math.log(lost_weight)
                - (dof + axes) / 2 * math.log(variance * (1 + squares / dof))
            )
            log_ratio[bad], shape[bad] = _weigh_shapes(slopes, precision, squares, dof, shapes, shares, work)
            slope_variance[bad] = measure_variance * error
            noise_variance[bad] = variance * (dof + squares) / (dof + axes)
            if bad > n:
                log_stable[bad] = log_stable[n] + log_shift
            elif bad == n and changes > 1 and noise.shift_odds > 0:  # one change alone cannot tell a shift from a loss
                shifted, explained, size = _likeliest_shift(
                    weight, time, change, total, slopes, spread, precision, information, shift
                )
                left = max(1 - explained / (variance * (dof + squares)), noise.dof / (variance * (dof + squares)))
                log_shift = math.log(noise.shift_odds / size) - (dof + axes) / 2 * math.log(left)
                shifted = shifted if log_shift > math.log(_LEAST_SHIFT_ODDS) else -1
        _sum_cases(cases, n, shifted, constant, found, series, first)
    return found


@numba.njit(inline="always")
def _centre(
    stretch: np.ndarray,
    years: np.ndarray,
    values: np.ndarray,
    weight: np.ndarray,
    time: np.ndarray,
    change: np.ndarray,
    total: np.ndarray,
) -> tuple[int, float]:
    """Fill `time` and `change` with the distances from each stretch's mean, and `total` with its weight.

    Return how many changes were measured, and what the weights add to the log likelihood.
    """
    changes, log_weights, start = 0, 0.0, 0
    while start < len(stretch):
        end, summed, mean = start, 0.0, 0.0
        while end < len(stretch) and stretch[end] == stretch[start]:
            summed, mean = summed + weight[end], mean + weight[end] * years[end]
            log_weights += math.log(weight[end])
            end += 1
        for visit in range(start, end):
            time[visit], total[visit] = years[visit] - mean / summed, summed
        for axis in range(values.shape[1]):
            mean = 0.0
            for visit in range(start, end):
                mean += weight[visit] * values[visit, axis]
            for visit in range(start, end):
                change[visit, axis] = values[visit, axis] - mean / summed
        changes, log_weights, start = changes + end - start - 1, log_weights - math.log(summed), end
    return changes, log_weights


@numba.njit(inline="always")
def _likeliest_shift(
    weight: np.ndarray,
    time: np.ndarray,
    change: np.ndarray,
    total: np.ndarray,
    slopes: np.ndarray,
    spread: np.ndarray,
    precision: np.ndarray,
    information: float,
    shift: np.ndarray,
) -> tuple[int, float, float]:
    """Find the scan of a stable series whose shift explains most, or -1.

    Also return the squares that it explains, and the factor by which its unknown size lowers the likelihood.
    """
    own_slope = own_share = 0.0
    for axis in range(len(shift)):
        share = spread[axis] * precision[axis]  # of a slope, that is the series' own pace of ageing
        own_slope += shift[axis] * share * slopes[axis]
        own_share += shift[axis] ** 2 * share
    likeliest, most, size = -1, 0.0, 1.0
    for visit in range(len(weight)):
        own, off = weight[visit], -time[visit] * own_slope
        for axis in range(len(shift)):
            off += shift[axis] * change[visit, axis]
        known = own * (1 - own / total[visit] - own * time[visit] ** 2 * own_share / information)
        explained = (own * off) ** 2 / (known + 1 / _SHIFT_VARIANCE)
        if total[visit] > own and explained > most:
            likeliest, most, size = visit, explained, math.sqrt(1 + _SHIFT_VARIANCE * known)
    return likeliest, most, size


@numba.njit(inline="always")
def _weigh_shapes(
    slopes: np.ndarray,
    precision: np.ndarray,
    squares: float,
    dof: float,
    shapes: np.ndarray,
    shares: np.ndarray,
    work: np.ndarray,
) -> tuple[float, int]:
    """Return the log likelihood ratio of a loss in any of the shapes, and the likeliest of them."""
    work[:] = 0
    for axis in range(len(slopes)):
        for shape in range(len(shares)):
            work[0, shape] += shapes[axis, shape] * precision[axis] * slopes[axis]
            work[1, shape] += shapes[axis, shape] * precision[axis] * shapes[axis, shape]
    ratio, best, likeliest, power = _LEAST_RATIO, 0.0, 0, (dof + len(slopes)) / 2
    for shape in range(len(shares)):
        explained = _SHRINK * work[0, shape] ** 2 / work[1, shape] / (dof + squares)
        # Close to twice the probability that the change is a loss and no gain.
        is_loss = min(1 + math.copysign(0.6, work[0, shape]) * math.sqrt(2 * power * explained), 2.0)
        if is_loss > 0:
            own = shares[shape] * is_loss * math.exp(min(-power * math.log(1 - explained), 600.0))
            ratio += own
            if own > best:
                best, likeliest = own, shape
    return math.log(ratio / math.sqrt(1 + _LOSS_VARIANCE)), likeliest


@numba.njit(inline="always")
def _sum_cases(
    cases: np.ndarray, n: int, shifted: int, constant: float, found: Weighed, series: int, first: int
) -> None:
    """Average over which scan is bad. For the slope, ageing and loss start as equally likely."""
    log_stable, log_ratio, shape, slope, slope_variance, noise_variance = cases
    top_stable = top_loss = -np.inf
    count = n + 1 if shifted < 0 else n + 2
    for case in range(count):
        top_stable = max(top_stable, log_stable[case])
        if log_stable[case] + log_ratio[case] > top_loss:
            top_loss, found.shape[series] = log_stable[case] + log_ratio[case], int(shape[case])
    stable = loss = mean = square = variance = 0.0
    top = max(top_stable, top_loss)
    for case in range(count):
        if_stable, if_loss = math.exp(log_stable[case] - top), math.exp(log_stable[case] + log_ratio[case] - top)
        stable, loss, chance = stable + if_stable, loss + if_loss, if_stable + if_loss
        mean += chance * slope[case]
        square += chance * (slope[case] ** 2 + slope_variance[case])
        variance += if_stable * noise_variance[case]
        if case < n:
            found.is_bad[first + case], found.is_bad_if_stable[first + case] = chance, if_stable
        elif case > n:
            found.is_bad[first + shifted] += chance
            found.is_bad_if_stable[first + shifted] += if_stable
    for visit in range(first, first + n):
        found.is_bad[visit] /= stable + loss
        found.is_bad_if_stable[visit] /= stable
    found.log_stable[series], found.log_ratio[series] = constant + top + math.log(stable), math.log(loss / stable)
    found.slope[series] = mean / (stable + loss)
    found.slope_variance[series] = square / (stable + loss) - found.slope[series] ** 2
    found.noise_variance[series] = variance / stable
