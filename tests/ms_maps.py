"""Cohorts of simulated maps, as frames that name their files."""

import os
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from octdx.conditions import ImageFile
from octdx.conditions.ms.maps.simulator import LOSS, simulate_maps
from octdx.conditions.simulating import Imperfections
from octdx.inputs.images.codecs import encode
from octdx.storage import Location


def require_networks():
    """Without the extra the test is skipped, except in .ci/run."""
    if not all(map(find_spec, ("torch", "skorch", "timm", "safetensors"))):
        (pytest.fail if os.environ.get("OCTDX_REQUIRE_PROGRAMS") else pytest.skip)("the extra `maps` is not installed")


def map_cohort(folder, people, seed, **imperfections):
    """Four rows a person: two visits of the right eye, then of the left. Without the `simulated` mark."""
    tables = []
    for each in simulate_maps(people, seed, Imperfections(**imperfections)):
        if isinstance(each, ImageFile):
            (Location.of(folder) / each.path).write(encode(each.path, each.picture), durable=False)
        else:
            tables.append(each.to_pandas())
    frame = pd.concat(tables, ignore_index=True)
    return frame.assign(maps=f"{folder}/" + frame.maps, slo=f"{folder}/" + frame.slo)


def layers_in(file):
    with np.load(file) as arrays:
        return {layer: arrays[layer] for layer in LOSS}


def saved_again(frame, folder, change, rows=None):
    """With these rows' maps changed: into a dict for an .npz, or an array for an .npy."""
    frame = frame.copy()
    folder.mkdir(exist_ok=True)
    for row in frame.index if rows is None else rows:
        if isinstance(changed := change(layers_in(frame.maps[row])), dict):
            np.savez(file := folder / f"{row}.npz", **changed)
        else:
            np.save(file := folder / f"{row}.npy", changed)
        frame.loc[row, "maps"] = str(file)
    return frame


def each_layer(change):
    return lambda layers: {name: change(values) for name, values in layers.items()}


def shuffled(frame, seed):
    """Each person gets another's label."""
    labels = frame.groupby("person_id").label.first()
    labels[:] = np.random.default_rng(seed).permutation(labels)
    return frame.assign(label=frame.person_id.map(labels))


def best_whole_map_auroc(frame):
    """Of the two-eye mean of whichever layer turns out best on these very people, which flatters it."""
    means = pd.DataFrame([{name: each.mean() for name, each in layers_in(file).items()} for file in frame.maps])
    visits = means.assign(label=frame.label).groupby([frame.person_id, frame.exam_date]).mean()
    return max(roc_auc_score(visits.label, -visits[layer]) for layer in LOSS)


def aurocs_of(model):
    """Person-wise for both eyes, then for single eyes by each protocol."""
    both, single = (model.bundle.scorer.settings["detectors"][name] for name in ("both_eyes", "one_eye"))
    figures = {"result": both["results"][0], "person-wise": single["results"][0], **single["flattering"]}
    return {name: each["auroc"] for name, each in figures.items()}
