"""What a user installs works away from the checkout."""

from pathlib import Path

import pytest

from tests.programs import copy_package, install, program
from tests.running import published, succeed
from tests.sockets import TRACING, read_contacts

pytestmark = pytest.mark.slow


@pytest.fixture
def from_git(tmp_path):
    repository = copy_package(tmp_path / "repository")
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*author, "commit", "--message", "Copy the package"]):
        succeed(*arguments, program="git", cwd=repository)
    return install(f"git+{repository.as_uri()}", tmp_path)


@pytest.fixture
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.delenv("DASK_SCHEDULER_ADDRESS")  # the shared workers run the checkout's code
    monkeypatch.delenv("PYTHONPATH", raising=False)
    (folder := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(folder)


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_the_command_runs_from_another_directory(source, elsewhere, request):
    installed = request.getfixturevalue(source)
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


def test_the_demo_runs_both_flows_and_opens_only_loopback_sockets(from_wheel, elsewhere):
    # The demo has a Prefect server of its own, whatever the user's settings name.
    Path(".env").write_text("PREFECT_API_URL=http://127.0.0.1:9/api")
    arguments = [*TRACING, "trace", from_wheel / "python", "-m", "octdx_flows.demo", "demo", "--people", 13_000]
    demo = succeed(*arguments, program=program("strace"), PREFECT_API_URL="http://127.0.0.1:9/api")
    assert published("demo/results", "runs", "kailuan").rows_read.item() == 26_000
    for text in ("longest 10%", "longest 20%", "longest 30%", "all eyes", "The data is simulated"):
        assert text in demo.stdout
    assert all(f"for flow '{flow}'" in demo.stderr for flow in ("fit-model", "score-programme"))
    assert "ERROR" not in demo.stderr and "distributed." not in demo.stderr

    contacts = read_contacts(Path("trace").read_text())
    assert [each for each in contacts if not each.is_local] == []
    # The trace does follow children: the demo and the Prefect server each listen.
    assert len({each.process for each in contacts if each.call == "bind"}) >= 2
    assert any(each.call == "connect" and each.address == "127.0.0.1" for each in contacts)


LONG_WORK = """
import operator, time
from octdx.pipeline.observer import Observer
from octdx.pipeline.workers import cluster

cluster.THREAD_SECONDS = 0
with cluster.Cluster() as workers:
    workers.map(operator.call, time.sleep, [0.2] * 10, Observer())
"""


def test_the_processes_that_long_work_starts_open_only_loopback_sockets(from_wheel, elsewhere):
    arguments = [*TRACING, "trace", from_wheel / "python", "-c", LONG_WORK]
    assert succeed(*arguments, program=program("strace"), POLARS_MAX_THREADS="2").stderr == ""
    contacts = read_contacts(Path("trace").read_text())
    assert [each for each in contacts if not each.is_local] == []
    assert len({each.process for each in contacts if each.call == "bind"}) >= 3  # the scheduler and two workers


def test_the_command_runs_where_numba_can_cache_nothing(elsewhere):
    # Permissions would not stop root, so Numba's only folder is one that cannot be made.
    Path("file").touch()
    read_only = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": "file/cache"}
    succeed("simulate", "keratoconus", "in", "--people", 300, "--format", "csv")
    succeed("fit", "keratoconus", "in", "--model", "model")
    succeed("score", "in", "--model", "model", "--output", "out", **read_only)
    assert published("out", "runs", "keratoconus").rows_used.item() >= 300
