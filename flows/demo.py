"""`make demo`: fits and scores a simulated cohort through the real flows, on a temporary Prefect server."""

import os
import time
from pathlib import Path
from typing import Annotated

import typer

from octdx.cli.summaries import show_run
from octdx.cli.terminal import ProgressBars, show
from octdx.pipeline.simulate import write_simulated
from octdx.storage import Location

KAILUAN_PEOPLE = 101_510
TRAINING_PEOPLE = 1_175  # gives about as many control eyes as the paper's 2,223
PAPER = (
    "The paper, on 508 real eyes, raw to compensated: longest 10% 0.70 to 0.84, longest 20% 0.75 to 0.89, "
    "longest 30% 0.77 to 0.89, all eyes 0.78 to 0.87."
)
PROGRAMME = """\
output = "results"

[cohorts.kailuan]
input = ["cohort"]
model = "model"
"""


def demo(folder: Path, people: Annotated[int, typer.Option(min=1)] = KAILUAN_PEOPLE) -> None:
    started, folder = time.monotonic(), folder.absolute()
    _use_temporary_server(folder / "prefect")
    from .fit_model import fit_model
    from .score_programme import score_programme

    show(f"Simulating {TRAINING_PEOPLE:,} people to fit on, and {people:,} to score", "bold")
    write_simulated("glaucoma", Location.of(folder / "training"), TRAINING_PEOPLE, 1, ProgressBars())
    write_simulated("glaucoma", Location.of(folder / "cohort"), people, 2, ProgressBars())
    (folder / "programme.toml").write_text(PROGRAMME)

    show("Running the flows fit-model and score-programme", "bold")
    fit_model("glaucoma", str(folder / "training"), str(folder / "model"), method="paper")
    (summary,) = score_programme(str(folder / "programme.toml"))

    show()
    show_run(summary)
    show("`raw` is the longest run below the 5th centile, and `model` is the same after compensation.")
    show(PAPER)
    show(f"Done in {time.monotonic() - started:.0f} s. The results are in {summary.tables}", "bold")


def _use_temporary_server(home: Path) -> None:
    """Before Prefect is imported, so that the demo never reaches a server that the user has set up."""
    for name in [name for name in os.environ if name.startswith(("PREFECT_", "DASK_SCHEDULER_ADDRESS"))]:
        del os.environ[name]
    home.mkdir(parents=True, exist_ok=True)
    os.chdir(home)  # Prefect also takes settings from files in the working directory
    os.environ.update(
        PREFECT_HOME=str(home),
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        PREFECT_SERVER_EPHEMERAL_ENABLED="true",
        PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS="180",
    )


if __name__ == "__main__":
    typer.run(demo)
