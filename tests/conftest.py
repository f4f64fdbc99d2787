import os

# Before any library reads them. No test may reach a host, an account or a cluster of whoever runs it.
for name in [name for name in os.environ if name.startswith(("AWS_", "PREFECT_", "DASK_"))]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="testing",
    AWS_SECRET_ACCESS_KEY="testing",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",  # nothing listens there, until a fixture starts a server
    AWS_CONFIG_FILE=os.devnull,
    AWS_SHARED_CREDENTIALS_FILE=os.devnull,
    DO_NOT_TRACK="1",
    PREFECT_SERVER_ANALYTICS_ENABLED="false",
)

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

import octdx  # noqa: E402
from tests.cohorts import cohort  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def profile_model():
    return octdx.fit("glaucoma", cohort(300, seed=1), method="paper")


@pytest.fixture(scope="session")
def sector_model():
    return octdx.fit("glaucoma", cohort(300, seed=1, form="sectors"), method="paper")
