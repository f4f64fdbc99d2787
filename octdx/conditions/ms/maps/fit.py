"""Fits an MS model on maps, and measures it record-wise, eye-wise and person-wise."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from octdx.conditions.condition import FitOptions
from octdx.conditions.ms.maps.columns import BACKBONE_WEIGHTS, BACKBONES, ORTIZ
from octdx.conditions.ms.maps.learners import FOR_BOTH_EYES, NetworkInput, for_single_eyes
from octdx.conditions.ms.maps.preparation import cohens_d, layer_aurocs, means_and_differences, store_members
from octdx.conditions.ms.maps.scorer import BACKBONE, MEDIAN, MapScorer
from octdx.conditions.ms.maps.study import FELLOW, ROW, TrainingMaps
from octdx.conditions.ms.maps.thinning import THINNING, Thinning
from octdx.conditions.ms.maps.validation import UNITS, Trial, baselines
from octdx.conditions.ms.settings import BOTH_EYES, ONE_EYE, MapDetectorSettings, MapSettings
from octdx.conditions.scorer import Fit
from octdx.learning.arrays import prefixed
from octdx.learning.examples import Examples
from octdx.learning.weights import Weights
from octdx.schema.scans import Scans
lazy from octdx.conditions.ms.maps.backbone import starting_weights


def fit_scorer(batches: Sequence[Scans], order: np.ndarray, options: FitOptions) -> Fit:
    method, specificity = options.method, options.specificity
    study = TrainingMaps.of(batches, order, method in BACKBONES, specificity)
    backbone = _backbone(method)
    learner = for_single_eyes(method, backbone, exact=False)
    records = learner.records(study.maps, study.slo)
    single = Trial.of(learner, records, study.eyes)
    flattering = {name: Trial.of(learner, records, study.eyes, unit) for name, unit in UNITS.items()}
    detectors = {ONE_EYE: _detector(single, flattering, study.eyes, specificity)}
    arrays = {MEDIAN: study.template.median} | prefixed(BACKBONE, backbone) | store_members(ONE_EYE, single.held.models)
    thinning = Thinning.of(study.template.layers, study.maps[study.eyes.is_control], specificity)
    arrays |= prefixed(THINNING, thinning._asdict())
    set_aside = np.zeros(len(order), bool)
    set_aside[study.failed] = set_aside[study.places[single.set_aside(specificity)]] = True
    ranking = {"auroc": layer_aurocs(records.planes, study.eyes.label)}

    if (visits := study.visits) is not None:
        eyes = np.array([visits.carried[ROW], visits.carried[FELLOW]])
        visits = replace(visits, features=study.eyes.features[eyes].mean(axis=0))
        both, flattering = single.of_both_eyes(), {}
        if method == ORTIZ:
            paired = NetworkInput(means_and_differences(records.planes[eyes]))
            visits = replace(visits, carried={**visits.carried, ROW: np.arange(len(visits))})
            both = Trial.of(FOR_BOTH_EYES, paired, visits)
            flattering = {"record-wise": Trial.of(FOR_BOTH_EYES, paired, visits, ROW)}
            arrays |= store_members(BOTH_EYES, both.held.models)
            ranking["auroc"], ranking["difference_auroc"] = layer_aurocs(paired.planes, visits.label).reshape(2, -1)
        detectors[BOTH_EYES] = _detector(both, flattering, visits, specificity)
        set_aside[study.places[eyes[:, np.isin(visits.carried[ROW], both.set_aside(specificity))]]] = True

    ranking["largest_d"] = np.abs(cohens_d(study.maps, study.eyes.label)).max(axis=(1, 2))
    settings: MapSettings = {
        "network": method,
        "pretrained": bool(backbone and os.environ.get(BACKBONE_WEIGHTS)),
        "layers": list(study.template.layers),
        "size": list(study.size),
        "slo_size": None if study.slo is None else list(study.slo.shape[2:]),
        "detectors": detectors,
        "ranking": {name: each.tolist() for name, each in ranking.items()},
        "not_used": study.not_used,
        "training": {"set_aside": int(set_aside.sum()), "imputed": {}},
        "specificity": specificity,
        "prevalence": options.prevalence,
        "own_features": {},
    }
    return Fit(MapScorer(settings, arrays), set_aside, study.warnings)


def _backbone(method: str) -> Weights:
    if method not in BACKBONES:
        return {}
    return starting_weights(BACKBONES[method])


def _detector(
    trial: Trial, flattering: dict[str, Trial], examples: Examples, specificity: float
) -> MapDetectorSettings:
    return {
        **trial.scale(specificity),
        "people": examples.people,
        "results": [trial.figures(specificity)],
        "flattering": {name: each.figures(specificity) for name, each in flattering.items()},
        "baselines": baselines(examples),
    }
