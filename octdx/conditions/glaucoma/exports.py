"""Writes simulated eyes as a device would export them."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from octdx.conditions.glaucoma import geometry
from octdx.conditions.glaucoma.forms import CLOCK_HOURS, GCIPL_ALONE, PROFILE, Form
from octdx.conditions.glaucoma.geometry import PROFILE_POINTS, WHOLE
from octdx.conditions.glaucoma.kernel import span_means
from octdx.conditions.glaucoma.simulator import Population, simulate_eyes
from octdx.conditions.glaucoma.simulator.visits import scan_visits

PEOPLE_PER_FILE = 12_500


def simulate_exports(people: int, seed: int, form: Form, visits: int = 1) -> Iterator[pa.Table]:
    population = Population(with_macula=form == GCIPL_ALONE)
    for first in range(0, people, PEOPLE_PER_FILE):
        count = min(PEOPLE_PER_FILE, people - first)
        latest = simulate_eyes(count, seed, first_person=first, population=population)
        rng = np.random.default_rng([seed, visits, first])
        for eyes, profiles in scan_visits(*latest, visits, rng) if visits > 1 else [latest]:
            yield export(eyes, profiles, form)


def export(eyes: pa.Table, profiles: np.ndarray, form: Form) -> pa.Table:
    if form == GCIPL_ALONE:
        return eyes
    if form == PROFILE:
        names, values = list(geometry.PROFILE_COLUMNS), profiles
    else:
        arcs = {**form.arcs(45), **WHOLE}
        names = list(map(geometry.column_of, arcs))
        values = span_means(profiles, geometry.spans_of(arcs, PROFILE_POINTS)).round(1)
        if form == CLOCK_HOURS:
            left = eyes["eye"].to_numpy() == "OS"
            values[left, :12] = values[left][:, geometry.MIRRORED_HOURS]
    return pa.table([*eyes.columns, *np.ascontiguousarray(values.T)], [*eyes.column_names, *names])
