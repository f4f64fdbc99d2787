"""The `octdx` command."""

import atexit
import gc
import os
import sys

from octdx.cli.commands import app
from octdx.cli.terminal import show_error
from octdx.errors import OctdxError


def main() -> None:
    # Searching the libraries' objects for garbage, as they load and again at the end, is a fifth of a small run.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        app()
    except OctdxError as error:
        show_error(error)
        sys.exit(error.exit_status)
    except Exception as error:
        if os.environ.get("OCTDX_TRACEBACK"):
            raise
        from octdx.pipeline.failures import unexpected

        show_error(unexpected(error))
        sys.exit(1)
