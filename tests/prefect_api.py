"""Asks a Prefect server what it saw."""

import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import httpx


def eventually(look, seconds=240):
    """What `look` gives, once it gives anything. The server records task runs and events in the background."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.5)
    return found


class Prefect:
    def __init__(self, variables):
        self.variables = variables

    def send(self, method, path, body=None):
        login = self.variables.get("PREFECT_API_AUTH_STRING")
        url, auth = f"{self.variables['PREFECT_API_URL']}/{path}", login and tuple(login.split(":"))
        answer = httpx.request(method, url, json=body, auth=auth, trust_env=False, timeout=60).raise_for_status()
        return answer.json() if answer.content else None

    def find(self, kind, **query):
        return self.send("POST", f"{kind}/filter", query)

    def runs_on(self, place):
        """The flow runs with `place` in a parameter, in order."""
        return [run for run in self.find("flow_runs", sort="START_TIME_ASC") if place in json.dumps(run["parameters"])]

    def of_run(self, kind, run, **query):
        return self.find(kind, flow_runs={"id": {"any_": [run["id"]]}}, **query)

    def tasks(self, run, outer):
        """A run's tasks in order, once `outer` and all within it have ended."""

        def ended():
            tasks = self.of_run("task_runs", run, sort="EXPECTED_START_TIME_ASC")
            return all(task["end_time"] for task in tasks) and outer in [task["name"] for task in tasks] and tasks

        return eventually(ended)

    def database(self):
        """Everything in it, as text."""
        with closing(sqlite3.connect(Path(self.variables["PREFECT_HOME"], "prefect.db"))) as database:
            return "\n".join(database.iterdump())
