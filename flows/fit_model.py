"""The flow that fits a model."""

from collections.abc import Sequence

from prefect import flow, get_run_logger

from octdx.inputs.layout import Layout
from octdx.operations.fit import Fitted, Trainer
from octdx.storage import Location

from .artifacts import show_model
from .disclosure import describe_fit
from .failing import failing_plainly
from .tasks import RETRY_SECONDS, StepsAsTasks, as_task


@flow(name="fit-model", persist_result=False, retries=0)
@failing_plainly
def fit_model(
    condition: str,
    input: list[str] | str,
    model: str,
    method: str | None = None,
    specificity: float = 0.95,
    layout: str | None = None,
    assume_mostly_healthy: bool = False,
    prevalence: float | None = None,
    features: Sequence[str] | str = (),
    retry_seconds: Sequence[float] = RETRY_SECONDS,
    form: str | None = None,
) -> str:
    """Fit a model on labelled scans, and return its id.

    Args:
        condition: What to score, such as glaucoma.
        input: Files, folders, globs or URLs.
        model: A new folder for the model.
        method: By default, the condition's own choice.
        specificity: The share of controls that are not flagged.
        layout: A layout file's path or URL.
        assume_mostly_healthy: Find controls among unlabelled scans of a general population.
        prevalence: The share with the disease, for the card's PPV. By default, the condition's own.
        features: Other numeric columns to offer the model.
        retry_seconds: How long to wait before each new attempt, when the store fails.
        form: For glaucoma, the form of thickness to fit on. By default, the finest that every file gives.
    """

    def attempt() -> Fitted:
        options = (method, specificity, assume_mostly_healthy, prevalence, _listed(features), form)
        trainer = Trainer.fitting(condition, Layout.of(layout), *options)
        return trainer.fit_files(_listed(input), Location.of(model), StepsAsTasks())

    log, fitted = get_run_logger(), as_task("model", attempt, retry_seconds)
    log.info("Model %s: %s", fitted.bundle.model_id, describe_fit(fitted))
    for warning in fitted.warnings:
        log.warning(warning)
    show_model(fitted, model)
    return fitted.bundle.model_id


def _listed(given: Sequence[str] | str) -> Sequence[str]:
    return [given] if isinstance(given, str) else given
