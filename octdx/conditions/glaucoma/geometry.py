"""The forms in which devices export the circle. Angles: 0° temporal, 90° superior, 180° nasal, 270° inferior."""

from collections.abc import Mapping
from dataclasses import dataclass

import numba
import numpy as np

Arc = tuple[int, int]  # degrees, from the first up to but without the second

PROFILE_POINTS = 768
PROFILE_COLUMNS = tuple(f"rnfl_{point:03d}" for point in range(PROFILE_POINTS))
SECTOR_POINTS = 144  # 2.5° apart, which puts a point on every sector's centre

WHOLE: dict[str, Arc] = {"g": (0, 360)}
QUADRANT_ARCS: dict[str, Arc] = {"t": (-45, 45), "s": (45, 135), "n": (135, 225), "i": (225, 315)}
# In a right eye, hour 9 is temporal and hour 12 superior.
CLOCK_ARCS: dict[str, Arc] = {f"clock_{(8 + step) % 12 + 1}": (30 * step - 15, 30 * step + 15) for step in range(12)}
MIRRORED_HOURS = (6 - np.arange(12)) % 12  # swaps temporal and nasal in CLOCK_ARCS' order


def sector_arcs(convention: int) -> dict[str, Arc]:
    """Two conventions share these names: the four narrow sectors are 45° or 40° wide."""
    upper, lower = 45 + convention, 315 - convention
    return {
        "t": (-45, 45),
        "ts": (45, upper),
        "ns": (upper, upper + convention),
        "n": (upper + convention, lower - convention),
        "ni": (lower - convention, lower),
        "ti": (lower, 315),
    }


def column_of(arc: str) -> str:
    return f"rnfl_{arc}_um"


@dataclass(frozen=True)
class Form:
    name: str
    columns: tuple[str, ...]
    made_from: tuple[str, ...]  # finer forms that average exactly to this one


PROFILE = Form("profile", ("rnfl_um",), ())
CLOCK_HOURS = Form("clock_hours", tuple(map(column_of, CLOCK_ARCS)), ("profile",))
SECTORS = Form("sectors", tuple(map(column_of, sector_arcs(45))), ("profile",))
QUADRANTS = Form("quadrants", tuple(map(column_of, QUADRANT_ARCS)), ("clock_hours", "profile"))
FORMS = {form.name: form for form in (PROFILE, CLOCK_HOURS, SECTORS, QUADRANTS)}  # the finest first


def forms_in(columns: frozenset[str]) -> list[Form]:
    return [form for form in FORMS.values() if columns.issuperset(form.columns)]


def source_for(form: Form, columns: frozenset[str]) -> Form | None:
    """What to read to get `form`: itself if it is there."""
    return next((FORMS[name] for name in (form.name, *form.made_from) if FORMS[name] in forms_in(columns)), None)


def arcs_of(form: Form, convention: int) -> Mapping[str, Arc]:
    """The arcs that a form measures; for a profile, those that it is summarised by."""
    return {CLOCK_HOURS: CLOCK_ARCS, QUADRANTS: QUADRANT_ARCS}.get(form) or sector_arcs(convention)


def spans_of(arcs: Mapping[str, Arc], points: int) -> np.ndarray:
    """(arcs, 2): the first point of each arc and the one after its last. The first may be negative."""
    return np.ceil(np.array(list(arcs.values())) * points / 360).astype(np.int64)


def centres_of(arcs: Mapping[str, Arc]) -> np.ndarray:
    return np.asarray(np.mean(list(arcs.values()), axis=1))


def shares_of(parts: Mapping[str, Arc], wholes: Mapping[str, Arc]) -> np.ndarray:
    """(parts, wholes): the weights that average sectors into larger ones."""
    degree = np.arange(360)[:, None]
    in_part, in_whole = (
        (degree - start) % 360 < stop - start for start, stop in (np.array(list(a.values())).T for a in (parts, wholes))
    )
    return np.asarray(in_part.T.astype(float) @ in_whole / in_whole.sum(axis=0))


def interpolate(values: np.ndarray, angles: np.ndarray, points: int) -> np.ndarray:
    """(eyes, points) float32: straight lines around the circle through values at rising `angles`."""
    position = np.interp(np.arange(points) * 360 / points, [*angles, angles[0] + 360], np.arange(len(angles) + 1))
    left = position.astype(np.int64)
    return _blend(np.ascontiguousarray(values, np.float32), left, (left + 1) % len(angles), position - left)


@numba.njit(cache=True, nogil=True)
def _blend(values: np.ndarray, left: np.ndarray, right: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    curves = np.empty((len(values), len(left)), np.float32)
    for eye in range(len(values)):
        for point in range(len(left)):
            start = values[eye, left[point]]
            curves[eye, point] = start + (values[eye, right[point]] - start) * fraction[point]
    return curves
