"""The flows against a Prefect server, which is then asked what it saw."""

import json
import re
import sys

import pytest

import octdx
from octdx_flows.disclosure import artifact_key
from tests.cohorts import cohort
from tests.prefect_api import Prefect
from tests.running import command, published, write

# The store drops the connection for each of these names that many times.
FLOWS = """
import sys
from octdx.storage import Location
from octdx_flows.fit_model import fit_model
from octdx_flows.prune import prune
from octdx_flows.score_programme import score_programme

def unreliable(method, failures):
    def attempt(self, *arguments):
        for name, left in failures.items():
            if name in self.url and left:
                failures[name] -= 1
                raise ConnectionResetError
        return method(self, *arguments)
    return attempt

Location.read = unreliable(Location.read, {"layout.toml": 1, "programme.toml": 2, "/slow/": 1, "/down/": 99})

root, waits = sys.argv[1], [0.1, 0.2]
places = {"input": f"{root}/good", "model": f"{root}/model", "layout": f"{root}/layout.toml"}
print(fit_model("glaucoma", **places, method="paper", retry_seconds=waits))
score_programme(f"{root}/programme.toml", retry_seconds=waits, return_state=True)
score_programme(f"{root}/programme.toml", cohort=2027)
score_programme(f"{root}/layout.toml", return_state=True)
fit_model("ms", f"{root}/good", f"{root}/unmade", features="person_id", return_state=True)
prune(f"{root}/fewer.toml", dry_run=True)
prune(f"{root}/fewer.toml")
"""
PROGRAMME = """
output = "results"
keep = ["ward"]
cohorts.damaged = { input = "damaged", model = "model" }
cohorts.down = { input = "good", model = "down" }
cohorts.2027 = { input = "good", model = "model", strata = ["site", "ward"] }
cohorts."Köln 2" = { input = "good", model = "slow" }
"""
STEPS = ["plan", "score", "assemble", "summarise", "publish"]


@pytest.fixture(scope="module")
def root(s3, sector_model):
    s3.mkdir(root := "s3://flows")
    scans = cohort(101, seed=3, form="sectors").assign(ward="Fifth ward", site=["Tiny"] * 8 + ["Large"] * 194)
    write(scans.assign(eye=[*scans.eye[:-1], "neither"]), f"{root}/good/scans.csv")
    sector_model.save(f"{root}/slow")
    s3.pipe(
        {f"{root}/damaged/a.parquet": b"?", f"{root}/layout.toml": b"", f"{root}/programme.toml": PROGRAMME.encode()}
    )
    s3.pipe(f"{root}/fewer.toml", PROGRAMME.partition('cohorts."Köln')[0].encode())
    s3.pipe(f"{root}/results/work/2027/{'0' * 32}.arrow", b"")
    return root


@pytest.fixture(scope="module")
def done(root, prefect_server, shared_cluster):
    variables = prefect_server | {"DASK_SCHEDULER_ADDRESS": shared_cluster.scheduler_address}
    done = command("-c", FLOWS, root, program=sys.executable, **variables)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def prefect(prefect_server, done):
    return Prefect(prefect_server)


@pytest.fixture(scope="module")
def runs(prefect, root):
    return dict(zip(["fit", "all", "one", "wrong", "feature", "dry", "prune"], prefect.runs_on(root), strict=True))


def attempts(tasks):
    return [(task["name"], task["run_count"]) for task in tasks]


def test_the_fitted_model_scores_the_cohort(done, root):
    assert done.stdout.strip() == octdx.load_model(f"{root}/model").model_id
    assert published(f"{root}/results", "glaucoma", "2027").model_id.tolist() == [done.stdout.strip()] * 201


def test_fitting_outlasts_a_failure_of_the_store(prefect, runs):
    assert runs["fit"]["state_type"] == "COMPLETED"
    assert attempts(prefect.tasks(runs["fit"], "model")) == [("model", 2), ("read", 1), ("fit", 1), ("save", 1)]


def test_only_what_the_store_failed_runs_again(prefect, runs, done):
    tasks = attempts(prefect.tasks(runs["all"], "cohorts"))
    assert tasks[:2] == [("load", 3), ("cohorts", 3)]
    assert [name for name, _ in tasks if name in STEPS] == ["plan", "score", *STEPS, *STEPS]
    logged = [log["message"] for log in prefect.find("logs", logs={"flow_run_id": {"any_": [runs["all"]["id"]]}})]
    failures = [found[1] for line in logged if (found := re.match("Cohort (.+?) failed", line))]
    assert sorted(failures) == ["Köln 2", "damaged", "down", "down", "down"]
    assert re.findall(r"start ([\d.]+) second", done.stderr) == ["0.1", "0.1", "0.2", "0.1", "0.2"]


def test_a_wrong_programme_is_not_tried_again(prefect, runs):
    assert runs["wrong"]["state_type"] == "FAILED" and "output: Field required" in runs["wrong"]["state"]["message"]
    assert attempts(prefect.tasks(runs["wrong"], "load")) == [("load", 1)]


def test_features_reach_the_trainer_and_a_wrong_one_is_not_tried_again(prefect, runs):
    assert runs["feature"]["state_type"] == "FAILED" and "person_id" in runs["feature"]["state"]["message"]
    assert attempts(prefect.tasks(runs["feature"], "model")) == [("model", 1)]


def test_failed_cohorts_fail_the_flow_after_the_others_publish(runs, root):
    assert runs["all"]["state_type"] == "FAILED"
    assert re.findall("Cohort (.+?) failed", runs["all"]["state"]["message"]) == ["damaged", "down"]
    assert published(f"{root}/results", "status", "Köln 2").outcome.item() == "published"


def test_a_failure_is_one_message_without_a_traceback(runs, done):
    assert runs["all"]["state"]["message"].startswith("Cohort damaged failed") and "Traceback" not in done.stderr


def test_pruning_deletes_no_cohort_unasked(runs, done, root, s3):
    assert done.stderr.count("Would delete scored pieces") == done.stderr.count("Deleted scored pieces") == 1
    assert not s3.exists(f"{root}/results/work/2027/{'0' * 32}.arrow")
    assert runs["prune"]["state_name"] == "Attention" and "Köln 2 is not in" in runs["prune"]["state"]["message"]
    assert len(published(f"{root}/results", "glaucoma", "Köln 2")) == 201


def test_one_cohort_can_be_named_by_a_number_and_found_unchanged(prefect, runs, done):
    assert runs["one"]["state_type"] == "COMPLETED" and done.stderr.count("Cohort 2027: nothing new") == 1
    keys = {artifact["key"] for artifact in prefect.of_run("artifacts", runs["one"])} - {None}
    assert keys == {artifact_key(kind, "2027") for kind in ("summary", "strata")}


def test_artifacts_hold_only_rounded_counts_of_large_strata(prefect, runs, done):
    artifacts = prefect.of_run("artifacts", runs["all"], sort="CREATED_DESC")
    latest = {artifact["key"]: artifact["data"] for artifact in reversed(artifacts)}
    assert {artifact["data"] for artifact in artifacts if artifact["type"] == "progress"} == {100}
    assert "was published" in latest[artifact_key("summary", "Köln 2")]
    assert "Cohort damaged failed" in latest[artifact_key("summary", "damaged")]

    summary = latest[artifact_key("summary", "2027")]
    assert "| scans used | 200 |" in summary and re.search(r"\| scans rejected as .* \| <5 \|", summary)
    strata = json.loads(latest[artifact_key("strata", "2027")])
    # The tiny site has eight results, but of four people.
    assert [(row["stratum"], row["results"], row["people"]) for row in strata] == [
        ("all", "200", "100"),
        ("Large", "195", "95"),
    ]
    assert not re.search(r"Tiny|Fifth ward|scans\.csv|a\.parquet", prefect.database())
    assert "about 200 scans used and <5 rejected" in done.stderr
    (model,) = [each for each in prefect.of_run("artifacts", runs["fit"]) if each["key"]]
    assert "| scans read | 200 |" in model["data"]
