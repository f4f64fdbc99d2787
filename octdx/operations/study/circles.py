"""Gets the thickness around the circle, which is too wide for a run to keep, by reading the scans again."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from octdx.conditions.scorer import Circles
from octdx.errors import OctdxError
from octdx.operations.study.cohort import StudyCohort
from octdx.pipeline.sources import load_models, load_sources
from octdx.schema.rows import SCAN_HASH, to_frame
from octdx.storage import STORE_ERRORS, Location

MOST_EYES = 20_000  # more would not narrow a band by a line's width
_SCAN = ["source_file", "source_row", "person_id", "eye"]


def circles_of(cohort: StudyCohort, results: pl.DataFrame) -> Circles | None:
    """Give one model's results' circles. Where they cannot be read as they were, give the run's own small sample."""
    absent = pl.Series([None] * len(results))
    sample = cohort.condition.sample_circles(lambda name: results.get_column(name, default=absent).to_arrow())
    if not sample or not cohort.run.programme:
        return sample
    wanted = results.with_row_index("position").bottom_k(MOST_EYES, by=SCAN_HASH)
    with suppress(OctdxError, *STORE_ERRORS):
        found = list(_read_again(cohort, wanted))
        if sum(len(each.rows) for each in found) == len(wanted):
            rows, _, raw, compensated = map(np.concatenate, zip(*found, strict=True))
            return Circles(rows, sample.angles, raw, compensated)
    return sample


def _read_again(cohort: StudyCohort, wanted: pl.DataFrame) -> Iterator[Circles]:
    assert cohort.run.programme
    name = cohort.manifest.cohort
    settings = cohort.run.programme.cohorts[name]
    for source in load_sources(name, settings, load_models(settings), ()).values():
        own = wanted.filter(source=source.name, model_id=source.bundle.model_id)
        for (file,), results in own.group_by("source_file"):
            for scans in source.reader.read_file(Location(file)):
                paired = to_frame(scans.table, _SCAN).with_row_index("scan").join(results, _SCAN, nulls_equal=True)
                if len(paired):
                    circles = source.bundle.scorer.circles(scans, paired["scan"].to_numpy(), paired.to_arrow())
                    yield circles._replace(rows=paired["position"].to_numpy()[circles.rows])
