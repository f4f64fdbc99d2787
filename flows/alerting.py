"""An example automation, which posts to a webhook when a run needs a person: `python -m octdx_flows.alerting`."""

import os

from prefect.blocks.webhook import Webhook

from .deploying import put_automation

NAME = "octdx-alert"
FLOWS = ["score-programme", "fit-model", "prune"]
STATES = ["Attention", "Failed", "Crashed"]
# `tojson` keeps a message's quotes and line breaks from breaking the body.
PAYLOAD = """
{%- set state = flow_run.state -%}
{"text": {{ (flow.name ~ " ended as " ~ state.name ~ ". " ~ (state.message or "")) | tojson }},
 "state": {{ state.name | tojson }},
 "flow_run_id": {{ flow_run.id | string | tojson }}}
"""


def put_alert(url: str) -> None:
    """Create or replace the automation, and the block that holds its URL as a secret."""
    webhook = Webhook.model_validate({"url": url, "headers": {"Content-Type": "application/json"}})
    put_automation(
        name=NAME,
        description="Posts to a webhook when a run of octdx needs a person.",
        trigger={
            "type": "event",
            "posture": "Reactive",
            "match": {"prefect.resource.id": "prefect.flow-run.*"},
            "match_related": {"prefect.resource.role": "flow", "prefect.resource.name": FLOWS},
            "for_each": ["prefect.resource.id"],
            "expect": [f"prefect.flow-run.{state}" for state in STATES],
        },
        actions=[{"type": "call-webhook", "block_document_id": webhook.save(NAME, overwrite=True), "payload": PAYLOAD}],
    )


if __name__ == "__main__":
    # A webhook's URL is its password, so it stays off the command line.
    if not (url := os.environ.get("OCTDX_ALERT_URL", "")).startswith(("https://", "http://")):
        raise SystemExit("Set OCTDX_ALERT_URL to the webhook's URL, which starts with https://, and try again.")
    put_alert(url)
    print(f"The automation {NAME} now alerts on: {', '.join(STATES)}.")
