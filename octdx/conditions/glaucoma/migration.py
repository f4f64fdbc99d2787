"""Brings a glaucoma model of format 1, which has one form and set no control aside, to today's format."""

from typing import Any

import numpy as np

from octdx.conditions.glaucoma.protocol import Protocol
from octdx.learning.arrays import Arrays, prefixed

_TRAINING_KEYS = "training_keys"


def migrate(settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    form = {name: settings.pop(name) for name in ("protocol", "covariates", "threshold", "raw_threshold")}
    form["compensated_threshold"] = None if "filters" in arrays else form["threshold"]
    figures: dict[str, Any] = next(iter(settings["validation"]["results"]), {})
    settings["forms"] = [form | {"flags_severe_loss": False, "is_approximate": False, "figures": figures}]
    training = settings["training"]
    training |= {"set_aside": 0, "likely_diseased": 0, "imputed": {}}
    training["unlabelled"] = "assumed healthy" if training["assumed_healthy"] else "not needed"
    if "adaptation" in settings:
        settings["adaptation"]["set_aside"] = 0
    own = {name: array for name, array in arrays.items() if name != _TRAINING_KEYS}
    if "filters" in own:  # myopia is a new term of the `pattern` score, and the weights per µm are new: all are 0
        own["expected"] = np.pad(own["expected"], ((0, 1), (0, 0)))
        own["log_variance"] = np.pad(own["log_variance"], (0, 1))
        own["weights_per_um"] = np.zeros_like(own["correction"])
    return settings, prefixed(f"{Protocol(**form['protocol']).name}.", own) | {_TRAINING_KEYS: arrays[_TRAINING_KEYS]}
