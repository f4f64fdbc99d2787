"""What an MS model tells its user: a few lines after fitting, and its card."""

from collections.abc import Iterator

from octdx.learning import wording
from octdx.learning.validation import FOLDS
from octdx.learning.wording import Settings
from octdx.schema.pages import Grid, Section
from octdx.stats.disclosure import disclose, disclose_rate

_TESTS = {
    "kolmogorov_smirnov": "Kolmogorov–Smirnov D",
    "f": "F",
    "welch_t": "Welch's t",
    "mann_whitney": "Mann–Whitney U",
}


def describe(settings: Settings) -> dict[str, str]:
    main, training = main_detector(settings), settings["training"]
    overall = main["results"][0]
    facts = {
        "visits": f"{overall['n_cases']:,} with MS, {overall['n_controls']:,} controls, of {main['people']:,} people",
        "not used": ", ".join(
            f"{training[key]:,} visits {why}"
            for key, why in (("unlabelled", "without a label"), ("label_conflicts", "whose eyes' labels conflict"))
            if training[key]
        ),
        "left out": wording.left_out_text(training["left_out"]),
        **{name.replace("_", " "): wording.classifier_text(each) for name, each in detectors_of(settings).items()},
        "adjusted for": wording.covariates_text(main),
        "threshold": wording.threshold_text(main["threshold"], settings["specificity"]),
        "nested AUROC": wording.auroc_text(overall),
        "as in the papers": f"{main['as_in_papers']['auroc']:.3f}, with features chosen on all the data",
        "in screening": screening_text(settings) if main["threshold"] is not None else "",
    }
    return {name: fact for name, fact in facts.items() if fact}


def sections(settings: Settings) -> Iterator[Section]:
    main, facts = main_detector(settings), describe(settings)
    yield Section("Data", _data(settings))
    methods = " ".join(f"With {name}: {facts[name]}." for name in ("both eyes", "one eye") if name in facts)
    yield Section(
        "Method",
        f"{methods} Adjusted for: {facts['adjusted for']}. The score is in the controls' SDs above their mean. "
        f"Threshold: {facts['threshold']}.",
    )
    yield _results(settings)
    if "sensitivity" in main["results"][0]:
        yield _confusion(main)
    if "in screening" in facts:
        yield Section("In screening", f"A flag is no diagnosis: {facts['in screening']}.")
    yield _ranking(main)


def detectors_of(settings: Settings) -> dict[str, Settings]:
    """The main one first."""
    return dict(sorted(settings["detectors"].items()))


def main_detector(settings: Settings) -> Settings:
    return next(iter(detectors_of(settings).values()))


def _data(settings: Settings) -> str:
    main, training = main_detector(settings), settings["training"]
    cases, controls = (disclose(main["results"][0][key]) for key in ("n_cases", "n_controls"))
    text = f"{cases} visits with MS and {controls} control visits, of {disclose(main['people'])} people."
    if kinds := [f"{disclose(eyes)} {code}" for code, eyes in training["exclusions"].items() if eyes]:
        text += f" Among their eyes are some that the paper left out: {', '.join(kinds)}."
    if training["controls_with_rule"]:
        share = disclose_rate(training["controls_meeting_rule"], training["controls_with_rule"])
        text += f" Controls who meet the inter-eye rule: {'under 5 visits' if share == '-' else share}."
    return text


def _results(settings: Settings) -> Section:
    main = main_detector(settings)
    rows = [
        ("nested", name.replace("_", " "), figures["group"], *wording.performance_cells(figures))
        for name, detector in detectors_of(settings).items()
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


def _confusion(main: Settings) -> Section:
    rows = []
    for figures in main["results"]:
        for truth, total, flagged in zip(
            ("MS", "control"), (figures["n_cases"], figures["n_controls"]), wording.flagged_counts(figures), strict=True
        ):
            rows.append((figures["group"], truth, disclose(flagged or 0), disclose(total - (flagged or 0))))
    text = "Visits in nested validation, averaged over its repeats."
    return Section("Confusion matrix by sex", text, [Grid(("people", "label", "flagged", "not flagged"), rows)])


def screening_text(settings: Settings) -> str:
    return wording.screening_text("MS", main_detector(settings)["results"][0], settings)


def _ranking(main: Settings) -> Section:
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
