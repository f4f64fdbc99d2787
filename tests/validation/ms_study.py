"""The MS figures of the manual.

python -m tests.validation.ms_study [--seeds 30] [--noise-seeds 100]
"""

import argparse

import numpy as np
import pandas as pd
from scipy.stats import multivariate_normal
from sklearn.metrics import roc_auc_score

import octdx
from octdx.conditions.ms import simulator
from octdx.conditions.ms.columns import PAPER_FEATURES
from tests.cohorts import simulated

FIRST_SEED = 1000  # none of these served to design the default


def main_figures(model):
    detectors = model.bundle.scorer.settings["detectors"]
    main = detectors.get("both_eyes", detectors["one_eye"])
    return {"nested": main["results"][0]["auroc"], "as in the papers": main["as_in_papers"]["auroc"]}


def best_possible(eyes):
    """The AUROC of the true likelihood ratio. The other means only follow GCL++, and so add nothing to it."""
    right, left = eyes[::2], eyes[1::2]

    def mean(names):
        return (right[names].to_numpy() + left[names].to_numpy()) / 2

    effects = simulator.covariate_effects(right.age, right.sex == "F", mean("axial_length_mm"))
    healthy, ill = (
        multivariate_normal(group.means, group.covariance - simulator.EFFECTS.T @ simulator.EFFECTS).logpdf(
            mean(list(PAPER_FEATURES)) - effects
        )
        for group in simulator.GROUPS
    )
    if "gcipl_um" in eyes:
        sds = pd.Series(simulator.BETWEEN_EYES_SD).loc[lambda sd: sd > 0]
        differences = (right[sds.index].to_numpy() - left[sds.index].to_numpy()) / sds.to_numpy()
        for density, common in ((healthy, 0.5), (ill, simulator.ASYMMETRY**2 - 0.5)):
            density += multivariate_normal(cov=np.eye(len(sds)) / 2 + common).logpdf(differences)
    return roc_auc_score(right.label, ill - healthy)


def on_simulator(shape, method, seeds):
    """Means over fits on 48 + 48 people, each tested on the same 20,000 others."""
    others = simulated("ms", 20_000, FIRST_SEED - 1, shape)
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        model = octdx.fit("ms", simulated("ms", 96, seed, shape), method=method)
        both, one = (model.score(eyes).performance.iloc[0] for eyes in (others, others[::2]))
        new = {"new people": both.auroc, "sensitivity": both.sensitivity, "specificity": both.specificity}
        rows.append(new | main_figures(model) | {"one eye": one.auroc, "its specificity": one.specificity})
    return pd.DataFrame(rows).mean().to_dict() | {"best possible": best_possible(others)}


def on_noise(method, seeds):
    """The simulator's people with their labels shuffled, so that 20 features say nothing of them."""
    rows = []
    for seed in range(FIRST_SEED, FIRST_SEED + seeds):
        eyes = simulated("ms", 96, seed)
        eyes["label"] = np.random.default_rng(seed).permutation(eyes.label[::2]).repeat(2)
        rows.append(main_figures(octdx.fit("ms", eyes, method=method)))
    return pd.DataFrame(rows).mean().to_dict()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=30)
    parser.add_argument("--noise-seeds", type=int, default=100)
    parser.add_argument("--methods", nargs="+", default=["adjusted", "paper", "kenney"])
    options = parser.parse_args()
    for method in options.methods:
        found = {shape: on_simulator(shape, method, options.seeds) for shape in ("paper", "table")}
        print(method, pd.DataFrame(found | {"noise": on_noise(method, options.noise_seeds)}).round(3), flush=True)
