"""`octdx fit` and `octdx adapt`."""

from typing import Annotated

from typer import Option

from octdx.cli import summaries
from octdx.cli.commands.options import Condition, Exclude, Features, Inputs, LayoutFile
from octdx.cli.terminal import ProgressBars
lazy from octdx.inputs.layout import Layout
lazy from octdx.models import load_bundle
lazy from octdx.operations.fit import Trainer
lazy from octdx.storage import Location

METHODS = (
    "The first is the default. Glaucoma: pattern, paper. "
    "MS: adjusted, paper, kenney; from maps, lopez-dorado, ortiz, bimodal, bimodal-resnet50, bimodal-resnet18. "
    "Keratoconus: ordinal, lda, paper, paper-tuned, normative. "
    "Dementia: adjusted, adjusted-gaussian, paper, paper-gaussian."
)
FORMS = (
    "Glaucoma: profile, clock_hours, sectors, quadrants, global or gcipl. By default, the finest that every file gives."
)


def fit(
    condition: Condition,
    inputs: Inputs,
    model: Annotated[str, Option(metavar="URL", help="A new folder for the model.")],
    method: Annotated[str | None, Option(metavar="NAME", help=METHODS)] = None,
    feature: Features = None,
    form: Annotated[str | None, Option(metavar="NAME", help=FORMS)] = None,
    specificity: Annotated[float, Option(help="The share of controls that are not flagged.")] = 0.95,
    assume_mostly_healthy: Annotated[
        bool,
        Option(
            "--assume-mostly-healthy", help="Glaucoma: find controls among unlabelled scans of a general population."
        ),
    ] = False,
    prevalence: Annotated[float | None, Option(help="The share with the disease, for the card's PPV.")] = None,
    layout: LayoutFile = None,
    exclude: Exclude = None,
) -> None:
    """Fit a model on labelled scans. Controls have the label 0."""
    target = Location.of(model)
    options = (method, specificity, assume_mostly_healthy, prevalence, feature or (), form)
    trainer = Trainer.fitting(condition, Layout.of(layout), *options)
    summaries.show_fit(trainer.fit_files(inputs, target, ProgressBars(), exclude or ()), target.url)


def adapt(
    inputs: Inputs,
    original: Annotated[str, Option("--from", metavar="URL", help="The model to adapt. It stays as it is.")],
    model: Annotated[str, Option(metavar="URL", help="A new folder for the adapted model.")],
    layout: LayoutFile = None,
    exclude: Exclude = None,
) -> None:
    """Adapt a model to another site or device, from about 100 of its controls."""
    target = Location.of(model)
    trainer = Trainer.adapting(load_bundle(Location.of(original)), Layout.of(layout))
    summaries.show_fit(trainer.fit_files(inputs, target, ProgressBars(), exclude or ()), target.url)
