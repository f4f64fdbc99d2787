"""What a glaucoma model tells its user: a few lines after fitting, and its card."""

from collections.abc import Iterator

from octdx.learning import wording
from octdx.learning.validation import FOLDS
from octdx.learning.wording import Settings
from octdx.schema.pages import Grid, Section
from octdx.stats.disclosure import disclose

_METHODS = {
    "paper": "the longest run, in degrees, below the controls' 5th centile",
    "pattern": "the log likelihood ratio of glaucomatous patterns of loss against healthy variation",
}


def describe(settings: Settings) -> dict[str, str]:
    training, protocol = settings["training"], settings["protocol"]
    controls = "original controls" if "adaptation" in settings else "controls"
    facts = {controls: f"{training['controls']:,} eyes of {training['people']:,} people"}
    if training["assumed_healthy"]:
        facts["unlabelled"] = (
            f"{training['assumed_healthy']:,} taken as healthy, {training['unlabelled_left_out']:,} set aside"
        )
    elif training["unlabelled_left_out"]:
        facts["unlabelled"] = f"{training['unlabelled_left_out']:,} eyes, which were not used"
    if training["cases"]:
        facts["cases"] = f"{training['cases']:,} eyes"
    facts["input"] = f"{protocol['form_name']}, on the {protocol['scan_diameter_mm']} mm circle"
    facts["covariates"] = ", ".join(settings["covariates"]) or "none, so nothing is compensated"
    if protocol["form_name"] == "sectors":
        known = protocol["sector_convention"]
        facts["sector convention"] = f"{known}°" if known else "not known, so the model cannot score profiles"
    if training["covariates_left_out"]:
        facts["not used"] = f"{', '.join(training['covariates_left_out'])} (constant, or mostly empty)"
    facts["threshold"] = wording.threshold_text(settings["threshold"], settings["specificity"])
    if "auroc" in (overall := _overall(settings)):
        facts["out-of-fold AUROC"] = f"{overall['auroc']:.3f}"
    if "adaptation" in settings:
        facts["adapted"] = _adaptation(settings["adaptation"])
    return facts


def sections(settings: Settings, method: str) -> Iterator[Section]:
    training, facts = settings["training"], describe(settings)
    data = f"{disclose(training['controls'])} control eyes of {disclose(training['people'])} people"
    data += f", and {disclose(training['cases'])} eyes with glaucoma. Input: {facts['input']}."
    if "sector convention" in facts:
        data += f" Sector convention: {facts['sector convention']}."
    if training["assumed_healthy"]:
        data += f" {disclose(training['assumed_healthy'])} of the controls had no label, and were chosen by the model."
    ranges = [
        ("sex (1 is F)" if name == "sex" else name, *(f"{held[key]:.2f}" for key in ("mean", "sd", "low", "high")))
        for name, held in settings["covariates"].items()
    ]
    yield Section("Data", data, [Grid(("covariate", "mean", "SD", "lowest", "highest"), ranges)])
    yield Section(
        "Method",
        f"Thickness is compensated for the covariates. The score is {_METHODS[method]}. "
        f"Threshold: {facts['threshold']}.",
    )
    if "adaptation" in settings:
        yield Section("Adaptation", f"Adapted {facts['adapted']}. The other sections describe the original fit.")
    yield _results(settings["validation"])
    if settings["threshold"] is not None:
        yield Section("In screening", _screening(settings))


def _overall(settings: Settings) -> Settings:
    """The model's figures for all labelled eyes, if there were any."""
    return next(iter(settings["validation"]["results"]), {})


def _adaptation(adaptation: Settings) -> str:
    controls = adaptation["controls"]
    text = f"on {disclose(controls)} control eyes that read {adaptation['reads_thicker_by']:+.1%} against the original"
    if adaptation["flagged_before"] is None:
        return text
    before, after = (disclose(adaptation[key]) for key in ("flagged_before", "flagged_after"))
    return f"{text}; {before} of them were flagged before, and {after} out of fold after"


def _results(validation: Settings) -> Section:
    title = "Out-of-fold results"
    if not validation["results"]:
        return Section(title, "No eye had a label, so the model has not been validated.")
    rows = [(row["group"], row["variant"], *wording.performance_cells(row)) for row in validation["results"]]
    text = (
        f"{FOLDS} folds, split by person. Each eye's norms and threshold were set without its person. "
        "Raw is the paper's rule without compensation."
    )
    return Section(title, text, [Grid(("axial length", "variant", *wording.PERFORMANCE_HEADS), rows)])


def _screening(settings: Settings) -> str:
    validation = settings["validation"]
    overall = _overall(settings)
    specificity, prevalence = overall.get("specificity", settings["specificity"]), validation["prevalence"]
    if validation.get("healthy_pairs_flagged", 0) >= 5:
        referred, basis = validation["healthy_pairs_flagged"] / validation["healthy_pairs"], "measured out of fold"
    else:
        referred, basis = 1 - specificity**2, "taking a person's eyes as independent, which gives the most"
    ppv = wording.ppv_text(overall, specificity, settings["training"]["controls"], prevalence)
    return (
        f"About {5 * round(200 * referred)} in 1,000 people with two healthy eyes are falsely referred ({basis}). "
        f"If {100 * prevalence:g}% of eyes have glaucoma, the share of flagged eyes that have it (PPV) is {ppv}."
    )
