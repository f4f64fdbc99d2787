"""Simulated cohorts as frames. They lack the `simulated` mark, so their models take any data."""

import pyarrow as pa

from octdx.conditions import find_condition
from octdx.conditions.glaucoma.exports import export
from octdx.conditions.glaucoma.forms import FORMS
from octdx.conditions.glaucoma.simulator import Population, simulate_eyes
from octdx.conditions.simulating import Imperfections


def cohort(people, seed=0, form="profile", **population):
    """Two rows a person, all of good quality, so that none is rejected unless a test spoils it."""
    frame = export(*simulate_eyes(people, seed, population=Population(**population)), FORMS[form]).to_pandas()
    frame["quality"] = frame["quality"].clip(lower=16)
    return frame


def simulated(name, people, seed=0, shape=None, **imperfections):
    """Any condition's, with no scan rejected for its quality."""
    condition = find_condition(name)
    planted = [Imperfections(**imperfections)] if imperfections else []
    frame = pa.concat_tables(condition.simulate(people, seed, shape or condition.shapes[0], *planted)).to_pandas()
    return frame.assign(quality=frame["quality"].clip(lower=16)) if "quality" in frame else frame
