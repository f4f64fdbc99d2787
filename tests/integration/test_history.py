"""What outlives a run: `attempts`, `runs` and `strata_history`, and `octdx status`, which reads them."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from octdx.cli.commands import app
from octdx.errors import OctdxError
from octdx.pipeline.file_names import are_named_after
from octdx.pipeline.outcome import Outcome
from octdx.pipeline.output import CohortOutput
from octdx.pipeline.tables import write_status
from octdx.pipeline.withdrawn_list import WithdrawnList
from octdx.storage import Location
from tests.running import files_holding, published, write

PROGRAMME = """
output = "output"
withdrawn = "withdrawn.csv"
keep = ["nickname"]
cohorts.study = {{ input = "exports", model = "{model}", strata = ["site", "nickname"] }}
"""
LEAVER = "leaver-77"


@pytest.fixture
def octdx(tmp_path, model):
    """Run a command on a programme."""
    (tmp_path / "programme.toml").write_text(PROGRAMME.format(model=model))
    withdraw(tmp_path)

    def invoke(name, *options):
        return CliRunner().invoke(app, [name, str(tmp_path / "programme.toml"), *options], catch_exceptions=False)

    return invoke


@pytest.fixture
def scans(scans):
    return scans.assign(nickname="none", site=["north"] * 120 + ["south"] * 80)


def withdraw(folder, *people):
    (folder / "withdrawn.csv").write_text("".join(f"{line}\n" for line in ("person_id", *people)))


def status_of(octdx):
    shown = octdx("status", "--json")
    (status,) = json.loads(shown.stdout)["cohorts"]
    return shown.exit_code, status


def test_status_follows_the_runs_and_attempts_keeps_them_all(octdx, scans, tmp_path, output):
    code, status = status_of(octdx)
    assert (code, status["outcome"]) == (3, "never_run")
    write(scans, tmp_path / "exports/sound.csv")
    (broken := tmp_path / "exports/Ada Lovelace.parquet").write_bytes(b"no table")
    octdx("run")
    code, status = status_of(octdx)
    assert (code, status["outcome"], status["failed_file"], status["run_id"]) == (1, "failed", str(broken), None)
    assert status["error"] in octdx("status").stdout

    broken.rename(aside := tmp_path / "aside")
    octdx("run"), octdx("run")
    code, status = status_of(octdx)
    assert (code, status["outcome"], status["error"], status["held_files"]) == (0, "unchanged", None, [])
    latest = scans.groupby("site").exam_date.max().astype(str).to_dict()
    assert {each["site"]: each["latest_exam_date"] for each in status["sites"]} == latest

    aside.rename(broken)
    octdx("run")
    code, status = status_of(octdx)
    assert (code, [each["source_file"] for each in status["held_files"]]) == (3, [str(broken)])
    assert [each["kind"] for each in status["findings"] if each["needs_attention"]] == ["held_files"]
    assert all(text in octdx("status").stdout for text in ("study: attention", str(broken), latest["south"]))

    octdx("prune", "--yes")
    attempts = published(output, "attempts")
    assert attempts.outcome.tolist() == ["failed", "published", "unchanged", "attention"]
    assert attempts.run_id.iloc[-1] == status["run_id"] and "Lovelace" not in attempts.to_csv()
    assert len(published(output, "status")) == 1


def test_status_reads_an_output_of_format_1(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/output", tmp_path / "output")
    shown = CliRunner().invoke(app, ["status", str(tmp_path / "output"), "--json"], catch_exceptions=False)
    cohorts = json.loads(shown.stdout)["cohorts"]
    assert len(cohorts) == 4 and all(each["run_id"] and each["sites"] and not each["error"] for each in cohorts)


def test_attempts_that_end_together_are_all_kept(tmp_path):
    output = CohortOutput(Location.of(tmp_path), "study")
    output.table("attempts").write(b"damaged")
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda each: write_status(output, Outcome.failure("study", OctdxError(each))), "abcdef"))
    assert sorted(published(tmp_path, "attempts").error) == list("abcdef")


def test_trends_outlive_a_withdrawal_and_pruning_without_giving_the_person_away(octdx, scans, tmp_path, output):
    write(scans[2:152], tmp_path / "exports/first.csv")
    octdx("run")
    first = published(output, "strata")
    write(scans[:2].assign(person_id=LEAVER, nickname="Countess"), tmp_path / f"exports/{LEAVER}.csv")
    write(scans[152:], tmp_path / "exports/second.csv")
    octdx("run")
    second, runs, history = (published(output, name) for name in ("strata", "runs", "strata_history"))
    columns = ["run_id", "stratifier", "stratum", "n", "n_people", "n_flagged", "flagged_rate"]
    pd.testing.assert_frame_equal(history[columns], pd.concat([first, second], ignore_index=True)[columns])
    assert runs.n_flagged.tolist() == [first.n_flagged[0], second.n_flagged[0]]
    assert runs.n_referred[1] == len(published(output, "referrals")) > 0

    withdraw(tmp_path, LEAVER)
    assert octdx("prune", "--yes", "--keep-runs", "5").exit_code == 0
    assert files_holding(LEAVER, output) == files_holding("Countess", output) == []
    runs, history = published(output, "runs"), published(output, "strata_history")
    assert runs.is_rounded.tolist() == [True, True, False] and not (runs.n_flagged[:2] % 5).any()
    earlier = history[history.is_rounded]
    assert not (earlier.filter(regex="^n(_|$)") % 5).any(axis=None)
    assert earlier.flagged_rate.tolist() == (earlier.n_flagged / earlier.n).tolist()
    assert history.query("stratifier == 'all'").n.tolist() == [150, 200, 198]


@pytest.mark.parametrize("commands", [["prune"], ["run", "prune"]])
@pytest.mark.parametrize("is_first_run", [False, True])
def test_an_unreadable_file_loses_the_name_of_someone_who_withdrew(
    commands, is_first_run, octdx, scans, tmp_path, output
):
    write(scans, tmp_path / "exports/sound.csv")
    if not is_first_run:
        octdx("run")
    (tmp_path / f"exports/scan_{LEAVER}_OD.parquet").write_bytes(b"no table")
    octdx("run")
    assert "tables/status/study.parquet" in files_holding(LEAVER, output)
    withdraw(tmp_path, LEAVER)
    for name in commands:
        octdx(name, *["--yes", "--keep-runs", "5"] * (name == "prune"))
    assert files_holding(LEAVER, output) == []


def test_which_names_are_a_persons():
    withdrawn = WithdrawnList(pa.array(["AB-12", "7"]))
    theirs = ["x/AB-12.csv", "x/ab-12 left.csv.gz", "x/AB-12/scan.csv", "x/7.csv"]
    others = ["x/AB-123.csv", "x/CAB-12.csv", "x/wave-7.csv", None]
    assert are_named_after(withdrawn, theirs + others) == [True] * 4 + [False] * 4
