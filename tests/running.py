"""Runs the pipeline as its users do, and reads what it published."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pyarrow as pa

from octdx.errors import OctdxError
from octdx.pipeline.run import Options, run_programme
from octdx.programme import Programme
from octdx.storage import Location

OCTDX = Path(sys.executable).with_name("octdx")
PROVENANCE = ["cohort", "run_id", "source_file", "source_row"]


def command(*arguments, program=OCTDX, cwd=None, **variables):
    environment = os.environ | variables
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, env=environment)


def succeed(*arguments, **how):
    done = command(*arguments, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def score(input, model, output, *, name="study", keep=(), options=None, **settings):
    """One cohort's summary. Its failure is raised."""
    inputs = [str(each) for each in (input if isinstance(input, list) else [input])]
    cohorts = {name: {"input": inputs, "model": str(model), **settings}}
    programme = Programme.parse({"output": str(output), "keep": keep, "cohorts": cohorts}, "the test")
    ((_, outcome),) = run_programme(programme, None, options or Options())
    if isinstance(outcome, OctdxError):
        raise outcome
    return outcome


def write(frame, where, row_group_size=None):
    """As CSV or Parquet, by the name."""
    file = Location.of(where)
    if file.name.endswith(".csv"):
        file.write(frame.to_csv(index=False).encode())
    else:
        file.write(frame.to_parquet(index=False, row_group_size=row_group_size))
    return where


def arrow_table(output, table, name="study") -> pa.Table:
    return Location.of(f"{output}/tables/{table}/{name}.parquet").read_table()


def published(output, table, name="study"):
    return arrow_table(output, table, name).to_pandas()


def assert_same_rows(actual, expected):
    """Apart from row order, provenance and rounding."""
    pd.testing.assert_frame_equal(_comparable(actual), _comparable(expected), rtol=1e-6, atol=1e-6)


def _comparable(frame):
    frame = frame.drop(columns=PROVENANCE, errors="ignore")
    return frame.sort_values(list(frame.select_dtypes(exclude="float").columns), ignore_index=True)
