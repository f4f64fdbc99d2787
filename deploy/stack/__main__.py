"""Runs the stack until Ctrl-C, and tells a newcomer what to type."""

import os
import shlex
import signal
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from .processes import StackError
from .services import BUCKET, FOREIGN, POOL, Stack

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
PROGRAMME = f"""\
output = "s3://{BUCKET}/results"

[cohorts.study]
input = ["s3://{BUCKET}/exports"]
model = "s3://{BUCKET}/model"
"""
GUIDE = """\
The stack is running. Its data, logs and passwords are in {folder}

  Prefect   {stack.prefect}, with a worker for the pool {pool}. Sign in with $PREFECT_API_AUTH_STRING
  Dask      {stack.scheduler}, with {stack.workers} workers
  S3        {stack.store}, with the bucket {bucket}

In another terminal, deploy the flows, fit a model on simulated people, and score some more:

  . {variables}
  python -m octdx_flows.deploying
  octdx simulate glaucoma s3://{bucket}/controls --seed 1
  octdx simulate glaucoma s3://{bucket}/exports --seed 2
  prefect deployment run fit-model/on-demand --watch \\
      -p condition=glaucoma -p input=s3://{bucket}/controls -p model=s3://{bucket}/model
  prefect deployment run score-programme/nightly --watch

The programme is {programme}, and its tables go to s3://{bucket}/results/tables
Ctrl-C stops the stack and keeps its data."""


def run_stack(
    folder: Path,
    port: Annotated[int, typer.Option(min=1024, max=65000, help="The first of ten ports.")] = 4200,
    workers: Annotated[int, typer.Option(min=1, help="How many Dask workers.")] = 2,
) -> None:
    os.umask(0o077)  # the folder holds passwords
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt), ExitStack() as stops:
            try:
                _serve(Stack(folder.absolute(), port, workers), stops)
            finally:
                for number in STOP_SIGNALS:  # a second Ctrl-C would leave services behind
                    signal.signal(number, signal.SIG_IGN)
    except StackError as error:
        sys.exit(str(error))
    print("The stack has stopped.")


def _serve(stack: Stack, stops: ExitStack) -> None:
    variables, programme = stack.folder / "env", Path(stack.variables["OCTDX_PROGRAMME"])
    variables.write_text(_shell_script(stack.variables))
    if not programme.exists():
        programme.write_text(PROGRAMME)
    print("Starting Prefect, Dask and SeaweedFS...", flush=True)
    servers = stack.start(stops)
    stops.callback(print, "Stopping...", flush=True)
    paths = {"folder": stack.folder, "variables": variables, "programme": programme}
    typed = {name: shlex.quote(os.path.relpath(path)) for name, path in paths.items()}
    print(GUIDE.format(stack=stack, pool=POOL, bucket=BUCKET, **typed), flush=True)
    while True:
        for server in servers:
            server.check()
        time.sleep(1)


def _shell_script(variables: dict[str, str]) -> str:
    foreign = "|".join(FOREIGN)
    lines = [
        f"unset $(env | grep -Eo '^({foreign})[A-Za-z0-9_]*') OCTDX_PROGRAMME",
        f'export PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"',
        *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    typer.run(run_stack)
