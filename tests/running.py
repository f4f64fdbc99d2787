"""Runs the pipeline as its users do, and reads what it published."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from octdx.pipeline.observer import Observer
from octdx.pipeline.run import Options, run_programme
from octdx.programme import Programme
from octdx.storage import Location
from octdx.storage.listing import list_all

OCTDX = Path(sys.executable).with_name("octdx")
PROVENANCE = ["cohort", "run_id", "source_file", "source_row", "referral_id", "first_listed_at"]


def command(*arguments, program=OCTDX, cwd=None, **variables):
    environment = os.environ | variables
    return subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, cwd=cwd, env=environment)


def succeed(*arguments, **how):
    done = command(*arguments, **how)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def score(input, model, output, *, name="study", keep=(), withdrawn=None, options=None, **settings):
    """One cohort's summary. Its failure is raised."""
    inputs = [str(each) for each in (input if isinstance(input, list) else [input])]
    cohorts = {name: {"input": inputs, "model": str(model), **settings}}
    shared = {"output": str(output), "keep": keep, **({"withdrawn": str(withdrawn)} if withdrawn else {})}
    programme = Programme.parse({**shared, "cohorts": cohorts}, "the test")
    ((_, outcome),) = run_all(programme, None, options or Options())
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def run_all(programme, only, options):
    """Each cohort's name, with its error or its summary."""
    return ((outcome.cohort, error_or_summary(outcome)) for outcome in run_programme(programme, only, options))


def error_or_summary(outcome):
    """Either has the outcome's findings too."""
    if outcome.error:
        return type(outcome.error)(outcome.detail, outcome.error.file)
    how = {"state": outcome.state, "unchanged": not outcome.is_new_run}
    return SimpleNamespace(**vars(outcome.summary), warnings=outcome.warnings, **how)


class Before(Observer):
    """Does something just before one step, the first `times` that it comes."""

    def __init__(self, name, act, times=1):
        self.name, self.act, self.times = name, act, times

    def step(self, name, work):
        if name == self.name and self.times:
            self.times -= 1
            self.act()
        return work()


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


def last_removals(output, name="study"):
    """The rows of `referral_changes` in which the current run has removed someone."""
    changes, run_id = published(output, "referral_changes", name), published(output, "runs", name).run_id.iloc[-1]
    return changes[(changes.run_id == run_id) & (changes.change == "removed")]


def files_in(folder):
    """Each file's path below the folder, with its version."""
    return {file.location.url.removeprefix(f"{folder}/"): file.version for file in list_all(Location.of(folder))}


def files_holding(text, folder):
    def content(file):
        data = Location.of(f"{folder}/{file}").read()
        return str(pq.read_table(pa.BufferReader(data)).to_pydict()).encode() if data.startswith(b"PAR1") else data

    return [file for file in files_in(folder) if text.encode() in content(file)]


def assert_same_results(output, expected, tables=("glaucoma", "rejects", "strata", "performance")):
    for table in tables:
        assert_same_rows(published(output, table), published(expected, table))


def assert_same_rows(actual, expected, atol=1e-6):
    """Apart from row order, provenance and rounding."""
    pd.testing.assert_frame_equal(_comparable(actual), _comparable(expected), rtol=1e-6, atol=atol)


def _comparable(frame):
    frame = frame.drop(columns=PROVENANCE, errors="ignore")
    floats = list(frame.select_dtypes("float").columns)  # last, so that rounding changes the order of no others
    return frame.sort_values([*frame.columns.drop(floats), *floats], ignore_index=True)
