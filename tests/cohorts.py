"""Simulated cohorts as frames. They lack the `simulated` mark, so their models take any data."""

from octdx.conditions.glaucoma.exports import export
from octdx.conditions.glaucoma.geometry import FORMS
from octdx.conditions.glaucoma.simulator import Population, simulate_eyes


def cohort(people, seed=0, form="profile", **population):
    """Two rows a person, all of good quality, so that none is rejected unless a test spoils it."""
    frame = export(*simulate_eyes(people, seed, population=Population(**population)), FORMS[form]).to_pandas()
    frame["quality"] = frame["quality"].clip(lower=16)
    return frame
