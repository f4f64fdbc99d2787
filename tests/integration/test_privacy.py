"""Planted names, ids, birth dates and file names stay out of everything but the tables that need them."""

import sys

import pytest

from octdx.storage import Location
from tests.markers import FAILING, FILE, NEVER_LOGGED, NEVER_STORED, assert_output_is_private, contents, found, plant
from tests.prefect_api import Prefect
from tests.running import command, published, succeed

FLOWS = """
import sys
from octdx_flows.fit_model import fit_model
from octdx_flows.score_programme import score_programme

root = sys.argv[1]
fit_model("glaucoma", f"{root}/invalid", f"{root}/model", "paper", return_state=True)
fit_model("glaucoma", f"{root}/good", f"{root}/model", "paper")
score_programme(f"{root}/programme.toml")
"""


@pytest.fixture
def root(tmp_path, shared_cluster):
    plant(root := Location.of(tmp_path))
    yield root
    assert_output_is_private(root / "results")
    assert found(NEVER_LOGGED, "".join(contents(root / "model").values())) == []
    assert found(NEVER_LOGGED, str(shared_cluster.get_logs())) == []
    reasons = published(root / "results", "rejects", "good").reason
    assert len(reasons) >= 10 and reasons.nunique() >= 3


def test_the_commands_show_nothing_personal_but_file_names(root):
    fitted = succeed("fit", "glaucoma", root / "good", "--model", root / "model", "--method", "paper")
    done = command("run", root / "programme.toml")
    assert [name for name in FAILING if f"Cohort {name} failed" in done.stderr] == FAILING
    assert found(NEVER_LOGGED, fitted.stdout + fitted.stderr + done.stdout + done.stderr) == [FILE]


@pytest.mark.slow
def test_the_flows_show_and_tell_prefect_nothing_personal(root, prefect_server):
    done = command("-c", FLOWS, root, program=sys.executable, **prefect_server)
    prefect = Prefect(prefect_server)
    runs = prefect.runs_on(root.url)
    assert [run["state_type"] for run in runs] == ["FAILED", "COMPLETED", "FAILED"], done.stderr
    prefect.tasks(runs[2], "cohorts")
    for text in (prefect.database(), done.stdout + done.stderr):
        assert [name for name in FAILING if f"Cohort {name} failed" in text] == FAILING
        assert found(NEVER_LOGGED, text) == []
    # Prefect keeps no result on disk either.
    home = Location.of(prefect_server["PREFECT_HOME"])
    assert not [path for path in home.fs.find(home.path) if found(NEVER_STORED, str(home.fs.cat_file(path)))]
    assert FILE in published(root / "results", "status", "damaged").source_file.item()
