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
from octdx.learning.arrays import Arrays, prefixed, under
from octdx.learning.weights import WEIGHTS, require_network_libraries
from octdx.progression.pages import card_section
from octdx.report.page import render_page
from octdx.storage import Location, explaining_store_errors

FORMAT_VERSION = 2
DESCRIPTION, CARD, SET_ASIDE = "model.json", "card.html", "set_aside.csv"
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
    earlier_id: str | None = None  # of a model that was saved in an earlier format: it keeps its id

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
            "earlier_id": self.earlier_id,
            "settings": self.scorer.settings,
        }

    @cached_property
    def digest(self) -> str:
        return _digest(self.description, self.scorer.arrays)

    @property
    def model_id(self) -> str:
        return self.earlier_id or self.digest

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
        sections = [*self.scorer.card(), card_section(self.scorer, self.device)]
        return render_page(f"{self.condition.name} model {self.model_id}", facts, sections)

    @explaining_store_errors()
    def save(self, folder: Location, set_aside: bytes | None = None) -> None:
        """Write the model, with any list of the controls that were set aside. This finishes a save that failed."""
        refuse_to_overwrite(folder)
        description = json.dumps({"model_id": self.model_id, "digest": self.digest, **self.description}, indent=2)
        if (stored := (folder / DESCRIPTION).read_if_there()) is None:
            self._save_arrays(folder)
            # The description names its arrays and is only ever created, so two fits at once cannot mix their parts.
            (folder / DESCRIPTION).create(description.encode())
        elif stored != description.encode():
            raise _taken(folder)
        if set_aside:
            (folder / SET_ASIDE).write(set_aside)
        (folder / CARD).write(self.card.encode())

    def _save_arrays(self, folder: Location) -> None:
        if weights := under(WEIGHTS, self.scorer.arrays):
            (folder / f"{self.model_id}.safetensors").write(_safetensors().numpy.save(weights))
        plain = {name: array for name, array in self.scorer.arrays.items() if not name.startswith(WEIGHTS)}
        np.savez(arrays := io.BytesIO(), allow_pickle=False, **plain)
        (folder / f"{self.model_id}.npz").write(arrays.getvalue())


def refuse_to_overwrite(folder: Location) -> None:
    """Raise if a model was saved here. The card is written last, so without it the same model may be saved again."""
    if (folder / DESCRIPTION).exists() and (folder / CARD).exists():
        raise _taken(folder)


def _taken(folder: Location) -> ConfigurationError:
    return ConfigurationError(f"{folder} already holds a model, and none is ever overwritten. Name a new folder.")


@explaining_store_errors()
def load_bundle(folder: Location) -> Bundle:
    """Read a model of any released format, and refuse one that was changed."""
    if (text := (folder / DESCRIPTION).read_if_there()) is None:
        raise ConfigurationError(f"There is no model at {folder}. Name the folder that `octdx fit` wrote.")
    damaged = ConfigurationError(f"The model at {folder} was changed or damaged. Restore it, or fit a new one.")
    try:
        stored = json.loads(text)
        if stored["format_version"] > FORMAT_VERSION:
            raise ConfigurationError(f"The model at {folder} was saved by a later octdx. Upgrade octdx.")
        model_id = stored.pop("model_id")
        digest = stored.pop("digest", model_id)
        arrays = _load_arrays(folder, model_id, digest, stored)
    except ValueError, KeyError, TypeError, EOFError, FileNotFoundError, zipfile.BadZipFile:
        raise damaged from None
    condition, settings = find_condition(stored.pop("condition")), stored.pop("settings")
    if stored.pop("format_version") == 1:
        (settings, arrays), stored["earlier_id"] = condition.migrate(settings, arrays), model_id
    scorer = condition.restore(settings, arrays)
    return Bundle(condition.scored_by(scorer), scorer, **stored)


def _load_arrays(folder: Location, model_id: str, digest: str, description: dict[str, Any]) -> Arrays:
    """Read a model's arrays. Raise a ValueError unless they and its description have this digest."""
    with np.load(io.BytesIO((folder / f"{model_id}.npz").read()), allow_pickle=False) as stored:
        arrays = dict(stored)
    # Few models have weights, so the store is asked for them only when the digest shows that something is missing.
    if _digest(description, arrays) != digest:
        arrays |= _load_weights(folder / f"{model_id}.safetensors")
        if _digest(description, arrays) != digest:
            raise ValueError
    return arrays


def _load_weights(file: Location) -> dict[str, np.ndarray]:
    data, safetensors = file.read(), _safetensors()
    try:
        return prefixed(WEIGHTS, safetensors.numpy.load(data))
    except safetensors.SafetensorError:
        raise ValueError from None


def _digest(description: dict[str, Any], arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True, allow_nan=False).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.dtype.str}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()[:16]


def _safetensors() -> Any:
    require_network_libraries()
    import safetensors.numpy

    return safetensors
