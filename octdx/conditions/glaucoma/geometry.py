"""The arcs of the scan circle. Angles: 0° temporal, 90° superior, 180° nasal, 270° inferior."""

from collections.abc import Mapping

import numpy as np

from octdx.compiling import compiled

Arc = tuple[int, int]  # degrees, from the first up to but without the second

PROFILE_POINTS = 768
PROFILE_COLUMNS = tuple(f"rnfl_{point:03d}" for point in range(PROFILE_POINTS))
SECTOR_POINTS = 144  # 2.5° apart, which puts a point on every sector's centre

WHOLE: dict[str, Arc] = {"g": (0, 360)}
MACULA: dict[str, Arc] = {"gcipl": (0, 360)}  # not on the circle, but one mean like the whole
QUADRANT_ARCS: dict[str, Arc] = {"t": (-45, 45), "s": (45, 135), "n": (135, 225), "i": (225, 315)}
# In a right eye, hour 9 is temporal and hour 12 superior.
CLOCK_ARCS: dict[str, Arc] = {f"clock_{(8 + step) % 12 + 1}": (30 * step - 15, 30 * step + 15) for step in range(12)}
MIRRORED_HOURS = (6 - np.arange(12)) % 12  # swaps temporal and nasal in CLOCK_ARCS' order


def sector_arcs(convention: int) -> dict[str, Arc]:
    """Return the six sectors. Two conventions share their names: the four narrow ones are 45° or 40° wide."""
    upper, lower = 45 + convention, 315 - convention
    return {
        "t": (-45, 45),
        "ts": (45, upper),
        "ns": (upper, upper + convention),
        "n": (upper + convention, lower - convention),
        "ni": (lower - convention, lower),
        "ti": (lower, 315),
    }


def column_of(arc: str, unit: str = "um") -> str:
    return f"{arc}_{unit}" if arc in MACULA else f"rnfl_{arc}_{unit}"


def spans_of(arcs: Mapping[str, Arc], points: int) -> np.ndarray:
    """Return each arc's first point, which may be negative, and the point after its last: (arcs, 2)."""
    return np.ceil(np.array(list(arcs.values())) * points / 360).astype(np.int64)


def centres_of(arcs: Mapping[str, Arc]) -> np.ndarray:
    return np.asarray(np.mean(list(arcs.values()), axis=1))


def shares_of(parts: Mapping[str, Arc], wholes: Mapping[str, Arc]) -> np.ndarray:
    """Return the weights that average arcs into larger ones: (parts, wholes)."""
    degree = np.arange(360)[:, None]
    in_part, in_whole = (
        (degree - start) % 360 < stop - start for start, stop in (np.array(list(a.values())).T for a in (parts, wholes))
    )
    return np.asarray(in_part.T.astype(float) @ in_whole / in_whole.sum(axis=0))


def curves_through(means: np.ndarray, arcs: Mapping[str, Arc]) -> np.ndarray:
    """Draw a curve through each eye's arc means, so that one method serves profiles and sectors."""
    return interpolate(means, centres_of(arcs), SECTOR_POINTS)


def centre_points(arcs: Mapping[str, Arc]) -> np.ndarray:
    """Return the points at which such a curve has each arc's own mean."""
    return np.round(centres_of(arcs) * SECTOR_POINTS / 360).astype(np.int64)


def interpolate(values: np.ndarray, angles: np.ndarray, points: int) -> np.ndarray:
    """Draw straight lines around the circle through values at rising `angles`: (eyes, points) float32."""
    position = np.interp(np.arange(points) * 360 / points, [*angles, angles[0] + 360], np.arange(len(angles) + 1))
    left = position.astype(np.int64)
    return _blend(np.ascontiguousarray(values, np.float32), left, (left + 1) % len(angles), position - left)


@compiled()
def _blend(values: np.ndarray, left: np.ndarray, right: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    curves = np.empty((len(values), len(left)), np.float32)
    for eye in range(len(values)):
        for point in range(len(left)):
            start = values[eye, left[point]]
            curves[eye, point] = start + (values[eye, right[point]] - start) * fraction[point]
    return curves
