"""Deploys the flows: `python -m octdx_flows.deploying`. The functions are steps that prefect.yaml runs."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from prefect.client.orchestration import get_client
from prefect.events.schemas.automations import AutomationCore

from octdx.storage import Location


def read_programme() -> dict[str, str]:
    """Read the programme's place. Prefect's own templates would deploy a flow that crashes for lack of one."""
    if not (programme := os.environ.get("OCTDX_PROGRAMME")):
        raise SystemExit("Set OCTDX_PROGRAMME to the programme file's path or URL, and deploy again.")
    return {"programme": Location.of(programme).url}  # a worker runs in a temporary folder


def read_schedule(cron: str, timezone: str) -> dict[str, str]:
    """Read the nightly run's programme and schedule."""
    return read_programme() | {
        "cron": os.environ.get("OCTDX_CRON") or cron,
        "timezone": os.environ.get("OCTDX_TIMEZONE") or timezone,
    }


def put_automation(**definition: Any) -> None:
    """Create or replace an automation. `prefect automation create` would add a copy at each deployment."""
    automation = AutomationCore.model_validate(definition)
    with get_client(sync_client=True) as client:
        if existing := client.read_automations_by_name(automation.name):
            client.update_automation(existing[0].id, automation)
        else:
            client.create_automation(automation)


if __name__ == "__main__":
    arguments = ["--no-prompt", "deploy", "--all", "--prefect-file", str(Path(__file__).with_name("prefect.yaml"))]
    sys.exit(subprocess.call([sys.executable, "-m", "prefect", *arguments]))
