"""The `octdx` command."""

import logging
import os
import signal
import sys

from octdx.cli.commands import app
from octdx.cli.terminal import show_error
from octdx.errors import OctdxError
from octdx.memory import tune_memory
lazy from octdx.pipeline.failures import unexpected


def main() -> None:
    tune_memory()
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that a run can record that in `status`
    _configure_logging()
    try:
        app()
    except OctdxError as error:
        show_error(error)
        sys.exit(error.exit_status)
    except Exception as error:
        if os.environ.get("OCTDX_TRACEBACK"):
            raise
        show_error(unexpected(error))
        sys.exit(1)


def _configure_logging() -> None:
    """Print octdx's own log if OCTDX_LOG is set. Other libraries' stay off, since they can quote the data."""
    handler = logging.StreamHandler() if os.environ.get("OCTDX_LOG") else logging.NullHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log = logging.getLogger("octdx")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
