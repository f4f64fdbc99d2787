"""Carries `runs` and `strata_history` from run to run, so that trends outlive pruning.

An earlier run's exact counts, less those of a run without someone who withdrew, would be that person's results. So
whenever the `withdrawn` list gains an id, the earlier runs' counts of results are rounded for good.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import polars as pl
import pyarrow.parquet as pq

from octdx.pipeline.manifest import Manifest
from octdx.pipeline.output import CohortOutput
from octdx.schema.fields import Table
from octdx.schema.tables import RUNS, STRATA_HISTORY, referrals_table
from octdx.stats.disclosure import FEWEST, rounded
from octdx.stats.statistics import Row
from octdx.storage import Location, concurrently

TABLES = (STRATA_HISTORY, RUNS)
_OF_RESULTS = ("n_flagged", "n_people_flagged")  # the counts in `runs` that are rounded
_RATES = {"flagged_rate": ("n_flagged", "n"), "people_flagged_rate": ("n_people_flagged", "n_people")}


def write_history(output: CohortOutput, run: Manifest, strata: Sequence[Row], before: Manifest | None) -> None:
    """Write both tables into a run's folder: the rows of the run `before` it, and then its own."""
    reads: list[Callable[[], Any]] = [partial(_read_earlier, output, before, table) for table in TABLES]
    referrals = output.run_table(run.run_id, referrals_table().name)
    reads.append(partial(_count_rows, referrals))
    earlier_strata, earlier_runs, referred = concurrently(operator.call, reads)
    if before and not {*run.withdrawn.ids} <= {*before.withdrawn.ids}:
        earlier_strata, earlier_runs = _round_strata(earlier_strata), _round(earlier_runs, _OF_RESULTS)

    of_run = run.model_dump(include={"cohort", "run_id", "model_id", "finished_at"}) | {"is_rounded": False}
    counts = {name: strata[0].get(name) for name in _OF_RESULTS} | {"n_referred": referred}
    rows = {
        STRATA_HISTORY: (earlier_strata, [{**stratum, **of_run} for stratum in strata]),
        RUNS: (earlier_runs, [{**of_run, **run.facts, **counts}]),
    }

    def write(table: Table) -> None:
        earlier, own = rows[table]
        both = pl.concat([earlier, pl.DataFrame(table.from_records(own))], how="diagonal_relaxed")
        output.run_table(run.run_id, table.name).write_table(table.conform(both.to_arrow()))

    concurrently(write, TABLES)


def _read_earlier(output: CohortOutput, run: Manifest | None, table: Table) -> pl.DataFrame:
    """Read a run's table, with any columns that it lacks."""
    stored = [output.run_table(run.run_id, table.name).read_table()] if run and table.name in run.tables else []
    return pl.concat(map(pl.DataFrame, [table.schema.empty_table(), *stored]), how="diagonal_relaxed")


def _count_rows(file: Location) -> int:
    with file.open(read_ahead=False) as stream:
        return int(pq.read_metadata(stream).num_rows)


def _round(rows: pl.DataFrame, counts: Sequence[str]) -> pl.DataFrame:
    return rows.with_columns(*(rounded(pl.col(name)) for name in counts), is_rounded=True)


def _round_strata(strata: pl.DataFrame) -> pl.DataFrame:
    """Round the counts, and drop the smallest strata, whose very names may be about one person."""
    counts = [name for name in strata.columns if name == "n" or name.startswith("n_")]
    rates = {name: pl.col(part) / pl.col(whole) for name, (part, whole) in _RATES.items()}
    return _round(strata.filter(pl.col("n_people") >= FEWEST), counts).with_columns(**rates)
