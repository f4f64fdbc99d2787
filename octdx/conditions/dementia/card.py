"""Describes a dementia model to its user, in a few lines after fitting and on its card."""

from collections.abc import Iterator, Mapping

from octdx.conditions.dementia.settings import DementiaSettings, EigenbrainSettings, PaperProtocol
from octdx.learning import wording
from octdx.learning.validation import FOLDS
from octdx.schema.pages import Grid, Section
from octdx.stats.disclosure import disclose

_ONE_PERSON = 1 / 3  # of an eigenbrain's variance: from here on it looks much like that person's slice
_PAPER_HEADS = {"accuracy": "accuracy", "ppv": "precision", "sensitivity": "recall", "mcc": "MCC", "auroc": "AUROC"}


def describe(settings: DementiaSettings) -> dict[str, str]:
    detector, training, validation = settings["detector"], settings["training"], settings["validation"]
    overall, results = validation["results"][0], {each["group"]: each for each in validation["results"]}
    facts = {
        "visits": f"{overall['n_cases']:,} with dementia, {overall['n_controls']:,} controls, "
        f"of {training['people']:,} people",
        "not used": f"{training['unlabelled']:,} visits without a label" * bool(training["unlabelled"]),
        "set aside": wording.set_aside_text(training["set_aside"], "visits"),
        "left out": wording.left_out_text(training["left_out"]),
        "classifier": wording.classifier_text(detector),
        "adjusted for": wording.covariates_text(detector),
        "imputed": wording.imputed_text(training["imputed"]),
        "eigenbrains": _eigenbrains(settings["eigenbrains"]),
        "orientation": "assumed for Analyze volumes: look at one in a viewer" * bool(training["orientation_assumed"]),
        "threshold": wording.threshold_text(detector["threshold"], settings["specificity"]),
        "out of fold": wording.out_of_fold_text(overall),
        "nested AUROC": wording.auroc_text(overall),
    }
    for age in validation["age_alone"]:
        name = "nested AUROC" if age["group"] == "all" else age["group"]
        facts[name] = f"{wording.auroc_text(results[age['group']])}; age alone gives {wording.auroc_text(age)}"
    for each in settings["as_in_paper"]["results"] if "as_in_paper" in settings else ():
        name = f"as in the paper, {each['group']}".removesuffix(", all")
        figures = f"accuracy {each['accuracy']:.3f}, MCC {each['mcc']:z.3f}"
        facts[name] = figures if each["features"] == "all" else f"{facts[name]}; {each['features']}: {figures}"
    if detector["threshold"] is not None:
        facts["in screening"] = wording.screening_text("dementia", overall, settings)
    return {name: fact for name, fact in facts.items() if fact}


def sections(settings: DementiaSettings) -> Iterator[Section]:
    facts, validation = describe(settings), settings["validation"]
    cases, controls = (disclose(validation["results"][0][key]) for key in ("n_cases", "n_controls"))
    people = disclose(settings["training"]["people"])
    data = f"{cases} visits with dementia and {controls} control visits, of {people} people."
    yield Section("Data", data + wording.training_text(settings["training"], "visits"))
    shown = ("classifier", "left out", "adjusted for", "eigenbrains", "orientation", "threshold")
    method = " ".join(f"{name.capitalize()}: {facts[name]}." for name in shown if name in facts)
    method += wording.severe_text("atrophy", settings["severe"])
    yield Section("Method", f"{method} The score is in the controls' SDs above their mean.")
    rows = [
        (score, figures["group"], *wording.performance_cells(figures))
        for score, results in (("the model", validation["results"]), ("age alone", validation["age_alone"]))
        for figures in results
    ]
    text = (
        f"{validation['repeats']} × {FOLDS} folds, split by person, with any adjustment and eigenbrains, the "
        "classifier and the threshold found anew in each. Where controls are younger than cases, age alone tells them "
        "apart, so judge the model by what it adds to age among the old."
    )
    yield Section("Validation", text, [Grid(("score", "people", *wording.PERFORMANCE_HEADS), rows)])
    if "as_in_paper" in settings:
        yield _as_in_paper(settings["as_in_paper"])
    if "in screening" in facts:
        yield Section("In screening", f"A flag is no diagnosis: {facts['in screening']}.")


def _eigenbrains(eigenbrains: Mapping[str, EigenbrainSettings]) -> str:
    if not eigenbrains:
        return ""
    chosen = " and ".join(f"{plane} component {each['number']}" for plane, each in sorted(eigenbrains.items()))
    share = max(each["largest_share"] for each in eigenbrains.values())
    text = (
        f"{chosen}. Each is a weighted sum of training slices, of which one gives at most {share:.0%} of its variance"
    )
    if share >= _ONE_PERSON:
        text += ". That comes close to holding a patient's image, so keep the model as you keep their data"
    return text


def _as_in_paper(paper: PaperProtocol) -> Section:
    rows = [
        (each["group"], each["features"], *(f"{each[name]:z.3f}" for name in _PAPER_HEADS)) for each in paper["results"]
    ]
    text = (
        f"Means over {paper['shuffles']} × 10 folds, flagging at the SVM's own boundary and not at the model's "
        "threshold. Each row is fitted on its own people and features. Age alone has a Gaussian kernel."
    )
    return Section("As in the paper", text, [Grid(("people", "features", *_PAPER_HEADS.values()), rows)])
