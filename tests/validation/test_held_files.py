"""How often the file checks refuse a sound file, and how often they find a mirrored one."""

import tomllib

import numpy as np
import pandas as pd
import pytest

from octdx.conditions import find_condition
from octdx.conditions.glaucoma.exports import export
from octdx.conditions.glaucoma.forms import FORMS
from octdx.conditions.glaucoma.simulator import Population, simulate_eyes
from octdx.errors import OctdxError
from tests.cohorts import simulated
from tests.unit.inputs.reading import check
from tests.validation.test_real_files import CORVIS, DUESSELDORF, GRAPE, JHU, LEI, OASIS_2

pytestmark = pytest.mark.slow

OASIS_1 = 'columns = { person_id = "ID", sex = "M/F" }'
PUBLIC_FILES = {
    "spectralis_sectors/eyes.csv": ("glaucoma", ""),
    "spectralis_circle/profiles.csv": ("glaucoma", ""),
    "spectralis_circle/circle.vol.gz": ("glaucoma", ""),
    "duesseldorf_sectors/pap_rnfl.csv": ("glaucoma", DUESSELDORF),
    "grape_quadrants/VF and clinical information.xlsx": ("glaucoma", GRAPE),
    "korean_survey_means/eyes.csv": ("glaucoma", ""),
    "kim_mean_rnfl/eyes.csv": ("glaucoma", ""),
    **{f"lei_series/{name}.csv": ("glaucoma", LEI) for name in ("true", "reliable", "stable_reliable")},
    "corvis_controls/all_eyes.csv": ("keratoconus", CORVIS),
    "jhu_ms_layers/thickness_features.csv": ("ms", JHU),
    "oasis1/oasis_cross-sectional.csv": ("dementia", OASIS_1),
    "oasis2/oasis_longitudinal.csv": ("dementia", OASIS_2),
}
MIRRORED = {
    f"rnfl_{one}_um": f"rnfl_{other}_um"
    for pair in ("t n", "ts ns", "ti ni")
    for one, other in (pair.split(), pair.split()[::-1])
}


def refusal(given, **settings):
    try:
        check(given, **settings)
    except OctdxError as error:
        return str(error)
    return None


def people_in_file(rng):
    """From 1 to 400, and mostly near the fewest that are judged, where chance matters most."""
    return int(rng.integers(10, 40) if rng.random() < 0.6 else np.exp(rng.uniform(0, np.log(400))))


def sound_glaucoma_file(rng, seed):
    risk = rng.choice([0, 0.03, 0.3, 0.7, 1])
    population = Population(
        risk=lambda age, length: risk,
        myopic_share=rng.choice([0.06, 0.4, 1]),
        noise_um=rng.uniform(1.5, 6),
        bundle_width_scale=rng.uniform(0.85, 1.3),
        wedge_width_deg=rng.uniform(20, 50),
        diffuse_share=rng.uniform(0.1, 0.6),
        failed_share=rng.choice([0, 0.05]),
    )
    form = rng.choice(["profile", "sectors", "clock_hours", "quadrants", "global"], p=[0.3, 0.3, 0.3, 0.05, 0.05])
    eyes, profiles = simulate_eyes(people_in_file(rng), seed, population=population)
    frame = export(eyes, profiles, FORMS["global" if form == "profile" else form]).to_pandas()
    frame = frame.assign(rnfl_um=list(profiles)) if form == "profile" else frame
    return frame.assign(site="one") if rng.random() < 0.7 else frame


def test_at_most_one_in_a_thousand_sound_simulated_files_is_refused():
    rng = np.random.default_rng(0)
    found = [refusal(sound_glaucoma_file(rng, seed)) for seed in range(1000)]
    for name in ("ms", "keratoconus", "dementia"):
        condition = find_condition(name)
        found += [refusal(simulated(name, people_in_file(rng), seed), condition=condition) for seed in range(30)]
    refused = list(filter(None, found))
    print(f"{len(refused)} of {len(found)} refused")
    assert len(refused) <= 0.001 * len(found), refused


@pytest.mark.parametrize("name", PUBLIC_FILES)
def test_no_public_file_is_refused(public_data, name, monkeypatch):
    condition, layout = PUBLIC_FILES[name]
    monkeypatch.chdir((public_data / name).parent)
    assert refusal(public_data / name, condition=condition, **tomllib.loads(layout)) is None


def draw_files(eyes, people, count=100):
    rng, ids = np.random.default_rng(people), eyes["person_id"].unique()
    return [eyes[eyes["person_id"].isin(rng.choice(ids, people, replace=False))] for _ in range(count)]


def test_files_of_real_glaucoma_alone_pass(public_data):
    eyes = pd.read_csv(public_data / "spectralis_sectors/eyes.csv", dtype={"person_id": str})
    cases = eyes[eyes["label"] == 1]
    files = [cases, *(file for people in (15, 30, 60) for file in draw_files(cases, people))]
    assert list(filter(None, map(refusal, files))) == []


def test_mirrored_real_left_eyes_are_found(public_data):
    eyes = pd.read_csv(public_data / "spectralis_sectors/eyes.csv", dtype={"person_id": str})
    is_left = eyes["eye"] == "L"
    eyes = pd.concat([eyes[~is_left], eyes[is_left].rename(columns=MIRRORED)])
    found = {people: np.mean([bool(refusal(file)) for file in draw_files(eyes, people)]) for people in (15, 30, 100)}
    print(found)
    assert "most left eyes seem to be mirrored" in refusal(eyes)
    assert found[100] >= 0.9
