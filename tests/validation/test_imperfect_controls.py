"""Models fitted with 5% undiagnosed disease and 2% failed scans among the controls. Run with -s for the figures."""

import pytest

from tests.validation.imperfect_study import STUDIES, clean_against_imperfect

pytestmark = [pytest.mark.long, pytest.mark.slow]

# The aim is 5 points. Dementia's cases overlap its controls so far that hidden ones pass for ageing.
MOST_SENSITIVITY_LOST = {"ms": 0.05, "keratoconus": 0.05, "dementia": 0.10}


@pytest.mark.parametrize(("condition", "method", "people"), STUDIES)
def test_a_model_survives_its_controls(condition, method, people):
    print(found := clean_against_imperfect(condition, method, people, seeds=40))
    assert 0.035 <= found["healthy flagged"]["clean"] <= 0.065
    assert found["healthy flagged"]["imperfect"] <= 0.065
    assert found.sensitivity["clean"] - found.sensitivity["imperfect"] <= MOST_SENSITIVITY_LOST[condition]
