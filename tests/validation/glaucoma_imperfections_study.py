"""Measures how glaucoma models survive imperfect training data, on simulated eyes.

Prints tables of docs/methods/glaucoma-controls.md and docs/methods/glaucoma-validation.md.
    python -m tests.validation.glaucoma_imperfections_study [--fits 10]

Each imperfect cohort is a clean one with the imperfection planted, so the two can be compared eye by eye.
"""

import argparse
import warnings

import pandas as pd

import octdx
from tests.cohorts import cohort

PEOPLE, ADAPTING_PEOPLE, TEST_PEOPLE = 1500, 150, 4000
BIOMETRY = ["axial_length_mm", "disc_fovea_distance_mm", "disc_fovea_angle_deg"]


def even(share):
    return lambda age, length: share


def flagged(model, eyes):
    rates = model.score(eyes).results.groupby("label")["flagged"].mean()
    return {"cases flagged": rates[1], "healthy flagged": rates[0]}


def fit(eyes, **options):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The labelled controls do not stand for")
        return octdx.fit("glaucoma", eyes, **options)


def imperfect_training(form, seed):
    """A tenth of the eyes have glaucoma. With half of those undiagnosed, 5% of the controls do."""

    def training(**imperfections):
        return cohort(PEOPLE, seed, form, risk=even(0.1), **imperfections)

    def site(diseased):
        eyes = cohort(ADAPTING_PEOPLE, seed + 1, form, risk=even(diseased), undiagnosed_share=1)
        return eyes[eyes["eye"] == "OD"]

    clean = fit(training())
    models = {
        "clean": clean,
        "5% undiagnosed, 2% failed": fit(training(undiagnosed_share=0.5, failed_share=0.02)),
        "labels for the referred 15%": fit(training(examined_share=0.15)),
        "adapted, clean": clean.adapt(site(0)),
        "adapted, 10% diseased": clean.adapt(site(0.1)),
    }
    unseen = cohort(TEST_PEOPLE, seed + 2, form, risk=even(0.3))
    return pd.DataFrame({name: flagged(model, unseen) for name, model in models.items()}).T


def long_eyes(form, seed):
    """The share of eyes of 26 mm or more that are flagged, by what the cohort has measured."""
    training = cohort(PEOPLE, seed, form, prevalence_scale=0, with_refraction=True)
    unseen = cohort(TEST_PEOPLE, seed + 2, form, risk=even(0.25), myopic_share=1, with_refraction=True)
    unseen = unseen[unseen["axial_length_mm"] >= 26]
    lacking = {
        "all biometry": ["spherical_equivalent_d"],
        "axial length": ["spherical_equivalent_d", *BIOMETRY[1:]],
        "refraction": BIOMETRY,
        "neither": ["spherical_equivalent_d", *BIOMETRY],
    }
    return pd.DataFrame({name: flagged(fit(training.drop(columns=each)), unseen) for name, each in lacking.items()}).T


def repeat(measure, form, fits):
    """Every fit's figures, indexed by the fit and the row."""
    return pd.concat({number: measure(form, 2000 + 10 * number) for number in range(fits)})


def means(figures):
    return figures.groupby(level=1, sort=False).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--fits", type=int, default=10)
    fits = parser.parse_args().fits
    for form in ("sectors", "global", "profile"):
        print(f"\nSimulated {form}\n{means(repeat(imperfect_training, form, fits)).round(3)}", flush=True)
    for form in ("sectors", "quadrants", "clock_hours"):
        figures = repeat(long_eyes, form, fits)
        table = means(figures).assign(**{"in the worst fit": figures["healthy flagged"].groupby(level=1).max()})
        print(f"\nSimulated {form}, 26 mm or more\n{table.round(3)}", flush=True)
