"""The commands. Their imports are lazy, so that `--help` loads no numerical library."""

from importlib.metadata import version
from typing import Annotated

import typer
from typer import Option

from octdx.cli.commands import (
    checking,
    defining,
    explaining,
    fitting,
    following,
    pruning,
    scoring,
    simulating,
    studying,
)
from octdx.cli.terminal import show

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    simulating.simulate,
    checking.check,
    fitting.fit,
    fitting.adapt,
    scoring.score,
    scoring.run,
    following.status,
    following.referrals,
    explaining.explain,
    studying.study,
    studying.compensate,
    defining.definitions,
    pruning.prune,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        show(f"octdx {version('octdx')}")
        raise typer.Exit


@app.callback()
def octdx(
    _: Annotated[bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")] = False,
) -> None:
    """Score OCT cohorts and publish stratified Parquet tables. A research and screening aid, not a diagnosis."""
