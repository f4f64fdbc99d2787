"""octdx's Prefect flows, installed as `octdx_flows`. They hold no logic."""

import os

# Prefect reads these when it is imported. Nothing may contact a host that the user did not name.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
