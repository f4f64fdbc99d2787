"""deploy/compose.yaml as Docker Compose reads it. Nothing is started."""

import json
import os
import re

import pytest

from tests.programs import CHECKOUT, program
from tests.running import command

pytestmark = pytest.mark.slow

PASSWORDS = {f"OCTDX_{name}_PASSWORD": f"{name}-secret" for name in ("DATABASE", "PREFECT", "STORE")}


@pytest.fixture(autouse=True)
def _on_shared_workers():
    """None are needed."""


def configure(passwords):
    arguments = ["--file", CHECKOUT / "deploy/compose.yaml", "--env-file", os.devnull, "config", "--format", "json"]
    return command(*arguments, program=program("docker-compose"), **passwords)


@pytest.fixture(scope="module")
def services():
    done = configure(PASSWORDS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


@pytest.mark.parametrize("name", PASSWORDS)
def test_no_password_has_a_default(name):
    done = configure(PASSWORDS | {name: ""})
    assert done.returncode and name in done.stderr


def test_only_prefect_and_s3_are_published_and_on_loopback(services):
    ports = {
        (name, port["host_ip"], port["target"]) for name, each in services.items() for port in each.get("ports", ())
    }
    assert ports == {("prefect", "127.0.0.1", 4200), ("store", "127.0.0.1", 8333)}
    assert all(list(services[name]["networks"]) == ["dask"] for name in ("dask-scheduler", "dask-worker"))


def test_no_service_runs_as_root(services):
    own = re.findall(r"^USER (\S+)", (CHECKOUT / "deploy/Dockerfile").read_text(), re.MULTILINE)[-1]
    users = {each.get("user", own if each["image"] == "octdx" else "root") for each in services.values()}
    assert not users & {"root", "0"}


def test_one_service_builds_the_image_and_none_pulls_it(services):
    own = {name: each for name, each in services.items() if each["image"] == "octdx"}
    assert [name for name, each in own.items() if "build" in each] == ["prefect"]
    assert {each["pull_policy"] for each in own.values()} == {"build", "never"}
