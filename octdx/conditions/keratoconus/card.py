"""Describes a keratoconus model to its user, in a few lines after fitting and on its card."""

from collections.abc import Callable, Iterator, Sequence

from octdx.conditions.keratoconus.columns import STAGES
from octdx.conditions.keratoconus.settings import KeratoconusSettings, KeratoconusTraining, KeratoconusValidation
from octdx.learning import wording
from octdx.learning.validation import FOLDS
from octdx.schema.pages import Grid, Section
from octdx.stats.disclosure import disclose, disclose_rate


def describe(settings: KeratoconusSettings) -> dict[str, str]:
    stager, training, validation = settings["stager"], settings["training"], settings["validation"]
    detection = validation["detection"][0]
    facts = {
        "eyes": _eyes(training, "{:,}".format),
        "not used": ", ".join(f"{eyes:,} {code}" for code, eyes in training["not_used"].items() if eyes),
        "set aside": wording.set_aside_text(training["set_aside"], "eyes"),
        "left out": wording.left_out_text(training["left_out"]),
        "classifier": wording.classifier_text(stager),
        "stages": _missing_stages(stager["stages"]),
        "flags": _rule(settings),
        "out of fold": wording.out_of_fold_text(detection),
        "nested accuracy": f"{validation['accuracy']:.1%}" if "accuracy" in validation else "",
        "nested AUROC": f"{wording.auroc_text(detection)}, for any keratoconus" if "auroc" in detection else "",
    }
    return {name: fact for name, fact in facts.items() if fact}


def sections(settings: KeratoconusSettings) -> Iterator[Section]:
    facts, training, validation = describe(settings), settings["training"], settings["validation"]
    not_used = ", ".join(f"{disclose(eyes)} {code}" for code, eyes in training["not_used"].items() if eyes)
    data = f"Eyes: {_eyes(training, disclose)}." + (f" Not used: {not_used}." if not_used else "")
    yield Section("Data", data + wording.training_text(training, "eyes"))
    score = "the expected stage" if len(settings["stager"]["stages"]) > 1 else "in healthy SDs towards keratoconus"
    stages = f" Stages: {facts['stages']}." if "stages" in facts else ""
    method = f"Classifier: {facts['classifier']}. The score is {score}. Flags: {facts['flags']}.{stages}"
    yield Section("Method", method + wording.severe_text("change", settings["severe"]))
    detection = [(row["index"], row["eyes"], *wording.performance_cells(row)) for row in validation["detection"]]
    yield Section(
        "Detection of any keratoconus",
        f"{validation['repeats']} × {FOLDS} folds, split by person. Features and threshold were chosen anew "
        "in each, and AUROC is averaged over the folds. The device's CBI and TBI are never features.",
        [Grid(("index", "eyes", *wording.PERFORMANCE_HEADS), detection)],
    )
    if "confusion" in validation:
        yield from _staging(validation)
    if settings["stager"]["cut_offs"] or settings["stager"]["threshold"] is not None:
        overall, prevalence = validation["detection"][0], settings["prevalence"]
        specificity = overall.get("specificity", settings["specificity"])
        ppv = wording.ppv_text(overall, specificity, training["eyes"][0], prevalence)
        yield Section(
            "In screening",
            f"If {100 * prevalence:g}% of eyes have keratoconus, the share of the flagged that have it (PPV) is {ppv}.",
        )


def _eyes(training: KeratoconusTraining, show: Callable[[int], str]) -> str:
    counts = ", ".join(f"{show(eyes)} {stage}" for stage, eyes in zip(STAGES, training["eyes"], strict=True) if eyes)
    return f"{counts}, of {show(training['people'])} people"


def _missing_stages(seen: Sequence[int]) -> str:
    if seen == [0]:
        return "none: fitted on healthy eyes, so `stage` is null"
    unseen = [name for stage, name in enumerate(STAGES) if stage not in seen]
    return f"never {' or '.join(unseen)}, which the data lacks" if unseen else ""


def _rule(settings: KeratoconusSettings) -> str:
    if cut_offs := settings["stager"]["cut_offs"]:
        return f"a stage above 0, by the cut-offs {', '.join(f'{each:.2f}' for each in cut_offs)}"
    return wording.threshold_text(settings["stager"]["threshold"], settings["specificity"])


def confusion_section(title: str, text: str, confusion: Sequence[Sequence[int]]) -> Section:
    right, eyes = sum(row[at] for at, row in enumerate(confusion)), sum(map(sum, confusion))
    rows = [(stage, *map(disclose, row)) for stage, row in zip(STAGES, confusion, strict=True) if any(row)]
    heads = ("label", *(f"staged {stage}" for stage in STAGES))
    return Section(title, f"{text} Accuracy: {disclose_rate(right, eyes)}.", [Grid(heads, rows)])


def _staging(validation: KeratoconusValidation) -> Iterator[Section]:
    yield confusion_section(
        "Confusion matrix", "Eyes in those folds, averaged over the repeats.", validation["confusion"]
    )
    rows = []
    for row in validation["stages"]:
        (found, wrong), others = wording.flagged_counts(row), row["n_controls"]
        specificity = disclose_rate(others - (wrong or 0), others)
        rows.append((row["stage"], disclose_rate(found or 0, row["n_cases"]), specificity, wording.auroc_text(row)))
    heads = ("stage", "sensitivity", "specificity", "AUROC (95% interval)")
    yield Section("Each stage", "Against the others. AUROC is that of the stage's probability.", [Grid(heads, rows)])
    importances = [
        (row["feature"], f"{100 * row['accuracy_lost']:.1f}", f"{row['chosen']:.0%}")
        for row in sorted(validation["importances"], key=lambda row: -row["accuracy_lost"])
    ]
    yield Section(
        "Feature importances",
        "The accuracy that is lost when held-out eyes swap their values. Features that go together hide each other's.",
        [Grid(("feature", "points of accuracy", "folds that chose it"), importances)],
    )
