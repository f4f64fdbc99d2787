"""What a user installs works away from the checkout."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.running import published, succeed

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The package's files as they are now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("octdx", "flows"):
        shutil.copytree(CHECKOUT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(CHECKOUT / name, folder)
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message", "Copy the package"]):
        succeed(*arguments, program="git", cwd=folder)
    return folder


@pytest.fixture(params=["wheel", "git"])
def installed(request, repository, tmp_path):
    """The programs of a new environment, which has only the dependencies that the package declares."""
    package = f"git+{repository.as_uri()}"
    if request.param == "wheel":
        succeed("build", "--python", sys.executable, "--out-dir", tmp_path / "dist", repository, program=UV)
        (package,) = (tmp_path / "dist").glob("*.whl")
    programs, pins = tmp_path / "venv/bin", CHECKOUT / "deploy/requirements.txt"
    succeed("venv", "--python", sys.executable, programs.parent, program=UV)
    succeed("pip", "install", "--python", programs / "python", "--constraint", pins, package, program=UV)
    return programs


def test_the_command_and_both_flows_run_from_another_directory(installed, tmp_path, monkeypatch):
    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS")  # the shared workers run the checkout's code
    monkeypatch.delenv("PYTHONPATH", raising=False)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(elsewhere)
    python = installed / "python"
    where = succeed("-c", "import octdx, octdx_flows; print(octdx.__file__, octdx_flows.__file__)", program=python)
    assert where.stdout.count(str(installed.parent)) == 2

    for line in (
        "simulate glaucoma in --people 200",
        "fit glaucoma in --model model",
        "score in --model model --output out",
    ):
        succeed(*line.split(), program=installed / "octdx")
    assert published("out", "runs", "glaucoma").rows_read.item() == 400

    # The demo runs both flows, on a Prefect server of its own whatever the user's settings name.
    Path(".env").write_text("PREFECT_API_URL=http://127.0.0.1:9/api")
    arguments = ["-m", "octdx_flows.demo", "demo", "--people", 2000]
    demo = succeed(*arguments, program=python, PREFECT_API_URL="http://127.0.0.1:9/api")
    assert published("demo/results", "runs", "kailuan").rows_read.item() == 4000
    for text in ("longest 10%", "longest 20%", "longest 30%", "all eyes", "The data is simulated"):
        assert text in demo.stdout
    assert all(f"for flow '{flow}'" in demo.stderr for flow in ("fit-model", "score-programme"))
    assert "ERROR" not in demo.stderr and "distributed." not in demo.stderr
