"""Model bundles: a folder with `model.json`, its arrays, any weights and its card. Never a pickle."""

import hashlib
import io
import json
import zipfile
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from octdx.conditions import Condition, Scorer, find_condition
from octdx.errors import ConfigurationError
from octdx.learning.arrays import prefixed, under
from octdx.learning.weights import WEIGHTS, require_network_libraries
from octdx.report.page import render_page
from octdx.storage import Location, explaining_store_errors

FORMAT_VERSION = 1
DESCRIPTION, CARD = "model.json", "card.html"
HOLDS_ROWS = "holds rows of training data, as support vectors, so keep it as you keep the patients' data"


@dataclass(frozen=True, repr=False)
class Bundle:
    condition: Condition
    scorer: Scorer
    method: str
    device: str | None
    simulated: bool
    min_quality: float | None = None  # the training layout's, which is in its device's scale
    adapted_from: str | None = None  # a model_id

    @property
    def description(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "condition": self.condition.name,
            "method": self.method,
            "device": self.device,
            "simulated": self.simulated,
            "min_quality": self.min_quality,
            "adapted_from": self.adapted_from,
            "settings": self.scorer.settings,
        }

    @cached_property
    def model_id(self) -> str:
        digest = hashlib.sha256(json.dumps(self.description, sort_keys=True, allow_nan=False).encode())
        for name, array in sorted(self.scorer.arrays.items()):
            digest.update(f"{name}{array.dtype.str}{array.shape}".encode() + array.tobytes())
        return digest.hexdigest()[:16]

    @property
    def card(self) -> str:
        facts = {
            "method": self.method,
            "device": self.device or "not stated",
            "data": "simulated: the figures say nothing about real people"
            if self.simulated
            else "not marked as simulated",
            **({"privacy": HOLDS_ROWS} if self.scorer.holds_training_rows else {}),
            **({"adapted from": self.adapted_from} if self.adapted_from else {}),
        }
        return render_page(f"{self.condition.name} model {self.model_id}", facts, self.scorer.card())

    @explaining_store_errors()
    def save(self, folder: Location) -> None:
        refuse_to_overwrite(folder)
        arrays, weights = io.BytesIO(), under(WEIGHTS, self.scorer.arrays)
        plain = {name: array for name, array in self.scorer.arrays.items() if not name.startswith(WEIGHTS)}
        np.savez(arrays, allow_pickle=False, **plain)
        if weights:
            (folder / f"{self.model_id}.safetensors").write(_safetensors().numpy.save(weights))
        # The description goes last and names its arrays, so two fits at once cannot mix their parts.
        (folder / f"{self.model_id}.npz").write(arrays.getvalue())
        description = json.dumps({"model_id": self.model_id, **self.description}, indent=2)
        (folder / DESCRIPTION).create(description.encode())
        (folder / CARD).write(self.card.encode())


def refuse_to_overwrite(folder: Location) -> None:
    if (folder / DESCRIPTION).exists():
        raise ConfigurationError(f"{folder} already holds a model, and none is ever overwritten. Name a new folder.")


@explaining_store_errors()
def load_bundle(folder: Location) -> Bundle:
    if not (folder / DESCRIPTION).exists():
        raise ConfigurationError(f"There is no model at {folder}. Name the folder that `octdx fit` wrote.")
    damaged = ConfigurationError(f"The model at {folder} was changed or damaged. Restore it, or fit a new one.")
    try:
        stored = json.loads((folder / DESCRIPTION).read())
        if stored["format_version"] > FORMAT_VERSION:
            raise ConfigurationError(f"The model at {folder} was saved by a later octdx. Upgrade octdx.")
        with np.load(io.BytesIO((folder / f"{stored['model_id']}.npz").read()), allow_pickle=False) as arrays:
            condition = find_condition(stored["condition"])
            scorer = condition.restore(stored["settings"], dict(arrays) | _weights(folder, stored["model_id"]))
        names = ("method", "device", "simulated", "min_quality", "adapted_from")
        bundle = Bundle(condition.scored_by(scorer), scorer, **{name: stored[name] for name in names})
    except (ValueError, KeyError, TypeError, EOFError, FileNotFoundError, zipfile.BadZipFile):
        raise damaged from None
    if bundle.model_id != stored["model_id"]:
        raise damaged
    return bundle


def _weights(folder: Location, model_id: str) -> dict[str, np.ndarray]:
    """If their file is lost, the digest shows it."""
    if not (file := folder / f"{model_id}.safetensors").exists():
        return {}
    safetensors = _safetensors()
    try:
        return prefixed(WEIGHTS, safetensors.numpy.load(bytes(file.read())))
    except safetensors.SafetensorError:
        raise ValueError from None


def _safetensors() -> Any:
    require_network_libraries()
    import safetensors.numpy

    return safetensors
