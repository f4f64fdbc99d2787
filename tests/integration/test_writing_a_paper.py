"""Follows docs/how-to/write-a-paper.md as a reader would."""

import os
import shlex
import shutil
from contextlib import chdir
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from octdx.cli.commands import app
from tests.pages import code_blocks
from tests.running import succeed

pytestmark = pytest.mark.slow

FILES = {"toml": "programme.toml", "csv": "standard.csv"}
TABLES = ["participants", "characteristics", "prevalence", "associations", "accuracy", "comparisons", "thresholds"]
FIGURES = ["participants", "prevalence", "associations", "associations_circle", "accuracy", "thresholds"]


def run(arguments, folder):
    """Only `study` gets a process of its own, which shows that it imports all it needs. Each start takes seconds."""
    if arguments[0] == "study":
        succeed(*arguments, cwd=folder)
    else:
        with chdir(folder):
            done = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert done.exit_code == 0, done.output


def follow(heading, folder):
    for language, text in code_blocks("write-a-paper", heading):
        if language in FILES:
            (folder / FILES[language]).write_text(text)
        else:
            for line in text.splitlines():
                run(shlex.split(line)[1:], folder)
    expected = {"study.html", "study.xlsx", *(f"{each}.csv" for each in TABLES), *(f"{each}.svg" for each in FIGURES)}
    assert {file.name for file in (folder / "paper").iterdir()} == expected
    tables = {name: pd.read_csv(folder / "paper" / f"{name}.csv") for name in TABLES}
    assert all(len(table) for table in tables.values())
    assert tables["accuracy"].filter(regex="_(low|high)$").notna().all(axis=None)
    return tables


@pytest.mark.skipif("OCTDX_PUBLIC_DATA" not in os.environ, reason="needs the public data")
def test_one_file_of_real_eyes(tmp_path):
    shutil.copyfile(Path(os.environ["OCTDX_PUBLIC_DATA"], "spectralis_sectors", "eyes.csv"), tmp_path / "eyes.csv")
    accuracy = follow("One file", tmp_path)["accuracy"].set_index("variant")
    assert accuracy.index.tolist() == ["raw", "compensated", "model", "compared"]
    assert (accuracy.n_cases + accuracy.n_controls > 1050).all() and accuracy.auroc.between(0.75, 0.92).all()


def test_three_waves_on_two_devices(tmp_path):
    tables = follow("Three waves on two devices", tmp_path)
    waves = tables["prevalence"].query("stratifier == 'wave'")
    assert waves.stratum.tolist() == ["wave-1", "wave-2", "wave-3"] and waves.standardised_prevalence.notna().all()
    assert "source" not in tables["prevalence"].stratifier.tolist()  # which would repeat the waves
    assert len(tables["accuracy"]) == 2 * 4 * 3 and tables["thresholds"].query("places == 300").model_id.nunique() == 2
    assert "in_training" not in tables["participants"].reason.tolist()
