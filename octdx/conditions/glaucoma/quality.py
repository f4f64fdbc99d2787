"""Tells a failed measurement from a very thin eye, which is the patient that screening looks for."""

from collections.abc import Callable

import numpy as np

from octdx.compiling import compiled
from octdx.conditions.glaucoma.columns import GCIPL, THICKEST_UM
from octdx.schema.scans import IMPLAUSIBLE_VALUE, MISSING_VALUE

FAILED_SEGMENTATION = "failed_segmentation"

THINNEST_MEAN_UM = 10  # glia and vessels remain in a blind eye: real means go down to about 30
THINNEST_GCIPL_UM = 20
THIN_EYE_UM = 60  # a sector can be 0 only in an eye that is thin all round
LONGEST_GAP_DEG = 10
ALL_GAPS_DEG = 36
TAPER_UM = 30  # lost tissue thins down to 0, where a lost boundary drops to it
BELOW_ZERO_UM = -5  # noise reaches this far; anything lower is a missing-value code
MISMATCH_UM = 3
CLIFF_UM = 200  # between neighbouring points

_SOUND, _EMPTY, _TOO_THICK, _TOO_THIN, _GAPS, _MOSTLY_ZERO, _CLIFF = range(7)
_CAUSES = {
    _EMPTY: (MISSING_VALUE, "the RNFL profile is empty"),
    _TOO_THICK: (
        IMPLAUSIBLE_VALUE,
        f"a point of the profile is above {THICKEST_UM} µm. Empty any missing-value codes",
    ),
    _TOO_THIN: (
        IMPLAUSIBLE_VALUE,
        f"mean thickness is below {THINNEST_MEAN_UM} µm. "
        'If it is in mm, add to the layout: units = { "rnfl_*" = "mm" }',
    ),
    _GAPS: (
        FAILED_SEGMENTATION,
        f"the profile has a gap of over {LONGEST_GAP_DEG}°, or of over {ALL_GAPS_DEG}° in all",
    ),
    _MOSTLY_ZERO: (FAILED_SEGMENTATION, "thickness is 0 over more than half of the circle"),
    _CLIFF: (FAILED_SEGMENTATION, f"the profile jumps by over {CLIFF_UM} µm between neighbouring points"),
}

Notes = dict[str, np.ndarray]
Reject = Callable[[np.ndarray, str, str], None]  # takes a mask of scans, a reason and a detail


def clean_profiles(profiles: np.ndarray, reject: Reject) -> Notes:
    """Bridge short gaps in place, and reject the profiles that cannot be mended."""
    verdicts, bridged, zero = _clean(profiles)
    for verdict, cause in _CAUSES.items():
        reject(verdicts == verdict, *cause)
    return {"gap_bridged": bridged, "zero_thickness": zero}


def check_sectors(sectors: np.ndarray, columns: tuple[str, ...], reject: Reject) -> Notes:
    for name, values in zip(columns, sectors.T, strict=True):
        reject(np.isnan(values), MISSING_VALUE, f"{name} is empty")
    zeros = (sectors == 0).sum(axis=1)
    reject(zeros > len(columns) / 2, *_CAUSES[_MOSTLY_ZERO])
    thick_elsewhere = sectors.sum(axis=1) > THIN_EYE_UM * (len(columns) - zeros)
    reject((zeros > 0) & thick_elsewhere, FAILED_SEGMENTATION, "a sector is 0 in an eye that is not thin")
    reject(sectors.mean(axis=1) < THINNEST_MEAN_UM, *_CAUSES[_TOO_THIN])
    return {"zero_thickness": zeros > 0}


def check_gcipl(gcipl: np.ndarray, reject: Reject) -> None:
    reject(np.isnan(gcipl), MISSING_VALUE, f"{GCIPL} is empty")
    detail = f"{GCIPL} is below {THINNEST_GCIPL_UM} µm. Check the layout's `units` and `missing`"
    reject(gcipl < THINNEST_GCIPL_UM, IMPLAUSIBLE_VALUE, detail)


def check_global_mean(excess: np.ndarray, reject: Reject) -> Notes:
    """Reject sectors that average to more than the stated mean: they are misnamed. Thinner ones are still scored."""
    detail = "the sectors average to more than rnfl_g_um. Check that their columns are not swapped"
    reject(excess.min(axis=1) > MISMATCH_UM, IMPLAUSIBLE_VALUE, detail)
    return {"sectors_below_global_mean": excess.max(axis=1) < -MISMATCH_UM}


@compiled()
def _clean(profiles: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    eyes, points = profiles.shape
    verdicts, bridged, zero = np.zeros(eyes, np.int8), np.zeros(eyes, np.bool_), np.zeros(eyes, np.bool_)
    for eye in range(eyes):
        profile = profiles[eye]
        positive, too_thick, cliffs, total = _survey(profile)
        if too_thick:
            verdicts[eye] = _TOO_THICK
        elif positive < points / 2:
            missing = np.isnan(profile).sum()
            verdicts[eye] = _EMPTY if missing == points else _GAPS if missing else _MOSTLY_ZERO
        elif total < THINNEST_MEAN_UM * positive:
            verdicts[eye] = _TOO_THIN
        else:
            if positive < points:
                longest, in_all = _bridge(profile)
                bridged[eye], zero[eye] = in_all > 0, positive + in_all < points
                cliffs = _survey(profile)[2]
                if longest > LONGEST_GAP_DEG * points / 360 or in_all > ALL_GAPS_DEG * points / 360:
                    verdicts[eye] = _GAPS
                    continue
            verdicts[eye] = _CLIFF if cliffs else _SOUND
    return verdicts, bridged, zero


@compiled(fastmath={"reassoc"})
def _survey(profile: np.ndarray) -> tuple[int, int, int, float]:
    """Count a profile's odd points. Counting is vectorised where searching is not, and most profiles have none."""
    positive, too_thick, total = 0, 0, np.float32(0)
    for point in range(len(profile)):
        value = profile[point]
        positive += value > np.float32(0)
        too_thick += value > np.float32(THICKEST_UM)
        total += value if value > np.float32(0) else np.float32(0)
    cliffs = int(abs(profile[0] - profile[-1]) > CLIFF_UM)
    ahead = profile[1:]
    for point in range(len(ahead)):
        cliffs += abs(ahead[point] - profile[point]) > np.float32(CLIFF_UM)
    return positive, too_thick, cliffs, float(total)


@compiled()
def _bridge(profile: np.ndarray) -> tuple[int, int]:
    """Draw a line across each gap, and set lost tissue to 0. Returns the longest gap and their sum, in points."""
    points = len(profile)
    first = int(np.argmax(profile > 0))
    longest, in_all, before, measured = 0, 0, first, True
    for after in range(first + 1, first + points + 1):
        high = profile[after % points]
        if not high > 0:
            measured &= high >= BELOW_ZERO_UM
            continue
        low, width = profile[before % points], after - before - 1
        is_tissue = measured and max(low, high) <= TAPER_UM
        for step in range(1, width + 1):
            profile[(before + step) % points] = 0 if is_tissue else low + (high - low) * step / (width + 1)
        if not is_tissue:
            longest, in_all = max(longest, width), in_all + width
        before, measured = after, True
    return longest, in_all
