"""Measures the glaucoma methods on simulated eyes, through the Python interface.

Prints tables of docs/methods/glaucoma-validation.md.
    python -m tests.validation.study [--fits 10] [--simulator NAME]...

Each fit has its own 2,223 controls, one eye a person, and is tested on its own 20,000 eyes and 4,000 of 26 mm or
more. A quarter of the test eyes have glaucoma, whatever their age or length, so that no method gains by flagging
the old or the long-eyed.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import octdx
from octdx.conditions.glaucoma.simulator import Population, simulate_eyes
from tests.validation import second_simulator

CONTROLS, CASES, TEST_EYES, LONG_EYES = 2223, 254, 20_000, 4000


def anatomical(eyes, seed, risk, long=False, **changes):
    population = Population(risk=risk, **changes, **({"myopic_share": 1} if long else {}))
    table, profiles = simulate_eyes(int(eyes * (3.4 if long else 1.05)) + 20, seed, population=population)
    frame = table.to_pandas().assign(rnfl_um=list(profiles)).query("eye == 'OD' and quality >= 15")
    frame = (frame.query("axial_length_mm >= 26") if long else frame).head(eyes)
    assert len(frame) == eyes
    return frame.reset_index(drop=True)


SIMULATORS = {
    "anatomical": anatomical,
    "sharp": partial(anatomical, wedge_squareness=4, wedge_width_deg=20, bundle_width_scale=1.25, noise_um=4),
    "diffuse": partial(anatomical, diffuse_share=0.5, wedge_width_deg=45, bundle_width_scale=0.8, noise_um=1.5),
    "second": second_simulator.simulate,
}


def even(share):
    return lambda age, length: share


def steep(age, length):
    """From 1% at 50 to 10% at 80, and tripled from 26 mm."""
    return 0.01 * 10 ** ((age - 50) / 30) * np.where(length >= 26, 3, 1)


def figures(results, long_results, prefix=""):
    score, flagged = f"{prefix}score", f"{prefix}flagged"
    cases, controls = results[results["label"] == 1], results[results["label"] == 0]
    longest = results[results["axial_length_decile"] == 10]
    long_rates = long_results.groupby("label")[flagged].mean()
    return {
        "AUROC": roc_auc_score(results["label"], results[score]),
        "AUROC, longest 10%": roc_auc_score(longest["label"], longest[score]),
        "sensitivity at 95% specificity": (cases[score] > controls[score].quantile(0.95)).mean(),
        "cases flagged": cases[flagged].mean(),
        "cases flagged, 70 or older": cases.loc[cases["age"] >= 70, flagged].mean(),
        "cases flagged, 26 mm or more": long_rates[1],
        "healthy flagged": controls[flagged].mean(),
        "healthy flagged, 26 mm or more": long_rates[0],
    } | {
        f"stratum {by} {name}": group[flagged].mean()
        for by in ("axial_length_decile", "age_band", "sex")
        for name, group in controls.assign(age_band=controls["age_band"].replace("90-99", "80-89")).groupby(by)
    }


def one_fit(simulate, number):
    seed = 1000 + 10 * number
    controls, cases = simulate(CONTROLS, seed, even(0)), simulate(CASES, seed + 1, even(1))
    unlabelled = simulate(CONTROLS, seed + 2, steep).drop(columns="label")
    tests = simulate(TEST_EYES, seed + 3, even(0.25)), simulate(LONG_EYES, seed + 4, even(0.25), long=True)
    models = {
        "paper": octdx.fit("glaucoma", controls, method="paper"),
        "pattern": octdx.fit("glaucoma", controls),
        "with cases": octdx.fit("glaucoma", pd.concat([controls, cases])),
        "no labels": octdx.fit("glaucoma", unlabelled, assume_mostly_healthy=True),
    }
    results = {name: [model.score(each).results for each in tests] for name, model in models.items()}
    columns = {"raw": figures(*results["paper"], "raw_")} | {name: figures(*both) for name, both in results.items()}
    return pd.DataFrame(columns)


def study(simulator, fits):
    """Means over the fits: a row for each figure and a column for each method."""
    means = sum(one_fit(SIMULATORS[simulator], number) for number in range(fits)) / fits
    is_stratum = means.index.str.startswith("stratum")
    extremes = means[is_stratum].agg(["min", "max"]).rename({"min": "healthy flagged, lowest stratum"})
    return pd.concat([means[~is_stratum], extremes.rename({"max": "healthy flagged, highest stratum"})])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fits", type=int, default=10)
    parser.add_argument("--simulator", action="append", choices=SIMULATORS)
    options = parser.parse_args()
    for name in options.simulator or SIMULATORS:
        print(f"\nSimulated: {name}, means of {options.fits} fits\n{study(name, options.fits).round(3)}", flush=True)
