"""How MS, keratoconus and dementia models bear undiagnosed disease and failed scans among their controls.

python -m tests.validation.imperfect_study [--seeds 40] [--maps METHOD...]
"""

import argparse
import warnings
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pandas as pd

import octdx
from tests.cohorts import simulated
from tests.ms_maps import each_layer, map_cohort, saved_again

IMPERFECT = {"undiagnosed": 0.05, "failed": 0.02}
FIRST_SEED, FIRST_MAP_SEED = 2000, 3000  # none of these served to choose the cuts
# A condition, its method, and the people in a study.
STUDIES = [
    ("ms", "adjusted", 96),
    ("ms", "adjusted", 400),
    ("keratoconus", "ordinal", 304),
    ("keratoconus", "normative", 304),
    ("dementia", "adjusted", 416),
]


@contextmanager
def without_nested_validation():
    """No score depends on the card's figures, which take ten times as long as the model."""

    def skipping(figures):
        return lambda examples, *_: (figures, np.full((2, len(examples)), np.nan))

    nested = skipping({"repeats": 0, "results": []})
    with (
        patch("octdx.conditions.ms.fit.validate_detector", nested),
        patch("octdx.conditions.ms.fit.leave_one_out", return_value={}),
        patch("octdx.conditions.ms.fit._ranking", return_value=[]),
        patch("octdx.conditions.dementia.fit.validate_detector", nested),
        patch("octdx.conditions.keratoconus.fit.validate", skipping({"detection": [{"specificity": 1}]})),
        warnings.catch_warnings(action="ignore", category=UserWarning),  # of rejected and set-aside rows
    ):
        yield


def clean_against_imperfect(condition, method, people, seeds, first_seed=FIRST_SEED):
    """Give the mean shares of 3,000 new people's results that are flagged, after each kind of fit."""
    others, rows = simulated(condition, 3000, first_seed - 1), []
    with without_nested_validation():
        for seed in range(first_seed, first_seed + seeds):
            for training, imperfections in (("clean", {}), ("imperfect", IMPERFECT)):
                study = simulated(condition, people, seed, **imperfections)
                model = octdx.fit(
                    condition, study.query("label == 0") if method == "normative" else study, method=method
                )
                results = model.score(others).results
                healthy, ill = (results.flagged[each].mean() for each in (results.label == 0, results.label > 0))
                rows.append({"training": training, "sensitivity": ill, "healthy flagged": healthy})
    return pd.DataFrame(rows).groupby("training").mean()


def on_maps(method, seeds, people=96):
    """The same for a network, with 400 new people, and with the healthy ones' maps thinned by a fifth."""
    with (
        TemporaryDirectory() as folder,
        patch.dict("octdx.conditions.ms.maps.fit.UNITS", clear=True),
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        others = map_cohort(Path(folder, "others"), 400, FIRST_MAP_SEED - 1)[::2]
        healthy, thin = others[others.label == 0], each_layer(lambda each: 0.8 * each)
        groups = {
            "sensitivity": others[others.label == 1],
            "healthy flagged": healthy,
            "inner thinned": saved_again(healthy, Path(folder, "a"), lambda each: thin(each) | {"inl": each["inl"]}),
            "all thinned": saved_again(healthy, Path(folder, "b"), thin),
        }
        rows = []
        for seed in range(FIRST_MAP_SEED, FIRST_MAP_SEED + seeds):
            for training, imperfections in (("clean", {}), ("imperfect", IMPERFECT)):
                study = map_cohort(Path(folder, f"{training}{seed}"), people, seed, **imperfections)
                model = octdx.fit("ms", study, method=method)
                flagged = {name: model.score(eyes).results.flagged.mean() for name, eyes in groups.items()}
                rows.append({"training": training, **flagged})
    return pd.DataFrame(rows).groupby("training").mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--maps", nargs="+", default=[], help="study these networks instead")
    options = parser.parse_args()
    for method in options.maps:
        print(method, on_maps(method, options.seeds).round(3), sep="\n", flush=True)
    for study in () if options.maps else STUDIES:
        print(*study, clean_against_imperfect(*study, options.seeds).round(3), sep="\n", flush=True)
