"""Keeps the table `attempts`, which has a row for every run, published or not. It names no person and no file."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from octdx.pipeline.outcome import Outcome
from octdx.pipeline.output import CohortOutput
from octdx.schema.tables import ATTEMPTS


def add_attempt(output: CohortOutput, outcome: Outcome, status: Mapping[str, Any]) -> None:
    """Add a run, given its row in `status`. Go round again if another is added meanwhile, so that neither is lost."""
    urgent = outcome.needing_attention
    findings = [each._asdict() | {"needs_attention": each in urgent} for each in dict.fromkeys(outcome.findings)]
    row = {
        **status,
        "error": str(outcome.error) if outcome.error else None,
        "finding_kinds": ";".join(sorted({each.kind for each in outcome.findings})) or None,
        "findings": json.dumps(findings, ensure_ascii=False),
    }
    file, added = output.table(ATTEMPTS.name), ATTEMPTS.from_records([row], cohort=output.cohort)
    while True:
        stored = file.read_if_there()
        pq.write_table(pa.concat_tables([_decode(stored), added]), both := pa.BufferOutputStream())
        if file.swap(stored, both.getvalue().to_pybytes()):
            return


def read_attempts(output: CohortOutput) -> pa.Table:
    return _decode(output.table(ATTEMPTS.name).read_if_there())


def _decode(stored: bytes | None) -> pa.Table:
    """Read the table's file. A damaged one is begun again, since it must not stop the cohort's runs."""
    try:
        return pq.ParquetFile(pa.BufferReader(stored or b""), pre_buffer=False).read(use_threads=False)
    except pa.ArrowInvalid, OSError:
        return ATTEMPTS.schema.empty_table()
