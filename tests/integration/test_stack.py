"""`make stack` with the installed wheel: a newcomer types what it prints, and the nights go on from there."""

import json
import os
import signal
import sys
from contextlib import suppress
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from threading import Thread
from zoneinfo import ZoneInfo

import psutil
import pytest

from deploy.stack.processes import is_free, running
from deploy.stack.services import PORTS
from octdx.pipeline.output import published_cohorts
from octdx.storage import Location
from tests.cohorts import cohort
from tests.markers import FAILING, NEVER_LOGGED, assert_output_is_private, found, plant
from tests.prefect_api import Prefect, eventually
from tests.programs import CHECKOUT, program
from tests.running import command, published, succeed, write

pytestmark = pytest.mark.slow

ZONE = "Asia/Kathmandu"  # 5 h 45 min from UTC, so a schedule that lost its zone would not fire
DEPLOY = "prefect deploy --all --prefect-file deploy/prefect.yaml"
NEVER = "0 0 29 2 *"
SILENCE_SECONDS = 50  # in place of ten minutes


class Stack:
    def __init__(self, server, programs):
        self.server, self.programs, self.home = server, programs, server.log.parent
        lines = self.shell("env").stdout.splitlines()
        self.variables = dict(line.split("=", 1) for line in lines if "=" in line)
        self.prefect = Prefect(self.variables)

    def shell(self, script, run=succeed, **variables):
        return run("-ec", f". stack/env\n{script}", program="sh", cwd=self.home, **variables)

    def table(self, name):
        return published("s3://octdx/results", name)

    def automation(self, name):
        (only,) = (each for each in self.prefect.find("automations") if each["name"] == name)
        return only


class Alerts(ThreadingHTTPServer):
    """A webhook on loopback, which keeps what it is sent."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response_only(204)
            self.end_headers()

    def __init__(self):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.bodies = []

    def about(self, run, state):
        """The text of a flow run's one alert."""
        (body,) = eventually(lambda: [each for each in self.bodies if each["flow_run_id"] == run["id"]], seconds=60)
        assert body["state"] == state
        return body["text"]


@pytest.fixture(autouse=True)
def _on_shared_workers():
    """The stack has its own."""


@pytest.fixture(scope="module")
def stack(from_wheel, tmp_path_factory):
    program("weed")
    home = tmp_path_factory.mktemp("newcomer")
    (home / "deploy").symlink_to(CHECKOUT / "deploy")  # and no other part of the checkout
    port = next(port for port in range(21000, 30000, 50) if all(is_free(port + each) for each in range(len(PORTS))))
    start = [from_wheel / "python", "-m", "deploy.stack", "stack", "--port", str(port)]
    with running(start, home / "terminal.log") as server, pytest.MonkeyPatch.context() as patch:
        server.wait_until(lambda: "Ctrl-C" in server.log.read_text())
        stack = Stack(server, from_wheel)
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ENDPOINT_URL"):
            patch.setenv(name, stack.variables[name])
        forget_stores = Location.of("s3://octdx").fs.clear_instance_cache
        forget_stores()
        yield stack
        forget_stores()


@pytest.fixture(scope="module")
def first_night(stack):
    (guide,) = [block for block in stack.server.log.read_text().split("\n\n") if block.startswith("  . ")]
    return succeed("-ec", guide, program="sh", cwd=stack.home, OCTDX_CRON=NEVER)


@pytest.fixture(scope="module")
def due(stack, first_night):
    """The time of a scheduled run, at least 35 s away."""
    due = (datetime.now(ZoneInfo(ZONE)) + timedelta(seconds=95)).replace(second=0, microsecond=0)
    done = stack.shell(DEPLOY, OCTDX_CRON=f"{due.minute} {due.hour} * * *", OCTDX_TIMEZONE=ZONE)
    assert "Warning" not in done.stderr
    return due


@pytest.fixture(scope="module")
def alerts(stack, first_night):
    with Alerts() as webhook:
        Thread(target=webhook.serve_forever, daemon=True).start()
        stack.shell("python -m octdx_flows.alerting", OCTDX_ALERT_URL=f"http://127.0.0.1:{webhook.server_port}/")
        yield webhook
        webhook.shutdown()


@pytest.fixture(scope="module")
def hosts(stack, due, alerts):
    """Two flow runs that wait for ever for their programme. The process of one is killed."""
    automation = stack.automation("octdx-dead-host")  # after two deployments
    changed = {name: automation[name] for name in ("name", "trigger", "actions")}
    changed["trigger"]["within"] = SILENCE_SECONDS
    stack.prefect.send("PUT", f"automations/{automation['id']}", changed)
    flow = "import sys; from octdx_flows.score_programme import score_programme; score_programme(sys.argv[1])"

    def host(name):
        os.mkfifo(pipe := stack.home / name)
        variables = stack.variables | {"PREFECT_FLOWS_HEARTBEAT_FREQUENCY": "30"}
        return running([stack.programs / "python", "-c", flow, pipe], pipe.with_suffix(".log"), variables)

    def heartbeats():
        runs = [f"prefect.flow-run.{run['id']}" for run in stack.prefect.runs_on("host-dead")]
        wanted = {"event": {"name": ["prefect.flow-run.heartbeat"]}, "resource": {"id": runs}}
        return runs and stack.prefect.find("events", filter=wanted)["events"]

    with host("host-alive"):
        eventually(lambda: stack.prefect.runs_on("host-alive"))
        with host("host-dead") as dead:
            eventually(heartbeats)
            dead.process.kill()
        yield


def test_the_printed_commands_publish_tables_on_s3(stack, first_night):
    assert first_night.stdout.count("finished successfully in 'Completed'") == 2
    results, rejects, runs = map(stack.table, ("glaucoma", "rejects", "runs"))
    assert runs.rows_read.item() == len(results) + len(rejects) == 5000
    everyone = stack.table("strata").set_index("stratifier").loc["all"]
    assert (everyone.n, everyone.n_flagged) == (len(results), results.flagged.sum())
    assert results.score[results.label == 1].median() > results.score[results.label == 0].quantile(0.75)
    assert "Receive client connection" in (stack.home / "stack/dask-scheduler/dask-scheduler.log").read_text()
    assert {each["type"] for each in stack.prefect.find("artifacts")} == {"markdown", "table", "progress"}


def test_deploying_without_a_programme_is_refused(stack, due):
    refused = stack.shell(f"OCTDX_PROGRAMME= {DEPLOY}", command)
    assert refused.returncode and "Set OCTDX_PROGRAMME" in refused.stderr and "Traceback" not in refused.stderr
    nightly = stack.prefect.send("GET", "deployments/name/score-programme/nightly")
    assert nightly["parameters"] == {"programme": stack.variables["OCTDX_PROGRAMME"]}
    assert nightly["global_concurrency_limit"]["limit"] == 1


def test_a_failing_run_exits_non_zero_and_no_service_sees_a_marker(stack, alerts, hosts, sector_model):
    programme = plant(root := Location.of("s3://octdx/planted"))
    sector_model.save(f"{root}/model")
    parameters = f"-p programme={programme} -p 'retry_seconds=[]'"
    failed = stack.shell(f"prefect deployment run score-programme/nightly {parameters} --watch", command)
    assert failed.returncode == 1 and "Cohort damaged failed" in " ".join(failed.stdout.split()), failed.stdout
    (run,) = stack.prefect.runs_on(programme.url)
    assert [name for name in FAILING if f"Cohort {name} failed" in run["state"]["message"]] == FAILING
    assert_output_is_private(root / "results")
    stack.prefect.tasks(run, "cohorts")
    logs = [log.read_text() for log in stack.home.glob("stack/*/*.log") if log.stem != "store"]
    assert len(logs) == 4
    alert = alerts.about(run, "Failed")
    assert alert == f"score-programme ended as Failed. {run['state']['message']}" and "Traceback" not in failed.stdout
    assert not any("Traceback" in log["message"] for log in stack.prefect.find("logs", logs={"level": {"ge_": 40}}))
    assert found(NEVER_LOGGED, "".join([*logs, alert, failed.stdout, failed.stderr, stack.prefect.database()])) == []


def test_a_held_file_ends_the_run_in_a_state_that_raises_an_alert(stack, alerts, hosts, sector_model):
    root = Location.of("s3://octdx/holding")
    sector_model.save(f"{root}/model")
    write(cohort(20, form="sectors"), f"{root}/exports/sound.csv")
    text = 'output = "results"\n[cohorts.study]\ninput = "exports"\nmodel = "model"\n'
    (programme := root / "programme.toml").write(text.encode())
    stack.shell(f"octdx run {programme}")
    (root / "exports/Ada Lovelace.parquet").write(b"not a table")

    watched = stack.shell(f"prefect deployment run score-programme/nightly -p programme={programme} --watch")
    (run,) = stack.prefect.runs_on(programme.url)
    assert (run["state_type"], run["state_name"], run["run_count"]) == ("COMPLETED", "Attention", 1)
    assert "Cohort study needs attention" in run["state"]["message"]
    assert {task["run_count"] for task in stack.prefect.tasks(run, "cohorts")} == {1}
    assert "Cohort study needs attention" in alerts.about(run, "Attention")
    assert published(root / "results", "status").outcome.item() == "attention"
    assert "Lovelace" not in watched.stdout + watched.stderr + stack.prefect.database() + str(alerts.bodies)
    dead_host = stack.automation("octdx-dead-host")
    assert "prefect.flow-run.Attention" in dead_host["trigger"]["expect"]


def test_a_scheduled_run_completes(stack, due, alerts):
    def scheduled():
        runs = stack.prefect.find("flow_runs")
        return [run for run in runs if run["auto_scheduled"] and run["end_time"]]

    (run,) = eventually(scheduled)
    assert (run["state_type"], datetime.fromisoformat(run["expected_start_time"])) == ("COMPLETED", due)
    assert stack.table("status").checked_at.item() > due
    assert {each["state"] for each in alerts.bodies} <= {"Attention", "Failed", "Crashed"}


def test_the_prune_flow_is_deployed(stack, due):
    (name,) = published_cohorts(output := Location.of("s3://octdx/results"))
    (unused := output / f"work/{name}/{'0' * 32}.arrow").write(b"")
    stack.shell("prefect deployment run prune/on-demand --watch")
    assert not unused.exists() and len(stack.table("glaucoma"))


def test_only_the_run_whose_host_died_is_marked(stack, alerts, hosts):
    def state(name):
        (run,) = stack.prefect.runs_on(name)
        return run["state"]

    eventually(lambda: state("host-dead")["type"] == "CRASHED")
    assert "heartbeats stopped" in state("host-dead")["message"]
    assert "heartbeats stopped" in alerts.about(*stack.prefect.runs_on("host-dead"), "Crashed")
    assert state("host-alive")["type"] == "RUNNING"
    assert [run["state_type"] for run in stack.prefect.find("flow_runs")].count("CRASHED") == 1


def test_the_services_need_passwords_and_listen_on_loopback(stack):
    family = psutil.Process(stack.server.process.pid).children(recursive=True)
    sockets = []
    for process in family:
        with suppress(psutil.NoSuchProcess):  # an earlier flow run's, which has just ended
            sockets += [each for each in process.net_connections() if each.status == "LISTEN"]
    assert len(sockets) >= len(PORTS) and all(ip_address(each.laddr.ip).is_loopback for each in sockets)
    with pytest.raises(Exception, match="401 Unauthorized"):
        Prefect({"PREFECT_API_URL": stack.variables["PREFECT_API_URL"]}).find("flow_runs")
    with pytest.raises(PermissionError):
        type(Location.of("s3://octdx").fs)(anon=True).ls("octdx")
    assert (stack.home / "stack/env").stat().st_mode & 0o077 == 0


def test_ctrl_c_stops_every_process(stack):
    family = psutil.Process(stack.server.process.pid).children(recursive=True)
    assert len(family) >= 7
    stack.server.process.send_signal(signal.SIGINT)
    assert stack.server.process.wait(120) == 0
    eventually(lambda: not any(map(_is_alive, family)), seconds=10)
    assert stack.server.log.read_text().endswith("The stack has stopped.\n")


def test_a_missing_store_program_is_explained(tmp_path):
    done = command("-m", "deploy.stack", tmp_path / "stack", program=sys.executable, cwd=CHECKOUT, PATH=str(tmp_path))
    assert done.returncode == 1 and "conda-forge seaweedfs" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "stack").exists()


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
