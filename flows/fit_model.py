"""The flow that fits a model."""

from prefect import flow, get_run_logger

from octdx.inputs.layout import Layout
from octdx.pipeline.failures import failing_safely
from octdx.pipeline.fit import Trainer
from octdx.stats.disclosure import disclose
from octdx.storage import Location

from .tasks import StepsAsTasks


@flow(name="fit-model", persist_result=False)
def fit_model(
    condition: str,
    input: list[str] | str,
    model: str,
    method: str | None = None,
    specificity: float = 0.95,
    layout: str | None = None,
    assume_mostly_healthy: bool = False,
    prevalence: float = 0.03,
) -> str:
    """Fit a model on the controls in the input, and return its id.

    Args:
        condition: What to score, such as glaucoma.
        input: Files, folders, globs or URLs.
        model: A new folder for the model.
        method: By default, the condition's first.
        specificity: The share of controls that are not flagged.
        layout: A layout file's path or URL.
        assume_mostly_healthy: Find controls among unlabelled scans of a general population.
        prevalence: The share of diseased eyes for which the card states PPV.
    """
    with failing_safely():
        trainer = Trainer.fitting(condition, Layout.of(layout), method, specificity, assume_mostly_healthy, prevalence)
        fitted = trainer.fit_files([input] if isinstance(input, str) else input, Location.of(model), StepsAsTasks())
    log, model_id = get_run_logger(), fitted.bundle.model_id
    log.info(
        "Model %s: about %s scans read and %s rejected",
        model_id,
        disclose(fitted.rows_read),
        disclose(fitted.rejects.num_rows),
    )
    for warning in fitted.warnings:
        log.warning(warning)
    return model_id
