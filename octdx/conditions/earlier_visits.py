"""Gives simulated people earlier visits. A condition simulates their latest, so that none is in the future."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.schema.rows import to_frame, with_columns

YEARS = 5  # from the first visit to the latest
TRUTH = "simulated_progression"  # a column that nothing reads, to check the flags against
_PROGRESSING_CASES, _PROGRESSING_CONTROLS = 0.5, 0.01
_QUALITY_SD = 3


class Course(NamedTuple):
    """How a measurement changes, in shares of its value."""

    noise: float  # its SD between visits
    ageing: float  # a year
    disease: float  # a year, in a typical eye that progresses


class Visit(NamedTuple):
    """One visit of some people. Each array has a value for each scan."""

    scans: pa.Table  # with this visit's date, age and quality, but the latest one's measurements
    years_before: np.ndarray  # the latest visit
    pace: np.ndarray  # of ageing, against the usual
    speed: np.ndarray  # of disease, against the usual; 0 for a stable eye
    noise: np.ndarray  # the size of this scan's, against the usual


def draw_visits(latest: pa.Table, visits: int, rng: np.random.Generator) -> Iterator[Visit]:
    """Yield each visit, the earliest first, at uneven intervals."""
    size, person = len(latest), to_frame(latest, ["person_id"])["person_id"].rle_id().to_numpy()
    is_case = latest["label"].to_numpy() > 0
    is_progressing = rng.random(size) < np.where(is_case, _PROGRESSING_CASES, _PROGRESSING_CONTROLS)
    pace, speed = rng.normal(1, 0.43, size), is_progressing * rng.lognormal(0, 0.5, size)
    own_noise = rng.lognormal(0, 0.2, size)
    for left in reversed(range(visits)):
        steps = (left + rng.uniform(-0.2, 0.2, person[-1] + 1)[person]) * (left > 0)
        days = (365.25 * YEARS * steps / (visits - 1)).round().astype(np.int32)
        changed = to_frame(latest, ["exam_date", "age", "quality"]).select(
            (pl.col("exam_date").cast(pl.Int32) - days).cast(pl.Date),
            (pl.col("age") - days / 365.25).round(2),
            (pl.col("quality").cast(pl.Float64) + rng.normal(0, _QUALITY_SD, size) * (left > 0)).clip(5, 40).round(1),
            pl.Series(TRUTH, is_progressing),
        )
        scans = with_columns(latest, changed if "quality" in latest.column_names else changed.drop("quality"))
        # Student's t with 6 degrees of freedom and a variance of 1.
        yield Visit(scans, days / 365.25, pace, speed, own_noise * np.sqrt(4 / rng.chisquare(6, size)))


def with_earlier_visits(latest: pa.Table, visits: int, courses: Mapping[str, Course], seed: int) -> Iterator[pa.Table]:
    """Yield a table for each visit. Half of the noise's variance is common to a scan's measurements."""
    rng = np.random.default_rng([seed, visits, *latest["person_id"][0].as_py().encode()])
    for visit in draw_visits(latest, visits, rng):
        common, measured = rng.standard_normal(len(latest)), {}
        for name in (name for name in courses if name in latest.column_names):
            noise, ageing, disease = courses[name]
            error = noise * visit.noise * (np.sign(disease) * common + rng.standard_normal(len(latest))) / np.sqrt(2)
            change = visit.years_before * (ageing * visit.pace + disease * visit.speed)
            measured[name] = (latest[name].to_numpy() * np.exp(error - change)).round(4)
        yield with_columns(visit.scans, pl.DataFrame(measured))
