"""What a glaucoma model tells its user: a few lines after fitting, and its card."""

from collections.abc import Callable, Iterator

from octdx.conditions.glaucoma.forms import GCIPL_ALONE, SECTORS
from octdx.conditions.glaucoma.norms import SEVERE_SHARE
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.settings import (
    CONTROLS_KEPT,
    Adaptation,
    FormSettings,
    GlaucomaSettings,
    GlaucomaTraining,
)
from octdx.learning import wording
from octdx.learning.sample import SampleSize
from octdx.learning.validation import FOLDS
from octdx.schema.pages import Grid, Section
from octdx.stats.disclosure import disclose

_METHODS = {
    "paper": "the longest run, in degrees, below the controls' 5th centile, or for a single mean the µm below it",
    "pattern": "the log likelihood ratio of glaucomatous patterns of loss against healthy variation",
}
_UNLABELLED = {
    "assumed healthy": "as was asked for",
    "unlike the controls": "since the labelled controls do not stand for them",
    "not needed": "since the labelled controls stand for them",
    "patients": "since they look like a clinic's patients",
}
_REFERRED_CASES = "of the labelled cases, which flatters it if only the referred were examined"
_ABOUT_SAMPLE = (
    "Every count on this card is the sample's. Where labelled people, people with repeat visits or long eyes are rare, "
    "it takes extra ones. The thresholds, and each row of results, use only as many as keep the input's proportions, "
    "so the rows' counts need not add up."
)


def describe(settings: GlaucomaSettings) -> dict[str, str]:
    """Return the lines that `fit` prints. They stay on the user's terminal, so their counts are exact."""
    training, (finest, *others) = settings["training"], settings["forms"]
    protocol, is_adapted = _protocol(finest), "adaptation" in settings
    facts = {}
    if sample := training.get("sample"):
        facts[f"{'original ' * is_adapted}sample"] = _sample(sample, "{:,}".format)
    facts[f"{'original ' * is_adapted}controls"] = f"{training['controls']:,} eyes of {training['people']:,} people"
    if set_aside := (settings["adaptation"] if is_adapted else training)["set_aside"]:
        facts["set aside"] = f"{set_aside:,} control eye{'s' * (set_aside > 1)} with plain disease or a failed scan"
    if training["likely_diseased"] and not is_adapted:
        facts["left out"] = f"{training['likely_diseased']:,} more, to allow for milder undiagnosed disease"
    if training["assumed_healthy"]:
        used, left_out = training["assumed_healthy"], training["unlabelled_left_out"]
        facts["unlabelled"] = f"{used:,} taken as healthy and {left_out:,} not, {_UNLABELLED[training['unlabelled']]}"
    elif training["unlabelled_left_out"]:
        facts["unlabelled"] = f"{training['unlabelled_left_out']:,} eyes not used{_why_unused(training)}"
    if training["cases"]:
        facts["cases"] = f"{training['cases']:,} eyes"
    facts["input"] = _input(protocol)
    if others:
        facts["also scores"] = ", ".join(_protocol(each).name for each in others)
    facts["covariates"] = ", ".join(finest["covariates"]) or "none, so nothing is compensated"
    if imputed := {name: share for name, share in training["imputed"].items() if share}:
        facts["imputed"] = wording.imputed_text(imputed)
    if protocol.form == SECTORS:
        known = protocol.sector_convention
        facts["sector convention"] = f"{known}°" if known else "not known, so the model cannot score profiles"
    if training["covariates_left_out"]:
        facts["not used"] = f"{', '.join(training['covariates_left_out'])} (constant, or mostly empty)"
    facts["threshold"] = wording.threshold_text(finest["threshold"], settings["specificity"])
    facts |= _out_of_fold(settings)
    if is_adapted:
        facts["adapted"] = _adaptation(settings["adaptation"])
    return facts


def describe_method(settings: GlaucomaSettings, method: str) -> str:
    finest = settings["forms"][0]
    covariates = " and ".join(", ".join(finest["covariates"]).rsplit(", ", 1)) or "no covariate"
    text = (
        f"Thickness ({_input(_protocol(finest)).replace('_', ' ')}) was compensated for {covariates}, by octdx's own "
    )
    text += "reconstruction of the published method. "
    text += f"The score was {_METHODS[method]}."
    if finest["flags_severe_loss"]:
        text += f" A mean {1 - SEVERE_SHARE:.0%} or more below the eye's norm was always flagged."
    return text


def sections(settings: GlaucomaSettings, method: str) -> Iterator[Section]:
    """Yield the card's sections. A card may be shared, so its counts are rounded."""
    finest = settings["forms"][0]
    yield _data(settings)
    text = f"Thickness is compensated for the covariates. The score is {_METHODS[method]}. "
    text += f"Threshold: {wording.threshold_text(finest['threshold'], settings['specificity'])}."
    if finest["flags_severe_loss"]:
        text += f" A mean {1 - SEVERE_SHARE:.0%} or more below the eye's norm is always flagged."
    yield Section("Method", text)
    if "adaptation" in settings:
        text = f"Adapted {_adaptation(settings['adaptation'])}. The other sections describe the original fit."
        yield Section("Adaptation", text)
    yield _results(settings)
    if len(settings["forms"]) > 1:
        yield _forms(settings["forms"])
    if finest["threshold"] is not None:
        yield Section("In screening", _screening(settings))


def _protocol(form: FormSettings) -> Protocol:
    return Protocol(**form["protocol"])


def _input(protocol: Protocol) -> str:
    if protocol.form == GCIPL_ALONE:
        return "gcipl"
    return f"{protocol.form_name}, on the {protocol.scan_diameter_mm} mm circle{', with gcipl' * protocol.with_gcipl}"


def _sample(size: SampleSize, count: Callable[[int], str]) -> str:
    scans = f"{count(size['scans'])} of the {count(size['of_scans'])} usable scans"
    return f"{scans}, from {count(size['people'])} of the {count(size['of_people'])} people"


def _why_unused(training: GlaucomaTraining) -> str:
    return f", {_UNLABELLED['patients']}" if training["unlabelled"] == "patients" else ""


def _out_of_fold(settings: GlaucomaSettings) -> dict[str, str]:
    figures, training, facts = settings["forms"][0]["figures"], settings["training"], {}
    kept = next((row for row in settings["validation"]["results"] if row["group"] == CONTROLS_KEPT), None)
    for name, title, style in (
        ("auroc", "AUROC", ".3f"),
        ("sensitivity", "sensitivity", ".1%"),
        ("specificity", "specificity", ".1%"),
    ):
        if name in figures:
            text = f"{figures[name]:{style}}"
            if name == "sensitivity" and training["assumed_healthy"]:
                text += f" {_REFERRED_CASES}"
            elif name != "sensitivity" and kept and training["set_aside"]:
                text += f", or {kept[name]:{style}} without the controls left out"
            facts[f"out-of-fold {title}"] = text
    return facts


def _data(settings: GlaucomaSettings) -> Section:
    training, finest, facts = settings["training"], settings["forms"][0], describe(settings)
    text = f"{disclose(training['controls'])} control eyes of {disclose(training['people'])} people"
    text += f", and {disclose(training['cases'])} eyes with glaucoma. Input: {facts['input']}."
    if "sector convention" in facts:
        text += f" Sector convention: {facts['sector convention']}."
    if finest["flags_severe_loss"]:
        text += f" Control eyes set aside for plain disease or a failed scan: {disclose(training['set_aside'])}."
    if training["likely_diseased"]:
        text += f" Left out to allow for milder undiagnosed disease: {disclose(training['likely_diseased'])} more."
    if training["assumed_healthy"]:
        why = _UNLABELLED[training["unlabelled"]]
        text += f" {disclose(training['assumed_healthy'])} of the controls had no label, and were taken in {why}."
    elif training["unlabelled_left_out"]:
        text += (
            f" {disclose(training['unlabelled_left_out'])} eyes without a label were not used{_why_unused(training)}."
        )
    if sample := training.get("sample"):
        text += f" The model learnt from a sample: {_sample(sample, disclose)}. {_ABOUT_SAMPLE}"
    imputed = training["imputed"]
    ranges = [
        (
            "sex (1 is F)" if name == "sex" else name,
            *(f"{held[key]:.2f}" for key in ("mean", "sd", "low", "high")),
            wording.imputed_text({"": imputed[name]}).strip() if name in imputed else "-",
        )
        for name, held in finest["covariates"].items()
    ]
    return Section("Data", text, [Grid(("covariate", "mean", "SD", "lowest", "highest", "imputed"), ranges)])


def _adaptation(adaptation: Adaptation) -> str:
    controls = adaptation["controls"]
    text = f"on {disclose(controls)} control eyes that read {adaptation['reads_thicker_by']:+.1%} against the original"
    if adaptation["set_aside"]:
        text += f", with {disclose(adaptation['set_aside'])} more set aside"
    if sample := adaptation.get("sample"):
        text += f", from a sample ({_sample(sample, disclose)})"
    before, after = adaptation["flagged_before"], adaptation["flagged_after"]
    if before is None or after is None:
        return text
    return f"{text}; {disclose(before)} of them were flagged before, and {disclose(after)} out of fold after"


def _results(settings: GlaucomaSettings) -> Section:
    title, results = "Out-of-fold results", settings["validation"]["results"]
    if not results:
        return Section(title, "No eye had a label, so the model has not been validated.")
    rows = [(row["group"], row["variant"], *wording.performance_cells(row)) for row in results]
    text = (
        f"{FOLDS} folds, split by person. Each eye's norms and threshold were set without its person. "
        "Compensated is the paper's rule, and raw is that rule without compensation. Controls that were left out "
        "count as they are labelled, except in the rows that say otherwise."
    )
    if settings["training"]["assumed_healthy"]:
        text += f" Sensitivity is that {_REFERRED_CASES}."
    return Section(title, text, [Grid(("eyes", "variant", *wording.PERFORMANCE_HEADS), rows)])


def _forms(forms: list[FormSettings]) -> Section:
    rows = [
        (
            f"{_protocol(each).name}{' (approximated)' * each['is_approximate']}",
            "none" if each["threshold"] is None else f"{each['threshold']:.2f}",
            *(wording.performance_cells(each["figures"]) if each["figures"] else "-" * len(wording.PERFORMANCE_HEADS)),
        )
        for each in forms
    ]
    text = (
        "A scan is scored in the first of these forms that it has. Each has its own norms and threshold. An "
        "approximated form only nearly matches the training scans, and its norms allow for the difference."
    )
    return Section("Forms", text, [Grid(("form", "threshold", *wording.PERFORMANCE_HEADS), rows)])


def _screening(settings: GlaucomaSettings) -> str:
    validation, figures = settings["validation"], settings["forms"][0]["figures"]
    specificity, prevalence = figures.get("specificity", settings["specificity"]), validation["prevalence"]
    if validation.get("healthy_pairs_flagged", 0) >= 5:
        referred, basis = validation["healthy_pairs_flagged"] / validation["healthy_pairs"], "measured out of fold"
    else:
        referred, basis = 1 - specificity**2, "taking a person's eyes as independent, which gives the most"
    ppv = wording.ppv_text(figures, specificity, settings["training"]["controls"], prevalence)
    return (
        f"About {5 * round(200 * referred)} in 1,000 people with two healthy eyes are falsely referred ({basis}). "
        f"If {100 * prevalence:g}% of eyes have glaucoma, the share of flagged eyes that have it (PPV) is {ppv}."
    )
