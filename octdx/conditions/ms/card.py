"""Describes an MS model to its user, in a few lines after fitting and on its card."""

from collections.abc import Iterator

from octdx.conditions.ms.settings import MSDetectorSettings, MSSettings, main_detector, main_first
from octdx.learning import wording
from octdx.learning.validation import FOLDS
from octdx.schema.pages import Grid, Section
from octdx.stats.disclosure import disclose, disclose_rate

_TESTS = {
    "kolmogorov_smirnov": "Kolmogorov–Smirnov D",
    "f": "F",
    "welch_t": "Welch's t",
    "mann_whitney": "Mann–Whitney U",
}


def describe(settings: MSSettings) -> dict[str, str]:
    main, training = main_detector(settings["detectors"]), settings["training"]
    overall = main["results"][0]
    not_used = {"without a label": training["unlabelled"], "whose eyes' labels conflict": training["label_conflicts"]}
    facts = {
        "visits": f"{overall['n_cases']:,} with MS, {overall['n_controls']:,} controls, of {main['people']:,} people",
        "not used": ", ".join(f"{count:,} visits {why}" for why, count in not_used.items() if count),
        "set aside": wording.set_aside_text(training["set_aside"], "visits"),
        "left out": wording.left_out_text(training["left_out"]),
        **{
            name.replace("_", " "): wording.classifier_text(each)
            for name, each in main_first(settings["detectors"]).items()
        },
        "adjusted for": wording.covariates_text(main),
        "imputed": wording.imputed_text(training["imputed"]),
        "threshold": wording.threshold_text(main["threshold"], settings["specificity"]),
        "out of fold": wording.out_of_fold_text(overall),
        "nested AUROC": wording.auroc_text(overall),
        "as in the papers": f"{main['as_in_papers']['auroc']:.3f}, with features chosen on all the data",
        "in screening": wording.screening_text("MS", overall, settings) if main["threshold"] is not None else "",
    }
    return {name: fact for name, fact in facts.items() if fact}


def sections(settings: MSSettings) -> Iterator[Section]:
    main, facts = main_detector(settings["detectors"]), describe(settings)
    yield Section("Data", _data(settings))
    methods = " ".join(f"With {name}: {facts[name]}." for name in ("both eyes", "one eye") if name in facts)
    yield Section(
        "Method",
        f"{methods} Adjusted for: {facts['adjusted for']}. The score is in the controls' SDs above their mean. "
        f"Threshold: {facts['threshold']}.{wording.severe_text('thinning', settings['severe'])}",
    )
    yield _results(settings)
    if "sensitivity" in main["results"][0]:
        yield _confusion(main)
    if "in screening" in facts:
        yield Section("In screening", f"A flag is no diagnosis: {facts['in screening']}.")
    yield _ranking(main)


def _data(settings: MSSettings) -> str:
    main, training = main_detector(settings["detectors"]), settings["training"]
    cases, controls = (disclose(main["results"][0][key]) for key in ("n_cases", "n_controls"))
    text = f"{cases} visits with MS and {controls} control visits, of {disclose(main['people'])} people."
    if kinds := [f"{disclose(eyes)} {code}" for code, eyes in training["exclusions"].items() if eyes]:
        text += f" Among their eyes are some that the paper left out: {', '.join(kinds)}."
    if training["controls_with_rule"]:
        share = disclose_rate(training["controls_meeting_rule"], training["controls_with_rule"])
        text += f" Controls who meet the inter-eye rule: {'under 5 visits' if share == '-' else share}."
    return text + wording.training_text(training, "visits")


def _results(settings: MSSettings) -> Section:
    main = main_detector(settings["detectors"])
    rows = [
        ("nested", name.replace("_", " "), figures["group"], *wording.performance_cells(figures))
        for name, detector in main_first(settings["detectors"]).items()
        for figures in detector["results"]
    ]
    rows.append(("as in the papers", rows[0][1], "all", *wording.performance_cells(main["as_in_papers"])))
    text = (
        f"The result is the nested figure: {main['repeats']} × {FOLDS} folds, split by person, with the adjustment, "
        "features, classifier and threshold chosen anew in each, and AUROC averaged over the folds. The papers choose "
        "features on all the data, leave out one record at a time, pool the scores and flag at the classifier's own "
        "boundary. That row shows how far this misleads."
    )
    return Section("Validation", text, [Grid(("protocol", "eyes", "people", *wording.PERFORMANCE_HEADS), rows)])


def _confusion(main: MSDetectorSettings) -> Section:
    rows = []
    for figures in main["results"]:
        for truth, total, flagged in zip(
            ("MS", "control"), (figures["n_cases"], figures["n_controls"]), wording.flagged_counts(figures), strict=True
        ):
            rows.append((figures["group"], truth, disclose(flagged or 0), disclose(total - (flagged or 0))))
    text = "Visits in nested validation, averaged over its repeats."
    return Section("Confusion matrix by sex", text, [Grid(("people", "label", "flagged", "not flagged"), rows)])


def _ranking(main: MSDetectorSettings) -> Section:
    rows = [
        (
            row["feature"],
            f"{max(row['auroc'], 1 - row['auroc']):.3f}",
            *("{:.4g} ± {:.3g}".format(*row[group]) for group in ("controls", "cases")),
            *("{:.4g} (p = {:.2g})".format(*row[test]) if test in row else "-" for test in _TESTS),
        )
        for row in main["ranking"]
    ]
    text = (
        "Every feature as measured, on all the training data, by AUROC in the direction in which it differs. "
        "p is two-sided, takes visits as independent, and is not corrected for the number of tests."
    )
    return Section(
        "Ranking and group comparisons", text, [Grid(("feature", "AUROC", "controls", "MS", *_TESTS.values()), rows)]
    )
