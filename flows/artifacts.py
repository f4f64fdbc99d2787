"""Sends artifacts to Prefect. They are only a view of the work, so losing one fails nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)

from octdx.operations.fit import Fitted
from octdx.pipeline.outcome import Outcome, RunSummary
from octdx.stats.disclosure import FEWEST

from .disclosure import ROUNDING, artifact_key, as_code, fit_markdown, run_markdown, strata_rows


@contextmanager
def _if_possible() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        get_run_logger().warning("An artifact was not stored (%s).", type(error).__name__)


@_if_possible()
def show_cohort(outcome: Outcome) -> None:
    create_markdown_artifact(run_markdown(outcome), artifact_key("summary", outcome.cohort))


@_if_possible()
def show_strata(cohort: str, summary: RunSummary) -> None:
    if rows := strata_rows(summary):
        description = (
            f"The strata of {as_code(cohort)}, without custom ones and those of under {FEWEST} people. {ROUNDING}"
        )
        create_table_artifact(rows, artifact_key("strata", cohort), description)


@_if_possible()
def show_model(fitted: Fitted, model: str) -> None:
    create_markdown_artifact(fit_markdown(fitted, model), artifact_key("model", fitted.bundle.condition.name))


class ProgressBar:
    def __init__(self, step: str) -> None:
        self._step = step
        self._id: UUID | None = None

    @_if_possible()
    def show(self, percent: int) -> None:
        if self._id:
            update_progress_artifact(self._id, percent)
        else:
            self._id = cast(UUID, create_progress_artifact(percent, description=self._step))
