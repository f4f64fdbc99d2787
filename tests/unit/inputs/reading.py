"""Reads small inputs through the real reader, with every column that it finds."""

import io

import pandas as pd

from octdx.conditions import find_condition
from octdx.inputs.columns.header import header_scorer
from octdx.inputs.file_checks import check_files, count_rows
from octdx.inputs.formats.delimited import DelimitedParser
from octdx.inputs.formats.frame import FrameParser
from octdx.inputs.layout import Layout
from octdx.inputs.reader import Reader
from octdx.schema.scans import join_notes
from octdx.scoring.measuring import narrow_rows
from octdx.storage import Location


def reader_of(keep=(), condition="glaucoma", **keys):
    condition = find_condition(condition) if isinstance(condition, str) else condition
    return Reader(condition, Layout.of(keys), set, tuple(keep))


def read(given, parts=None, **settings):
    """One dict for each scan of CSV text, a frame or a file."""
    reader = reader_of(**settings)
    if isinstance(given, str):
        score_header = header_scorer(reader.condition.columns, reader.layout)
        return _rows(reader, DelimitedParser(io.BytesIO(given.encode()), reader.layout, score_header, blocks=parts))
    if isinstance(given, pd.DataFrame):
        return _rows(reader, FrameParser(given))
    with reader.open(Location.of(given), parts) as source:
        return _rows(reader, source, str(given))


def _rows(reader, source, file=None):
    rows = []
    for scans in reader.read(source, file):
        extra = {name: column.to_pylist() for name, column in scans.rejections.columns().items()}
        extra["notes"] = join_notes(len(scans), scans.notes.items()).to_pylist()
        if scans.series is not None:
            extra["series"] = [[None if point != point else point for point in row] for row in scans.series.tolist()]
        for at, row in enumerate(scans.table.to_pylist()):
            rows.append(row | {"source_file": None} | {name: values[at] for name, values in extra.items()})
    return sorted(rows, key=lambda row: row["source_row"])


def check(given, **settings):
    """Run the file checks on a frame or a file, and return its number of scans."""
    reader = reader_of(**settings)
    is_frame = isinstance(given, pd.DataFrame)
    batches = reader.read(FrameParser(given), None) if is_frame else reader.read_file(Location.of(given))
    return check_files(count_rows(*map(narrow_rows, batches)), reader.condition)


def pick(rows, name):
    return [row[name] for row in rows]


def frame(rows=None, **columns):
    """The given columns, with people and eyes to go with them."""
    rows = rows or len(next(iter(columns.values())))
    return pd.DataFrame({"person_id": [f"p{row}" for row in range(rows)], "eye": "OD", **columns})


def outcomes(name, cells, **layout):
    """For each cell of one column, its value or else the reason that its row is rejected."""
    return [row["reason"] or row[name] for row in read(frame(**{name: cells}), **layout)]
