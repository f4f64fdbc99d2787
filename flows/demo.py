"""`make demo`: fits and scores simulated cohorts through the real flows, on a temporary Prefect server."""

import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer
from rich import box
from rich.table import Table
from rich.text import Text

from octdx.cli.summaries import show_outcome
from octdx.cli.terminal import ProgressBars, show
from octdx.operations.simulate import write_simulated
from octdx.pipeline.outcome import Outcome, RunSummary
from octdx.storage import Location

KAILUAN_PEOPLE = 101_510
TRAINING_PEOPLE = 1_175  # gives about as many control eyes as the paper's 2,223
PUBLISHED = {"top10": "0.70, 0.84", "top20": "0.75, 0.89", "top30": "0.77, 0.89", "all": "0.78, 0.87"}
STUDIES = {"ms": 96, "keratoconus": 304}  # people to fit on, as many as in the papers
STUDY_COHORT_PEOPLE = 10_000
WAVES = "two-waves"  # a smaller glaucoma study, whose people came twice in five years
COHORT = '\n[cohorts.{name}]\ninput = "{condition}/cohort"\nmodel = "{condition}/model{suffix}"\n'
EXPLANATION = (
    "`raw` is the longest run below the 5th centile, `compensated` is the paper's method, and `pattern` is octdx's "
    "default. `published` is the paper's raw and compensated AUROC on 508 real eyes. In this simulated cohort glaucoma "
    "is commoner in old and long eyes, so the raw rule gains AUROC by flagging those, healthy or not. Compensation "
    "gives that up."
)


def demo(folder: Path, people: Annotated[int, typer.Option(min=1)] = KAILUAN_PEOPLE) -> None:
    started, folder = time.monotonic(), folder.absolute()
    _use_temporary_server(folder / "prefect")
    from .fit_model import fit_model
    from .score_programme import score_programme

    sizes = {"glaucoma": (TRAINING_PEOPLE, people)}
    sizes |= {condition: (training, min(people, STUDY_COHORT_PEOPLE)) for condition, training in STUDIES.items()}
    for condition, (training, cohort) in sizes.items():
        show(f"Simulating {condition}: {training:,} people to fit on, and {cohort:,} to score", "bold")
        write_simulated(condition, Location.of(folder / condition / "training"), training, 1, ProgressBars())
        write_simulated(condition, Location.of(folder / condition / "cohort"), cohort, 2, ProgressBars())

    show("Simulating a glaucoma study with a second wave", "bold")
    for part, count, seed in (("training", TRAINING_PEOPLE, 3), ("cohort", min(people, STUDY_COHORT_PEOPLE), 4)):
        write_simulated(
            "glaucoma", Location.of(folder / WAVES / part), count, seed, ProgressBars(), "sectors", visits=2
        )

    def run(conditions: Iterable[str], method: str | None, suffix: str) -> list[Outcome]:
        show(f"Running the flows fit-model and score-programme with {method or 'default'} methods", "bold")
        text = f'output = "results{suffix}"\n'
        for condition in conditions:
            own = folder / condition
            fit_model(
                "glaucoma" if condition == WAVES else condition,
                str(own / "training"),
                str(own / f"model{suffix}"),
                method,
            )
            name = "kailuan" if condition == "glaucoma" else condition
            text += COHORT.format(name=name, condition=condition, suffix=suffix)
        (programme := folder / f"programme{suffix}.toml").write_text(text)
        return score_programme(str(programme))

    (paper,) = run(["glaucoma"], "paper", "-paper")
    pattern, *others = run([*sizes, WAVES], None, "")

    for each in (*others, pattern):
        show()
        show_outcome(each)
    assert paper.summary and pattern.summary  # or the flow would have failed
    _show_comparison(paper.summary, pattern.summary)
    show(f"Done in {time.monotonic() - started:.0f} s. The results are in {pattern.summary.tables}", "bold")


def _show_comparison(paper: RunSummary, pattern: RunSummary) -> None:
    methods = {"raw": (paper, "raw"), "compensated": (paper, "model"), "pattern": (pattern, "model")}
    aurocs = Table("AUROC", *methods, "published", box=box.SIMPLE_HEAD)
    alarms = Table("healthy eyes flagged", *methods, box=box.SIMPLE_HEAD)
    for (stratifier, stratum), title in paper.headlines.items():
        rows = [
            row
            for summary, variant in methods.values()
            for row in summary.performance
            if (row["stratifier"], row["stratum"], row["variant"]) == (stratifier, stratum, variant) and "auroc" in row
        ]
        if rows:
            aurocs.add_row(title, *(f"{row['auroc']:.3f}" for row in rows), PUBLISHED[stratum])
            alarms.add_row(title, *(f"{1 - row['specificity']:.1%}" for row in rows))
    show("\nThe paper's comparison, on simulated eyes", "bold")
    for each in (aurocs, alarms, Text(EXPLANATION)):
        show(each)


def _use_temporary_server(home: Path) -> None:
    """Keep the demo away from any server that the user has set up. This must come before Prefect is imported."""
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
