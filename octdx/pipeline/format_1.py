"""Reads the runs of output format 1 as if they were of today's. Only output.py knows of this."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from octdx.conditions import find_condition
from octdx.inputs.hashing import hash_texts
from octdx.pipeline.findings import FindingKind
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.partitions import StoredPartitions
from octdx.pipeline.pieces import select_share
from octdx.schema.columns import UNDATED_TIMES
from octdx.schema.fields import KEPT
from octdx.schema.rows import LISTED_SCAN, N_SCANS, OTHER_ID, Partition, to_frame
from octdx.schema.scans import as_array
from octdx.schema.stratifiers import Deciles
from octdx.schema.tables import REJECTS
from octdx.schema.visit_order import visit_order
from octdx.scoring.deciding import describe_results, traits_of
from octdx.scoring.following import refer_progressing
from octdx.scoring.referrals import refer, with_labels
from octdx.storage import Location

_BUCKETS, _PARTITION_ROWS = 32, 250_000  # its tables hold people in the order of their buckets
_UNDATED = -(2**30)  # its day for a scan without a date


def migrate(stored: dict[str, Any]) -> dict[str, Any]:
    """Convert a manifest. Its pieces are of another format, so the next run scores the input again."""
    summary = stored["summary"]
    unchanged = ("format_version", "octdx_version", "cohort", "run_id", "finished_at", "condition", "model_id", "keep")
    return {name: stored[name] for name in (*unchanged, "tables", "sizes")} | {
        "analysis": stored["analysis"] | {"references": {stored["cohort"]: stored["analysis"]["reference"]}},
        "partitions": min(math.ceil(stored["rows_read"] / _PARTITION_ROWS), _BUCKETS),
        "totals": {
            "rows_used": stored["rows_used"],
            "rejections": {reason: {detail: rows} for reason, detail, rows in summary["rejects"]},
            "notes": summary["notes"],
            "simulated": stored["simulated"],
            "latest_exam_date": stored["latest_exam_date"],
        },
        "side_tables": list(stored["matched"]),
        "findings": [(FindingKind.RESULTS, warning) for warning in summary["warnings"]],
        "withdrawn": {
            "id_layout": stored["id_layout"],
            "digest": stored["digests"]["withdrawn"],
            "length": stored["withdrawn_length"],
            "members_digest": stored["withdrawn_members"],
        },
        "input": {name: stored[name] for name in ("rows_read", "pieces_scored", "pieces_reused")},
    }


class RebuiltPartitions(StoredPartitions):
    """The partitions of a run that kept only its tables. They lack the columns that were never published."""

    def __init__(self, run_folder: Location, manifest: Manifest) -> None:
        super().__init__(run_folder, manifest.partitions)
        self._manifest, self._condition = manifest, find_condition(manifest.condition)

    def load(self, number: int) -> Partition:
        results = self._results(number)
        traits = traits_of(self._condition, results.column_names)
        ungraded = self._with_prefixes(self._read("_ungraded", number))
        ungraded = to_frame(ungraded, ungraded.column_names).rename({"referral:reason": "reason"})
        ungraded = ungraded.with_columns(pl.lit(None, pl.Float64).alias(name) for name in UNDATED_TIMES)
        day = pl.col("referral:day")
        scan_order = ungraded.with_columns(exam_date=pl.when(day > _UNDATED).then(day)).select(visit_order())
        origin = {"model_id": pl.lit(self._manifest.model_id), "source": pl.lit(self._manifest.cohort)}
        referrals = refer(
            results,
            ungraded.with_columns(scan_order=scan_order.to_series(), is_misdated=False, **origin),
            traits,
            self._condition.per_eye,
        )
        referrals = with_labels(refer_progressing(referrals, None), results)
        return Partition(results, self._rejects(number), referrals, self._scans(results, ungraded))

    def load_share(self, number: int, partitions: int, tables: Sequence[str]) -> list[pa.Table]:
        """Pass over all partitions, since these divide people in another way than today's."""
        parts = [[select_share(getattr(each, table), number, partitions) for table in tables] for each in self]
        return [pa.concat_tables(own, promote_options="permissive") for own in zip(*parts, strict=True)]

    def load_columns(self, number: int, table: str, columns: Sequence[str]) -> pa.Table:
        if table in Partition._field_defaults:
            return Partition._field_defaults[table].select(columns)
        return (self._results(number) if table == "results" else self._rejects(number)).select(columns)

    def _scans(self, results: pa.Table, ungraded: pl.DataFrame) -> pa.Table:
        """List the scans that results and recalls rest on. No other rejected scan kept its date."""
        used = to_frame(results, [*LISTED_SCAN.names, N_SCANS.name])
        pairs = used.filter(pl.col(N_SCANS.name) > 1)
        scans = [
            used.filter(pl.col(N_SCANS.name) == 1),
            *(pairs.with_columns(eye=pl.lit(eye)) for eye in ("OD", "OS")),
            ungraded.select("person_id", "eye", "exam_date", "reason", model_id=pl.lit(self._manifest.model_id)),
        ]
        return LISTED_SCAN.conform(pl.concat(scans, how="diagonal_relaxed").to_arrow())

    def _results(self, number: int) -> pa.Table:
        stored = self._read(self._condition.name, number)
        deciles = [each.name for each in self._condition.stratifiers if isinstance(each, Deciles)]
        columns = {
            name: stored[name] if name in stored.schema.names else pa.nulls(len(stored), type_)
            for name, type_, _ in self._condition.results_table(self._manifest.keep).fields
            if name not in ("cohort", "run_id", "model_id", *deciles)
        }
        columns.setdefault("eye", pa.nulls(len(stored), pa.string()))
        columns["model_id"] = pa.repeat(self._manifest.model_id, len(stored))
        if "source" not in self._manifest.keep:
            columns["source"] = pa.repeat(self._manifest.cohort, len(stored))
        columns["simulated"] = pa.repeat(self._manifest.totals.simulated, len(stored))
        if "_scan_counts.parquet" in self._manifest.sizes:  # which has the results' rows, in their order
            counts = self._read("_scan_counts", number)
            columns |= {name: counts[name] for name in (N_SCANS.name, "eye")}
        results = self._with_prefixes(pa.table(columns)).sort_by("person_id")
        for name in (name for name in UNDATED_TIMES if name not in results.column_names):  # as when it is kept
            results = results.append_column(name, pa.nulls(len(results), pa.float64()))
        return describe_results(results.append_column(OTHER_ID, pa.nulls(len(results), pa.string())))

    def _rejects(self, number: int) -> pa.Table:
        rejects = self._read("rejects", number).drop_columns(["cohort", "run_id"])
        rejects = rejects.filter(np.asarray(rejects["reason"]) != "withdrawn")  # the manifest counts those
        rejects = rejects.append_column(OTHER_ID, pa.nulls(len(rejects), pa.string()))
        for name, type_, _ in REJECTS.without_run().fields:
            if name not in rejects.column_names:
                rejects = rejects.append_column(name, pa.nulls(len(rejects), type_))
        return rejects.append_column("source", pa.repeat(self._manifest.cohort, len(rejects)))

    def _with_prefixes(self, rows: pa.Table) -> pa.Table:
        names = (KEPT + name if name in self._manifest.keep else name for name in rows.column_names)
        return rows.rename_columns([name.removeprefix("measured:") for name in names])

    def _read(self, table: str, number: int) -> pa.Table:
        """Read one partition's rows. They lie together, so most row groups are passed over."""
        buckets = range(_BUCKETS * number // len(self), _BUCKETS * (number + 1) // len(self))
        with (self.run_folder / f"{table}.parquet").open(read_ahead=False) as stream:
            parquet = pq.ParquetFile(stream, pre_buffer=True)
            found = [parquet.schema_arrow.empty_table()]
            for group in range(parquet.num_row_groups):
                people = as_array(parquet.read_row_group(group, ["person_id"])["person_id"])
                if len(people) and (is_own := np.isin(hash_texts(people) % _BUCKETS, buckets)).any():
                    found.append(parquet.read_row_group(group).filter(is_own))
        return pa.concat_tables(found)
