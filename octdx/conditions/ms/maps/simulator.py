"""Simulates macular maps and IR-SLO images, with a focal loss in MS. docs/methods/ms-maps.md has the assumptions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.ndimage import gaussian_filter

from octdx.conditions.condition import ImageFile
from octdx.conditions.ms.simulator import AGE, WOMEN
from octdx.conditions.simulating import DAY, FIRST_EXAM_DATE, SITES, Imperfections, person_ids
from octdx.schema.columns import Picture

FIELD_MM, CELLS, SLO_PIXELS = 6, 24, 64
PEOPLE_PER_FILE = 250
VISITS = 2  # a year apart
LOSS = {"rnfl": 1.0, "gcl": 1.0, "ipl": 0.7, "inl": 0.0}  # each layer's share of the focal loss
DEPTH, DEPTH_SD, WORSE_EYE = 0.2, 0.1, 0.3  # as shares of the healthy thickness, and of the depth
NASAL_MM, PLACE_SD_MM, WIDTH_MM = 1.3, 0.4, 0.7


def _grid(cells: int) -> np.ndarray:
    """Return y and x in mm from the fovea, of a right eye: x rises towards the nose."""
    return np.asarray((np.indices((cells, cells)) + 0.5) / cells * FIELD_MM - FIELD_MM / 2)


def _spot(cells: int, y: float, x: float, width: float) -> np.ndarray:
    rows, columns = _grid(cells)
    return np.asarray(np.exp(-((rows - y) ** 2 + (columns - x) ** 2) / (2 * width**2)))


def healthy_maps() -> np.ndarray:
    """Return a healthy right eye as (layers, rows, columns) in µm."""
    y, x = _grid(CELLS)
    radius = np.hypot(y, x)
    pit, ring = 1 - 0.8 * _spot(CELLS, 0, 0, 0.4), np.exp(-(((radius - 1.2) / 0.9) ** 2))
    rnfl = 17 + 4 * np.abs(y) + 1.1 * (x + 3) ** 2 * radius / 3
    return np.asarray(pit * np.stack([rnfl, 26 + (28 + 2 * x) * ring, 25 + 17 * ring, 31 + 9 * ring]))


def _field(rng: np.random.Generator, sd: float) -> np.ndarray:
    """Draw smooth noise for each layer."""
    noise = gaussian_filter(rng.standard_normal((len(LOSS), CELLS, CELLS)), (0, 2, 2), mode="wrap")
    return np.asarray(sd * noise / noise.std())


def _fundus(rng: np.random.Generator, has_ms: bool) -> np.ndarray:
    """Draw a right eye's vessels, which tell it from any other, and the edge of its disc, which is paler in MS."""
    y, x = _grid(SLO_PIXELS)
    shade = 0.5 - 0.15 * _spot(SLO_PIXELS, 0, 0, 0.6)
    shade += rng.normal(0.2 + 0.025 * has_ms, 0.05) * _spot(SLO_PIXELS, 0, 3.2, 0.6)
    for bend in rng.uniform(0.4, 1.3, 6) * np.tile([1, -1], 3):
        course = bend * np.sqrt(3.2 - x) + 0.15 * np.sin(rng.uniform(1, 3) * x + rng.uniform(0, 7))
        shade -= 0.15 * np.exp(-(((y - course) / 0.1) ** 2))
    return np.asarray(shade)


def scans_of(rng: np.random.Generator, has_ms: bool) -> Iterator[dict[str, Any]]:
    """Draw one person's scans as a device shows them, so that the left eye is the mirror image of a right."""
    age, sex = np.clip(rng.normal(*AGE), 18, 80).round(1), "F" if rng.random() < WOMEN else "M"
    build = 1 - 0.002 * (age - AGE[0]) + rng.normal(0, 0.065) + rng.normal(0, 0.03, (len(LOSS), 1, 1))
    person = healthy_maps() * build * (1 + _field(rng, 0.05))
    depth = min(0.6, rng.gamma((DEPTH / DEPTH_SD) ** 2, DEPTH_SD**2 / DEPTH)) * has_ms
    patch = _spot(CELLS, rng.normal(0, PLACE_SD_MM), rng.normal(NASAL_MM, PLACE_SD_MM), WIDTH_MM)
    loss = depth * np.multiply.outer(list(LOSS.values()), patch)
    for eye, severity in zip(("OD", "OS"), rng.permutation([1 + WORSE_EYE, 1 - WORSE_EYE]), strict=True):
        maps, fundus = person * (1 + _field(rng, 0.03)) * (1 - severity * loss), _fundus(rng, has_ms)
        as_shown = np.s_[..., :: 1 if eye == "OD" else -1]
        for visit in range(VISITS):
            measured = (maps * (1 + _field(rng, 0.01)) + rng.normal(0, 1.5, maps.shape)).clip(0.5)
            slo = fundus * rng.normal(1, 0.1) + rng.normal(0, 0.03, fundus.shape)
            yield {
                "eye": eye,
                "visit": visit,
                "age": age + visit,
                "sex": sex,
                "maps": dict(zip(LOSS, measured[as_shown].astype(np.float32), strict=True)),
                "slo": (255 * slo[as_shown].clip(0, 1)).astype(np.uint8),
            }


def simulate_maps(people: int, seed: int, imperfections: Imperfections) -> Iterator[pa.Table | ImageFile]:
    for first in range(0, people, PEOPLE_PER_FILE):
        rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(first,)))
        ids = person_ids(seed, first, min(PEOPLE_PER_FILE, people - first))
        rows: list[dict[str, Any]] = []
        has_ms = rng.permutation(np.arange(len(ids)) % 2)
        labels, gains = imperfections.draw(np.repeat(ids, 2 * VISITS), has_ms.repeat(2 * VISITS), seed + first)
        for person, is_ill in zip(ids, has_ms, strict=True):
            day, site = FIRST_EXAM_DATE + DAY * rng.integers(365), str(rng.choice(SITES))
            for scan in scans_of(rng, bool(is_ill)):
                label, gain = int(labels[len(rows)]), np.float32(gains[len(rows)])
                visit = scan.pop("visit")
                name = f"images/{person}-{scan['eye']}-{visit + 1}"
                layers = {layer: gain * values for layer, values in scan["maps"].items()}
                yield (maps := ImageFile(f"{name}.npz", Picture(layers)))
                yield (slo := ImageFile(f"{name}-slo.npy", Picture({"": scan["slo"]})))
                own = {"person_id": person, "exam_date": (day + DAY * 365 * visit).item(), "site": site, "label": label}
                rows.append(own | scan | {"maps": maps.path, "slo": slo.path})
        yield pa.Table.from_pylist(rows)
