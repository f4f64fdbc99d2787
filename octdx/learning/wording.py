"""Puts figures and methods into words, for every condition's card. Counts follow disclosure control."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from octdx.learning.calibration import controls_needed
from octdx.learning.settings import ClassifierSettings, ModelSettings, SevereSettings, TrainingSettings
from octdx.stats.disclosure import disclose, disclose_rate

Settings = Mapping[str, Any]  # a model's, or those of a part of it
Figures = Mapping[str, Any]  # as in the `performance` table, without those that are undefined

PERFORMANCE_HEADS = ("cases", "controls", "AUROC (95% interval)", "sensitivity", "controls flagged")


def performance_cells(figures: Figures) -> tuple[str, ...]:
    """Give one row of a table with PERFORMANCE_HEADS."""
    cases, controls = figures["n_cases"], figures["n_controls"]
    found, alarms = flagged_counts(figures)
    return (
        disclose(cases),
        disclose(controls),
        auroc_text(figures),
        "-" if found is None else disclose_rate(found, cases),
        "-" if alarms is None else disclose_rate(alarms, controls),
    )


def flagged_counts(figures: Figures) -> tuple[int | None, int | None]:
    """Count the flagged cases and the flagged controls."""
    return (
        round(figures["sensitivity"] * figures["n_cases"]) if "sensitivity" in figures else None,
        round((1 - figures["specificity"]) * figures["n_controls"]) if "specificity" in figures else None,
    )


def auroc_text(figures: Figures) -> str:
    if min(figures["n_cases"], figures["n_controls"]) < 5 or "auroc" not in figures:
        return "-"
    interval = f" ({figures['auroc_low']:.3f} to {figures['auroc_high']:.3f})" if "auroc_low" in figures else ""
    return f"{figures['auroc']:.3f}{interval}"


def out_of_fold_text(figures: Figures) -> str:
    """State sensitivity and specificity. The text is empty if there was no threshold."""
    return ", ".join(f"{name} {figures[name]:.0%}" for name in ("sensitivity", "specificity") if name in figures)


def set_aside_text(count: int, unit: str, show: Callable[[int], str] = "{:,}".format) -> str:
    """Say how many of the controls' scans were not learnt from. The text is empty if none."""
    return f"{show(count)} of the controls' {unit}, as plainly not healthy" if count else ""


def training_text(training: TrainingSettings, unit: str) -> str:
    """Write a card's sentences on the controls that were set aside and the covariates that were imputed."""
    text = ""
    if set_aside := set_aside_text(training["set_aside"], unit, disclose):
        text += f" Set aside: {set_aside}. They are not learnt from, but they count as controls in the figures below."
    if imputed := imputed_text(training["imputed"]):
        text += f" Imputed in training: {imputed}."
    return text


def severe_text(disease: str, severe: SevereSettings) -> str:
    """Write a card's sentence on the limits that overrule the classifier."""
    if not severe["features"]:
        return ""
    return (
        f" Severe {disease} in {', '.join(severe['features'])} is flagged whatever the classifier gives. "
        "The figures below are of the classifier alone."
    )


def classifier_text(classifier: ClassifierSettings) -> str:
    return f"{classifier['family']} on {', '.join(classifier['features'])}"


def covariates_text(classifier: ClassifierSettings) -> str:
    return ", ".join(each["name"] for each in classifier.get("covariates", ())) or "nothing"


def imputed_text(shares: Mapping[str, float]) -> str:
    """Say for what share of the training scans each covariate was imputed. Whole percents hide small counts."""
    texts = {name: "under 1%" if 0 < share < 0.01 else f"{share:.0%}" for name, share in shares.items()}
    return ", ".join(f"{name} {text}" for name, text in texts.items())


def left_out_text(features: Sequence[str]) -> str:
    return f"{', '.join(features)} (constant, or often empty)" if features else ""


def threshold_text(threshold: float | None, specificity: float) -> str:
    if threshold is None:
        return f"none, so `flagged` will be null. This specificity needs {controls_needed(specificity):,} controls"
    return f"a score above {threshold:.2f}, for {100 * specificity:g}% specificity on out-of-fold controls"


def screening_text(disease: str, figures: Figures, settings: ModelSettings) -> str:
    """State the PPV at a model's specificity and prevalence."""
    # The few controls of a study cannot show that fewer are flagged than the threshold was set for.
    specificity, prevalence = min(settings["specificity"], figures.get("specificity", 1)), settings["prevalence"]
    ppv = ppv_text(figures, specificity, figures["n_controls"], prevalence)
    return f"if {100 * prevalence:g}% of people have {disease}, the share of the flagged who have it (PPV) is {ppv}"


def ppv_text(figures: Figures, specificity: float, controls: int, prevalence: float) -> str:
    """State the share of the flagged that have the disease. No set of controls can show that none is ever flagged."""
    sensitivity = figures.get("sensitivity") if figures.get("n_cases", 0) >= 10 else None
    hits = prevalence * (1 if sensitivity is None else sensitivity)
    alarms = (1 - prevalence) * (1 - min(specificity, 1 - 1 / (controls + 1)))
    ppv = hits / (hits + alarms)
    text = f"{ppv:.0%}" if ppv >= 0.1 else f"{ppv:.1%}"
    return (
        f"at most {text}: there were too few labelled cases or controls to measure sensitivity"
        if sensitivity is None
        else text
    )
