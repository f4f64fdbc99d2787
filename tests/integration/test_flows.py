"""Both flows against a Prefect server, which is then asked what it saw."""

import json
import sqlite3
import sys
import time
from contextlib import closing
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import octdx
from tests.cohorts import cohort
from tests.running import command, published, write

FLOWS = """
import sys
from octdx_flows.fit_model import fit_model
from octdx_flows.score_programme import score_programme

root = sys.argv[1]
print(fit_model("glaucoma", f"{root}/good", f"{root}/model"))
score_programme(f"{root}/programme.toml", cohort=2027)
score_programme(f"{root}/programme.toml")
"""
PROGRAMME = """
output = "results"
cohorts.damaged = { input = "damaged", model = "model" }
cohorts.invalid = { input = "invalid", model = "model" }
cohorts.2027 = { input = "good", model = "model" }
"""
STEPS = ["plan", "score", "assemble", "summarise", "publish"]
SECRET = "Quennell"  # in every person's id, every file's name, and the bad cells


@pytest.fixture(scope="module")
def root(s3):
    s3.mkdir(root := "s3://flows")
    scans = cohort(101, seed=3, form="sectors").assign(person_id=lambda rows: SECRET + rows.person_id)
    write(scans.assign(eye=[SECRET, *scans.eye[1:]]), f"{root}/good/{SECRET}.csv")
    write(scans.assign(age=SECRET), f"{root}/invalid/{SECRET}.csv")
    s3.pipe_file(f"{root}/damaged/{SECRET}.parquet", SECRET.encode())
    s3.pipe_file(f"{root}/programme.toml", PROGRAMME.encode())
    return root


@pytest.fixture(scope="module")
def done(root, prefect_server, shared_cluster):
    variables = prefect_server | {"DASK_SCHEDULER_ADDRESS": shared_cluster.scheduler_address}
    return command("-c", FLOWS, root, program=sys.executable, **variables)


@pytest.fixture(scope="module")
def ask(prefect_server, done):
    assert "Cohort damaged failed" in done.stderr, done.stderr

    def ask(kind, **query):
        url, headers = f"{prefect_server['PREFECT_API_URL']}/{kind}/filter", {"Content-Type": "application/json"}
        with build_opener(ProxyHandler({})).open(Request(url, json.dumps(query).encode(), headers)) as response:
            return json.load(response)

    # The server records task runs in the background.
    deadline = time.monotonic() + 60
    while sum(bool(task["end_time"]) for task in ask("task_runs")) < 17 and time.monotonic() < deadline:
        time.sleep(0.2)
    return ask


@pytest.fixture(scope="module")
def runs(ask):
    return ask("flow_runs", sort="START_TIME_ASC")


def steps_of(run, ask):
    tasks = ask("task_runs", flow_runs={"id": {"any_": [run["id"]]}}, sort="EXPECTED_START_TIME_ASC")
    return [task["name"] + " failed" * (task["state_type"] != "COMPLETED") for task in tasks]


def test_each_step_is_a_task(runs, ask):
    assert {flow["name"] for flow in ask("flows")} == {"fit-model", "score-programme"}
    assert [run["state_type"] for run in runs[:2]] == ["COMPLETED", "COMPLETED"]
    assert [steps_of(run, ask) for run in runs[:2]] == [["read", "fit", "save"], STEPS]


def test_the_fitted_model_scores_the_cohort(done, root):
    assert done.stdout.strip() == octdx.load_model(f"{root}/model").model_id
    assert published(f"{root}/results", "glaucoma", "2027").model_id.tolist() == [done.stdout.strip()] * 201


def test_failed_cohorts_fail_the_flow_after_the_others_publish(runs, ask, done, root):
    assert done.returncode and runs[2]["state_type"] == "FAILED"
    assert all(f"Cohort {name} failed" in runs[2]["state"]["message"] for name in ("damaged", "invalid"))
    assert steps_of(runs[2], ask) == ["plan", "score failed", "plan", "score", *STEPS]
    assert len(published(f"{root}/results", "runs", "2027")) == 2
    assert SECRET in published(f"{root}/results", "status", "damaged").source_file.item()


def test_prefect_sees_no_id_file_name_or_small_count(ask, done, prefect_server, shared_cluster):
    with closing(sqlite3.connect(Path(prefect_server["PREFECT_HOME"], "prefect.db"))) as database:
        stored = "\n".join(database.iterdump())
    assert "about 200 scans used" in stored and " 1 rejected" not in stored
    assert SECRET not in stored + done.stderr + str(shared_cluster.get_logs())
