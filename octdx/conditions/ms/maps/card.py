"""Describes an MS model on maps to its user, in a few lines after fitting and on its card."""

from collections.abc import Iterator

from octdx.conditions.ms.maps.columns import BACKBONE_WEIGHTS, BACKBONES, LOPEZ_DORADO, ORTIZ
from octdx.conditions.ms.settings import ONE_EYE, MapSettings, main_detector, main_first
from octdx.learning import wording
from octdx.learning.validation import FOLDS
from octdx.schema.pages import Grid, Section
from octdx.stats.disclosure import disclose

_NETWORKS = {
    LOPEZ_DORADO: "two blocks of convolution and pooling, on the regions that Cohen's d selects",
    ORTIZ: "two convolutions, on 8 × 8 cells of the layers with the best AUROC",
}
_RANKINGS = {"auroc": "AUROC", "difference_auroc": "AUROC of the eyes' difference", "largest_d": "largest Cohen's d"}


def describe(settings: MapSettings) -> dict[str, str]:
    main, single = main_detector(settings["detectors"]), settings["detectors"][ONE_EYE]
    overall, of_eyes = main["results"][0], single["results"][0]
    protocols = {**single["flattering"], "person-wise": of_eyes}
    facts = {
        "scans": f"{of_eyes['n_cases']:,} with MS, {of_eyes['n_controls']:,} controls, of {single['people']:,} people",
        "not used": ", ".join(f"{count:,} {what}" for what, count in settings["not_used"].items() if count),
        "set aside": wording.set_aside_text(settings["training"]["set_aside"], "scans"),
        "maps": _maps(settings),
        "network": _network(settings),
        "threshold": wording.threshold_text(main["threshold"], settings["specificity"]),
        "out of fold": wording.out_of_fold_text(overall),
        "person-wise AUROC": wording.auroc_text(overall),
        **{name: wording.auroc_text(figures) for name, figures in main["baselines"].items()},
        "single eyes": ", ".join(f"{figures['auroc']:.3f} {name}" for name, figures in protocols.items()),
        "in screening": wording.screening_text("MS", overall, settings) if main["threshold"] is not None else "",
    }
    return {name: fact for name, fact in facts.items() if fact}


def sections(settings: MapSettings) -> Iterator[Section]:
    facts, single = describe(settings), settings["detectors"][ONE_EYE]
    cases, controls = (disclose(single["results"][0][key]) for key in ("n_cases", "n_controls"))
    set_aside = wording.set_aside_text(settings["training"]["set_aside"], "scans", disclose)
    yield Section(
        "Data",
        f"{cases} scans with MS and {controls} control scans, of {disclose(single['people'])} people. "
        f"Maps: {facts['maps']}." + (f" Set aside: {set_aside}." if set_aside else ""),
    )
    yield Section(
        "Method",
        f"Network: {facts['network']}. The model averages the {FOLDS} networks of the person-wise folds. Nothing is "
        "adjusted for age or sex. The score is in the controls' SDs above their mean. A network finds only the pattern "
        "that it was trained on, so a layer far thinner than in the controls, or a diffuse loss in all inner layers, "
        "also gives a high score. The figures below are of the networks alone. "
        f"Threshold: {facts['threshold']}.",
    )
    yield _results(settings)
    if "in screening" in facts:
        yield Section("In screening", f"A flag is no diagnosis: {facts['in screening']}.")
    yield _ranking(settings)


def _maps(settings: MapSettings) -> str:
    return "{}, with {} rows and {} columns".format(", ".join(settings["layers"]), *settings["size"])


def _network(settings: MapSettings) -> str:
    if (method := settings["network"]) in _NETWORKS:
        return _NETWORKS[method]
    weights = "the weights given" if settings["pretrained"] else f"random weights, as {BACKBONE_WEIGHTS} was not set"
    return f"a head on a fixed {BACKBONES[method]} for the IR-SLO image and three layers, with {weights}"


def _results(settings: MapSettings) -> Section:
    rows = [
        (protocol, eyes.replace("_", " "), *wording.performance_cells(figures))
        for eyes, each in main_first(settings["detectors"]).items()
        for protocol, figures in {"person-wise": each["results"][0], **each["flattering"], **each["baselines"]}.items()
    ]
    text = (
        f"The result is the first row. Each row has {FOLDS} folds, with the regions, layers and scaling chosen anew "
        "in each, and AUROC averaged over them. Eye-wise folds let a network learn from the other eye of a person "
        "whom it is tested on, and record-wise folds from another scan of the same eye: those rows show how far that "
        "misleads. The whole-map mean is that of the best layer. If age alone does well, the network may have "
        "learnt age."
    )
    return Section("Validation", text, [Grid(("protocol", "eyes", *wording.PERFORMANCE_HEADS), rows)])


def _ranking(settings: MapSettings) -> Section:
    ranking, layers = settings["ranking"], settings["layers"]
    shown = [name for name in _RANKINGS if name in ranking]
    best_first = sorted(range(len(layers)), key=lambda at: -ranking["auroc"][at])
    rows = [(layers[at], *(f"{ranking[name][at]:.3f}" for name in shown)) for at in best_first]
    text = "On all the training data. AUROC is the mean over a layer's best tenth of cells, so it flatters every layer."
    return Section("Layers", text, [Grid(("layer", *map(_RANKINGS.__getitem__, shown)), rows)])
