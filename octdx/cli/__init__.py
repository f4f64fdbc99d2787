"""The `octdx` command."""

import os
import sys

from octdx.cli.commands import app
from octdx.cli.terminal import show_error
from octdx.errors import OctdxError


def main() -> None:
    try:
        app()
    except OctdxError as error:
        show_error(error)
        sys.exit(error.exit_status)
    except Exception as error:
        if os.environ.get("OCTDX_TRACEBACK"):
            raise
        # Not its text, which may quote the data.
        show_error(OctdxError(f"An unexpected {type(error).__name__}. Set OCTDX_TRACEBACK=1 to see where."))
        sys.exit(1)
