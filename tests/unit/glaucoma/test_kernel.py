import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from octdx.conditions.glaucoma import geometry
from octdx.conditions.glaucoma.fitting.compensation import radial_basis
from octdx.conditions.glaucoma.kernel import BASES, Compensation, Limits, compensate_eyes, measure_eyes
from tests import reference

ARCS = {**geometry.WHOLE, **geometry.sector_arcs(40), **geometry.QUADRANT_ARCS}


def random_case(seed, points, covariates, strength, eyes=40):
    rng = np.random.default_rng(seed)
    units = strength * np.repeat([points / 60, 0.03], BASES)
    model = Compensation(
        *(
            array.astype(np.float32)
            for array in (
                1 + strength * rng.normal(0, 0.01, points),
                rng.normal(-0.2, 0.1, points),
                rng.normal(0, 1, (covariates, 8)),
                rng.normal(0, 1, 8),
                rng.normal(0, 1, (8, 2 * BASES)) * units,
                rng.normal(0, 1, 2 * BASES) * units,
                radial_basis(points),
            )
        )
    )
    waves = np.cos(np.arange(6)[:, None] * np.linspace(0, 2 * np.pi, points, endpoint=False) + rng.random((6, 1)))
    curves = 100 + rng.normal(0, 12, (eyes, 6)) @ waves + rng.normal(0, 2, (eyes, points))
    inputs = rng.normal(0, 10, eyes), rng.normal(0, 1, (eyes, covariates))
    return [array.astype(np.float32) for array in (curves, *inputs)], model


@pytest.mark.parametrize("points", [768, 144])
@pytest.mark.parametrize(("covariates", "strength"), [(0, 1), (4, 1), (5, 6)])  # 6 reaches the widest shift
def test_the_kernel_equals_the_reference(points, covariates, strength):
    (curves, age, biometry), model = random_case(points + covariates, points, covariates, strength)
    limits = Limits(np.full(points, 85, np.float32), np.full(points, 80, np.float32))
    expected = np.array([reference.compensate(*eye, model) for eye in zip(curves, age, biometry, strict=True)])

    found = measure_eyes(curves, age, biometry, model, limits, geometry.spans_of(ARCS, points), np.arange(0))

    np.testing.assert_allclose(compensate_eyes(curves, age, biometry, model), expected, atol=5e-3)
    means = [[reference.arc_mean(curve, *arc) for arc in ARCS.values()] for curve in expected]
    np.testing.assert_allclose(found.means, means, atol=1e-3)
    np.testing.assert_allclose(found.cells, expected.reshape(len(curves), -1, 8).mean(axis=2), atol=5e-3)
    np.testing.assert_allclose(found.raw_run, [reference.longest_run_deg(curve < 80) for curve in curves])
    # A point within float32's rounding of the limit may fall on either side.
    fewest, most = ([reference.longest_run_deg(curve < 85 + slack) for curve in expected] for slack in (-5e-3, 5e-3))
    assert ((fewest <= found.run + 1e-9) & (found.run - 1e-9 <= most)).all()
    assert len(set(found.run)) > 10


@given(st.lists(st.tuples(st.integers(0, 143), st.integers(1, 144)), max_size=5))
def test_runs_are_measured_around_the_circle(defects):
    below = np.zeros(144, bool)
    for start, length in defects:
        below[(start + np.arange(length)) % 144] = True
    (_, age, biometry), model = random_case(0, 144, 0, strength=0, eyes=1)
    limits = Limits(*np.full((2, 144), 50, np.float32))
    curves = np.where(below, 20, 100).astype(np.float32)[None]

    found = measure_eyes(curves, age * 0, biometry, model, limits, geometry.spans_of(ARCS, 144), np.arange(1))

    assert found.run[0] == found.raw_run[0] == reference.longest_run_deg(below)
    assert below[round(found.defect_angle[0] / 2.5)] if defects else np.isnan(found.defect_angle[0])


def test_an_eye_scores_the_same_in_any_batch():
    inputs, model = random_case(1, 768, 4, strength=1, eyes=50)
    rest = model, Limits(*np.full((2, 768), 85, np.float32)), geometry.spans_of(ARCS, 768), np.arange(0)
    together = measure_eyes(*inputs, *rest)
    for eye in (0, 17, 49):
        alone = measure_eyes(*(each[eye : eye + 1] for each in inputs), *rest)
        for one, many in zip(alone, together, strict=True):
            np.testing.assert_array_equal(one[0], many[eye])
