"""Takes age and biometry out of each scan's thickness with a saved model, and keeps its ids beside it."""

import io
from collections.abc import Iterable

import polars as pl

from octdx.errors import ConfigurationError
from octdx.inputs.file_checks import check_files, count_rows
from octdx.inputs.files import InputFiles
from octdx.inputs.layout import Layout
from octdx.models import Bundle
from octdx.operations.explain import scans_in
from octdx.report.spreadsheets import to_csv, to_workbook
from octdx.schema.rows import REJECTION, to_frame
from octdx.schema.scans import Scans
from octdx.schema.visit_order import TIMES
from octdx.scoring.carrying import carry_across
from octdx.scoring.measuring import measure_scans, narrow_rows
from octdx.storage import Location, explaining_store_errors

_DESCRIBING = ("person_id", "eye", *TIMES, "source_file", "source_row", *REJECTION.names, "notes")


def compensate_scans(bundle: Bundle, batches: Iterable[Scans]) -> pl.DataFrame:
    """Give a row for each scan. One that a run would reject on its own has a `reason`, and no thickness."""
    names, counts, parts = bundle.scorer.compensated_columns(), [], []
    for scans in carry_across(batches):
        counts += count_rows(measured := measure_scans(bundle, scans))
        thickness = pl.from_numpy(bundle.scorer.compensate(scans), names, orient="row").fill_nan(None)
        parts.append(to_frame(narrow_rows(scans, notes=measured["notes"]), _DESCRIBING).hstack(thickness))
    check_files(counts, bundle.condition)
    return pl.concat(parts)


@explaining_store_errors()
def compensate_files(bundle: Bundle, inputs: InputFiles, layout: Layout, file: Location) -> pl.DataFrame:
    writers = {"parquet": _to_parquet, "csv": to_csv, "xlsx": lambda rows: to_workbook({"compensated": rows})}
    if not (write := writers.get(file.name.rpartition(".")[2].lower())) or file.exists():
        raise ConfigurationError(
            f"{file} exists, or does not end in .parquet, .csv or .xlsx. Name a new file with --to."
        )
    rows = compensate_scans(bundle, scans_in(bundle, inputs, layout))
    file.write(write(rows))
    return rows


def _to_parquet(rows: pl.DataFrame) -> bytes:
    rows.write_parquet(file := io.BytesIO())
    return file.getvalue()
