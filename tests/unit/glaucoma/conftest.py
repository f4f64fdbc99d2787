import numpy as np
import pandas as pd
import pytest

from octdx.conditions.glaucoma.geometry import PROFILE_COLUMNS
from tests.cohorts import cohort


@pytest.fixture
def score_profiles(profile_model):
    """Scores profiles as the right eyes of different people, all with one ordinary set of covariates."""

    def score(*profiles, model=profile_model, **columns):
        frame = pd.DataFrame({"rnfl_um": [np.asarray(each, float) for each in profiles]})
        ordinary = {"age": 63, "sex": "F", "axial_length_mm": 23.2, "disc_fovea_distance_mm": 4.7}
        frame = frame.assign(person_id=frame.index, eye="OD", disc_fovea_angle_deg=7.8, **(ordinary | columns))
        return model.score(frame)

    return score


@pytest.fixture(scope="session")
def _healthy():
    return cohort(100, seed=7, prevalence_scale=0)[list(PROFILE_COLUMNS)].mean().to_numpy(float)


@pytest.fixture
def healthy(_healthy):
    """A mean profile, which lies above every limit."""
    return _healthy.copy()
