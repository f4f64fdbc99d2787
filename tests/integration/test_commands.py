"""The `octdx` command, as a process."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pandas as pd
import pytest

import octdx
from tests.running import OCTDX, assert_same_rows, command, published, succeed, write
from tests.servers import HOST, free_port

pytestmark = pytest.mark.slow


def assert_fails(done, status, message):
    assert done.returncode == status, done.stderr
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_help_loads_no_numerical_library():
    done = succeed("--help", PYTHONPROFILEIMPORTTIME="1")
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "numba", "sklearn", "scipy", "dask", "prefect"}
    assert all(name in done.stdout for name in ("simulate", "fit", "score", "run"))


@pytest.mark.filterwarnings("ignore:Some rows were not used")
def test_the_commands_give_the_numbers_of_the_python_interface(tmp_path, monkeypatch):
    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS")  # so that the command works on its own threads
    succeed("simulate", "glaucoma", "in", "--people", 150, "--shape", "sectors", "--format", "csv", cwd=tmp_path)
    fitted = succeed("fit", "glaucoma", "in", "--model", "model", cwd=tmp_path)
    scored = succeed("score", "in/*.csv", "--model", "model", "--output", "out", cwd=tmp_path)
    assert fitted.stderr == scored.stderr == ""
    assert "300 read" in scored.stdout and "simulated" in scored.stdout

    frame = pd.read_csv(tmp_path / "in/part-0000.csv")
    model = octdx.fit("glaucoma", frame)
    assert model.model_id in fitted.stdout
    in_memory = model.score(frame)
    for table, rows in (("glaucoma", in_memory.results), ("strata", in_memory.strata)):
        expected = published(tmp_path / "out", table, "glaucoma")[rows.columns]
        assert_same_rows(rows, expected.astype(rows.dtypes))


def test_a_terminal_shows_a_bar_for_each_step(scans, model, tmp_path, output):
    terminal, its_end = pty.openpty()
    arguments = [OCTDX, "score", write(scans, tmp_path / "scans.csv"), "--model", model, "--output", output]
    with subprocess.Popen(arguments, stdout=its_end, stderr=its_end, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(its_end)
        shown = b""
        with os.fdopen(terminal, "rb", buffering=0) as screen, suppress(OSError):  # Linux's way to end it
            while chunk := screen.read(4096):
                shown += chunk
    assert process.returncode == 0
    for step in ("plan", "score", "assemble", "summarise", "publish"):
        assert re.search(rf"{step} [^\r\n]*100%", shown.decode())


def test_run_goes_on_after_a_failed_cohort_and_can_accept_a_loss(scans, model, tmp_path, output):
    write(scans, tmp_path / "good.csv")
    (tmp_path / "bad.parquet").write_text("not Parquet")
    cohorts = {"bad": "bad.parquet", "good": "good.csv"}
    sections = [f'[cohorts.{name}]\ninput = "{file}"\nmodel = "{model}"' for name, file in cohorts.items()]
    (programme := tmp_path / "programme.toml").write_text("\n".join(['output = "output"', *sections]))

    done = command("run", programme)
    assert_fails(done, 1, "Cohort bad failed")
    assert "bad.parquet" in done.stderr and "Scored cohort good" in done.stdout

    write(scans[:100], tmp_path / "good.csv")
    succeed("run", programme, "--cohort", "good", "--accept-loss")
    assert published(output, "runs", "good").rows_read.tolist() == [200, 100]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("score scans.csv", "--model"),
        ("fit glaucome scans.csv --model new", "Did you mean 'glaucoma'"),
        ("score scans.csv --model absent --output out", "no model at"),
        ("score coded.csv --model {model} --output out", "codes"),
        ("run misspelt.toml", "Did you mean 'output'"),
    ],
)
def test_wrong_usage_or_configuration_exits_with_2(arguments, message, scans, model, tmp_path):
    write(scans.assign(eye=[1, 2] * 100), tmp_path / "coded.csv")
    (tmp_path / "misspelt.toml").write_text('outptu = "out"\n[cohorts.a]\ninput = "a"\nmodel = "m"')
    done = command(*(word.format(model=model) for word in arguments.split()), cwd=tmp_path, NO_COLOR="1")
    assert_fails(done, 2, message)
    assert done.stdout == ""


def test_an_unreachable_store_exits_with_1(model, output):
    closed = {"AWS_ENDPOINT_URL": f"http://{HOST}:{free_port()}", "AWS_MAX_ATTEMPTS": "1"}
    done = command("score", "s3://exports/rnfl", "--model", model, "--output", output, **closed)
    assert_fails(done, 1, "the store cannot be reached")


def test_an_unreachable_scheduler_exits_with_1(scans, model, tmp_path, output):
    closed = {"DASK_SCHEDULER_ADDRESS": f"{HOST}:{free_port()}", "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.5s"}
    done = command("score", write(scans, tmp_path / "scans.csv"), "--model", model, "--output", output, **closed)
    assert_fails(done, 1, "No Dask scheduler")
    assert published(output, "status", "glaucoma").outcome.item() == "failed"
