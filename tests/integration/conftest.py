import pytest

from tests.cohorts import cohort


@pytest.fixture(autouse=True)
def _on_shared_workers(workers):
    pass


@pytest.fixture(scope="session")
def model(sector_model, tmp_path_factory):
    """A saved model's folder."""
    sector_model.save(folder := tmp_path_factory.mktemp("model"))
    return folder


@pytest.fixture(scope="session")
def _scans():
    return cohort(100, seed=2, form="sectors")


@pytest.fixture
def scans(_scans):
    """200 usable scans of 100 people."""
    return _scans.copy()


@pytest.fixture
def output(tmp_path):
    return tmp_path / "output"
