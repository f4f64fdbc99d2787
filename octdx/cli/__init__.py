"""The `octdx` command."""

import os
import sys

from octdx.cli.commands import app
from octdx.cli.terminal import show_error
from octdx.errors import OctdxError
from octdx.garbage import collect_rarely


def main() -> None:
    collect_rarely()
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
