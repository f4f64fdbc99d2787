import os
import uuid

# Before any library reads them. No test may reach a host, an account or a cluster of whoever runs it.
for name in [name for name in os.environ if name.startswith(("AWS_", "PREFECT_", "DASK_", "OCTDX_TRACEBACK"))]:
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
    OPENBLAS_NUM_THREADS="1",  # tests run side by side, and idle threads would spin
)

import pytest  # noqa: E402
import s3fs  # noqa: E402
from hypothesis import settings  # noqa: E402

import octdx  # noqa: E402
from tests.cohorts import cohort  # noqa: E402
from tests.programs import install_wheel  # noqa: E402
from tests.servers import dask_cluster, serving  # noqa: E402

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def profile_model():
    return octdx.fit("glaucoma", cohort(300, seed=1), method="paper")


@pytest.fixture(scope="session")
def sector_model():
    return octdx.fit("glaucoma", cohort(300, seed=1, form="sectors"), method="paper")


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """moto's server, which this process and its children then take for S3."""
    with serving("moto.server", log=tmp_path_factory.mktemp("moto") / "log") as url:
        os.environ["AWS_ENDPOINT_URL"] = url
        s3fs.S3FileSystem.clear_instance_cache()
        # With its own address, since it connects on first use, and a test may by then have named a proxy.
        yield s3fs.S3FileSystem(use_listings_cache=False, endpoint_url=url)


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := f"bucket-{uuid.uuid4().hex}")
    return f"s3://{name}"


@pytest.fixture(scope="session")
def shared_cluster(s3):
    """After the S3 server, so that the workers inherit its address."""
    with dask_cluster(workers=2) as cluster:
        yield cluster


@pytest.fixture
def workers(shared_cluster, monkeypatch):
    """Two worker processes, for the pipeline in this process and in its children."""
    monkeypatch.setenv("DASK_SCHEDULER_ADDRESS", shared_cluster.scheduler_address)


@pytest.fixture(scope="session")
def prefect_server(tmp_path_factory):
    """The variables that point a process at a Prefect server with an empty database."""
    home = tmp_path_factory.mktemp("prefect")
    variables = {"PREFECT_HOME": str(home)}
    with serving("prefect", "server", "start", "--no-ui", log=home / "log", environment=os.environ | variables) as url:
        yield variables | {"PREFECT_API_URL": f"{url}/api"}


@pytest.fixture(scope="session")
def from_wheel(tmp_path_factory):
    """The folder of programs of an environment that holds octdx's wheel."""
    return install_wheel(tmp_path_factory.mktemp("wheel"))
