import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    """The folder of public data sets, which are not part of the project."""
    if not (folder := os.environ.get("OCTDX_PUBLIC_DATA")):
        pytest.skip("set OCTDX_PUBLIC_DATA to the folder of public data sets")
    return Path(folder).resolve()
