"""Measures a way of fitting a stager by nested validation, for the card."""

from collections.abc import Callable
from typing import Any

import numpy as np

from octdx.conditions.keratoconus.columns import DEVICE_CUT_OFFS, STAGES
from octdx.conditions.keratoconus.settings import KeratoconusValidation
from octdx.conditions.keratoconus.stager import Stager, confusion_of
from octdx.learning.examples import Examples
from octdx.learning.nested import HeldOut


def validate(
    examples: Examples, fit: Callable[[Examples], Stager], repeats: int
) -> tuple[KeratoconusValidation, np.ndarray]:
    """Measure detection and staging, beside the device's indices, which the examples carry.

    The examples' out-of-fold scores and flags come second.
    """
    held = HeldOut(examples, fit, repeats)
    staged = [stager(held.examples[held.fold == at].values) for at, stager in enumerate(held.models)]
    scores, probabilities, stages, flags, _ = (
        None if any(each is None for each in parts) else np.concatenate(parts) for parts in zip(*staged, strict=True)
    )
    assert scores is not None and probabilities is not None
    labels, cases = held.examples.label, ~held.examples.is_control
    detection = [{"index": "octdx", "eyes": "all", **held.figures(cases, scores, flags)}]
    for name, cut_off in DEVICE_CUT_OFFS.items():
        if (known := ~np.isnan(index := held.examples.carried[name])).any():
            eyes = "all" if known.all() else f"with a {name.upper()}"
            if not known.all():
                detection.append({"index": "octdx", "eyes": eyes, **held.figures(cases, scores, flags, known)})
            figures = held.figures(cases, np.nan_to_num(index), index > cut_off, known)
            detection.append({"index": f"{name.upper()} above {cut_off}", "eyes": eyes, **figures})
    found: KeratoconusValidation = {"repeats": held.repeats, "detection": detection}
    if stages is None:
        return found, held.out_of_fold(scores, flags)
    return {
        **found,
        "accuracy": float((stages == labels).mean()),
        "confusion": (confusion_of(labels, stages) / held.repeats).round().astype(int).tolist(),
        "stages": [
            {"stage": STAGES[stage], **held.figures(labels == stage, probabilities[:, stage], stages == stage)}
            for stage in np.unique(labels)
        ],
        "importances": [_importance(held, name, stages) for name in held.examples.names],
    }, held.out_of_fold(scores, flags)


def _importance(held: HeldOut[Stager], name: str, stages: np.ndarray) -> dict[str, Any]:
    """Measure the accuracy that is lost when held-out eyes swap their values of a feature."""
    rng, labels = np.random.default_rng(0), held.examples.label

    def stage_shuffled(stager: Stager, test: Examples) -> np.ndarray:
        return np.asarray(stager({**test.values, name: rng.permutation(test.values[name])}).stage)

    shuffled = np.mean([held.collect(stage_shuffled) == labels for _ in range(5)])
    chosen = np.mean([name in stager.classifier.names for stager in held.models])
    return {"feature": name, "accuracy_lost": float((stages == labels).mean() - shuffled), "chosen": float(chosen)}
