"""Takes people out of a published run. It needs nothing but that run's folder: no input, model, `work/` or Dask."""

from collections.abc import Callable
from functools import partial
from operator import eq
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from octdx.conditions import find_condition
from octdx.learning.examples import person_numbers
from octdx.pipeline.job import Run, new_run_id
from octdx.pipeline.observer import Observer
from octdx.pipeline.output import CohortOutput, Manifest
from octdx.pipeline.steps.assemble import Assembled, Assembly, bucket_ranges, set_aside
from octdx.pipeline.steps.release import Origin, release
from octdx.pipeline.steps.score import bucket_of
from octdx.pipeline.summary import RunSummary
from octdx.pipeline.withdrawn_list import NEAR_MISS, REASON, Withdrawn
from octdx.pipeline.workers import Workers
from octdx.schema.stratifiers import Deciles
from octdx.schema.tables import REJECTS, SCAN_COUNTS, STRATA, UNGRADED
from octdx.scoring.analysis import Analysis
from octdx.scoring.deciding import Decided
from octdx.scoring.referrals import still_ungraded
from octdx.storage import Location

ONLY_WITHDRAWN = "This run only takes withdrawn people out of the run before it. No input was read."


class Scans(NamedTuple):
    used: int = 0
    rejected: int = 0


def count_withdrawn(output: CohortOutput, manifest: Manifest, withdrawn: Withdrawn) -> Scans:
    """The scans in a run that name someone on the list."""
    if not withdrawn or manifest.get("digests", {}).get("withdrawn") == withdrawn.digest():
        return Scans()
    counts = _scan_counts(output, manifest)
    used = _read(counts or output.run_table(manifest["run_id"], manifest["condition"]), withdrawn.among, ["person_id"])
    if counts and len(used):
        used = _read(counts, withdrawn.among)
    rejected = _read(output.run_table(manifest["run_id"], REJECTS.name), withdrawn.among, ["person_id"])
    return Scans(_scans_behind(used), len(rejected))


def warn_of_near_misses(output: CohortOutput, listed: str | None) -> list[str]:
    """In the current run, for when no input is read."""
    if not (current := output.current()) or not (withdrawn := Withdrawn.read_for_run(listed, current)):
        return []
    tables = (output.run_table(current["run_id"], name) for name in (current["condition"], REJECTS.name))
    return [NEAR_MISS] if any(len(_read(table, withdrawn.near, ["person_id"])) for table in tables) else []


def take_out_withdrawn(output: CohortOutput, listed: str, observer: Observer) -> RunSummary | None:
    """Commits a run without them, if the current one holds any."""
    summary = None
    while base := output.current():
        withdrawn = Withdrawn.read_for_run(listed, base)
        if not sum(leaving := count_withdrawn(output, base, withdrawn)):
            break
        condition, keep = find_condition(base["condition"]), tuple(base["keep"])
        run = Run(new_run_id(), output, condition, base["model_id"], keep, _analysis(output, base), withdrawn)
        facts = {"rows_read": base["rows_read"], "pieces_scored": 0, "pieces_reused": 0} | withdrawn.facts(base)
        facts["matched"] = {name: count - leaving.used for name, count in base.get("matched", {}).items()}
        origin = Origin(facts, base.get("pieces", []), may_replace=partial(eq, base["run_id"]))
        with run.using_scratch():
            restore = partial(_restore, base=base)
            parts = observer.step(
                "withdraw", partial(Workers().map, restore, run, bucket_ranges(base["rows_read"]), observer)
            )
            assembly = Assembly(parts, base.get("rows_withdrawn", 0) + sum(leaving))
            summary = release(run, assembly, origin, Workers(), observer).warned(ONLY_WITHDRAWN)
    return summary


def _analysis(output: CohortOutput, manifest: Manifest) -> Analysis:
    if "analysis" in manifest:
        return Analysis.from_json(manifest["analysis"])
    return Analysis(output.run_table(manifest["run_id"], STRATA.name).read_table()["stratifier"].unique().to_pylist())


def _restore(run: Run, buckets: range, base: Manifest) -> Assembled:
    """One partition as it was assembled, less the withdrawn. Nobody's results depend on anyone else's scans."""

    def stays(people: pa.ChunkedArray) -> np.ndarray:
        return np.isin(bucket_of(people.combine_chunks()), buckets) & ~run.withdrawn.among(people).to_numpy()

    table = partial(run.output.run_table, base["run_id"])
    results = _read(table(base["condition"]), stays)
    columns = {
        field.name: results[field.name] if field.name in results.column_names else pa.nulls(len(results), field.type)
        for field in run.condition.results_table(run.keep).fields  # which a later octdx may have added to
    }
    for each in run.condition.stratifiers:
        if isinstance(each, Deciles):
            columns.pop(each.name, None)
    columns["new_person"] = pa.array(np.diff(person_numbers(results), prepend=-1) != 0)
    columns["simulated"] = pa.repeat(base["simulated"], len(results))
    if counts := _scan_counts(run.output, base):
        behind = _read(counts, stays)
        columns |= {name: behind[name] for name in ("n_scans", "eye")}
    results = pa.table({"eye": pa.nulls(len(results), pa.string())} | columns)
    rejects = _read(table(REJECTS.name), stays).filter(pc.field("reason") != REASON)
    if table(UNGRADED).name in base.get("sizes", ()):
        ungraded = _read(table(UNGRADED), stays)
    else:  # an early run, which kept nothing of a rejected scan but its person and eye
        traits = results.select(["exam_date", "age_band", *run.condition.traits, *run.keep]).schema
        known = {name: rejects[name] for name in ("person_id", "eye", "reason", "detail")}
        ungraded = still_ungraded(
            pa.table({each.name: pa.nulls(len(rejects), each.type) for each in traits} | known), results
        )
    return set_aside(run, buckets, Decided(results, rejects, _scans_behind(results), ungraded))


def _scan_counts(output: CohortOutput, manifest: Manifest) -> Location | None:
    file = output.run_table(manifest["run_id"], SCAN_COUNTS.name)
    return file if file.name in manifest.get("sizes", ()) else None


def _scans_behind(results: pa.Table) -> int:
    return (pc.sum(results["n_scans"]).as_py() or 0) if "n_scans" in results.column_names else len(results)


def _read(file: Location, wanted: Callable[[pa.ChunkedArray], object], columns: list[str] | None = None) -> pa.Table:
    """The rows of the wanted people. A partition's lie together, so most row groups are passed over."""
    with file.open(read_ahead=False) as stream:
        parquet = pq.ParquetFile(stream, pre_buffer=True)
        found = [parquet.schema_arrow.empty_table().select(columns or parquet.schema_arrow.names)]
        for group in range(parquet.num_row_groups):
            if (mask := np.asarray(wanted(parquet.read_row_group(group, ["person_id"])["person_id"]))).any():
                found.append(parquet.read_row_group(group, columns).filter(mask))
    return pa.concat_tables(found)
