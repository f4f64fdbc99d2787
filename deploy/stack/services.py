"""Which services run, on which ports, and with which settings."""

import json
import os
import secrets
import shlex
import shutil
import sys
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import httpx

from octdx.storage import STORE_ERRORS, Location

from .processes import HOST, Server, StackError, is_free, listens, running

BUCKET = POOL = USER = "octdx"
WEED_SERVERS = ("s3", "master", "volume", "filer")
PORTS = ["prefect", "dask", *(f"{server}.port{kind}" for server in WEED_SERVERS for kind in ("", ".grpc"))]
FOREIGN = ("AWS_", "PREFECT_", "DASK_")  # the user's own could lead to a real account or cluster
NO_WEED = """\
The stack's S3 store is SeaweedFS, and its program `weed` is not on the PATH. Install it in one of these ways:
  conda install --channel conda-forge seaweedfs
  brew install seaweedfs
  or unpack a release from https://github.com/seaweedfs/seaweedfs/releases into a folder on the PATH
`make demo` needs no such program."""


class Stack:
    def __init__(self, folder: Path, first_port: int, workers: int) -> None:
        if not shutil.which("weed"):
            raise StackError(NO_WEED)
        self.folder, self.workers = folder, workers
        self.ports = {name: first_port + place for place, name in enumerate(PORTS)}
        if taken := [port for port in self.ports.values() if not is_free(port)]:
            raise StackError(
                f"Port {taken[0]} is in use. If a stack is running, stop it. Otherwise name the first of {len(PORTS)} "
                f"free ports, like: make stack PORT={first_port + 100}"
            )
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.passwords = _passwords(folder / "passwords.json")
        self.prefect = f"http://{HOST}:{self.ports['prefect']}"
        self.scheduler = f"tcp://{HOST}:{self.ports['dask']}"
        self.store = f"http://{HOST}:{self.ports['s3.port']}"

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables for the services, and for the user's terminal."""
        shared = shlex.split((Path(__file__).parents[1] / "services.env").read_text(), comments=True)
        login = f"{USER}:{self.passwords['prefect']}"
        return dict(line.split("=", 1) for line in shared) | {
            "AWS_ACCESS_KEY_ID": USER,
            "AWS_SECRET_ACCESS_KEY": self.passwords["store"],
            "AWS_ENDPOINT_URL": self.store,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "DASK_SCHEDULER_ADDRESS": self.scheduler,
            "PREFECT_HOME": str(self.folder / "prefect"),
            "PREFECT_API_URL": f"{self.prefect}/api",
            "PREFECT_API_AUTH_STRING": login,
            "PREFECT_SERVER_API_AUTH_STRING": login,
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(self.folder / "prefect/ui"),
            "OCTDX_PROGRAMME": str(self.folder / "programme.toml"),
            "no_proxy": ",".join(filter(None, [HOST, os.environ.get("no_proxy", os.environ.get("NO_PROXY"))])),
        }

    def start(self, stops: ExitStack) -> list[Server]:
        """Start every service, and wait until each is ready. Closing `stops` ends them, the last first."""
        for name in [name for name in os.environ if name.startswith(FOREIGN)]:
            del os.environ[name]
        os.environ.update(self.variables)

        def start(name: str, *command: object) -> Server:
            (self.folder / name).mkdir(exist_ok=True)
            return stops.enter_context(running(list(map(str, command)), self.folder / name / f"{name}.log"))

        prefect, dask = ([sys.executable, "-m", module] for module in ("prefect", "dask"))
        # Without an address, even a dashboard that is off listens on every interface.
        local = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
        store = start("store", *self._weed())
        server = start("prefect", *prefect, "server", "start", "--host", HOST, "--port", self.ports["prefect"])
        scheduler = start("dask-scheduler", *dask, "scheduler", *local, "--port", self.ports["dask"])
        scheduler.wait_until(partial(listens, self.ports["dask"]))
        workers = start("dask-workers", *dask, "worker", *local, "--nworkers", self.workers, "--nthreads", 1)
        store.wait_until(self._has_bucket)
        server.wait_until(partial(self._prefect_answers, "health"))
        # The worker creates its pool. `prefect work-pool create` would make the server fetch a list from GitHub.
        worker = start("worker", *prefect, "worker", "start", "--pool", POOL, "--type", "process")
        worker.wait_until(partial(self._prefect_answers, f"work_pools/{POOL}"))
        return [store, server, scheduler, workers, worker]

    def _weed(self) -> list[str]:
        ports = [f"-{name}={port}" for name, port in self.ports.items() if name.startswith(WEED_SERVERS)]
        options = f"""
            -logtostderr=true server -dir=. -ip={HOST} -ip.bind={HOST} -s3 -s3.port.iceberg=0 -s3.iam=false
            -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=50 -volume.preStopSeconds=0
            -volume.minFreeSpace=100MiB -filer.localSocket=filer.sock -s3.localSocket=s3.sock
        """
        return ["weed", *options.split(), *ports]

    def _has_bucket(self) -> bool:
        if listens(self.ports["s3.port"]):
            with suppress(*STORE_ERRORS):
                Location.of(f"s3://{BUCKET}").fs.makedirs(BUCKET, exist_ok=True)
                return True
        return False

    def _prefect_answers(self, path: str) -> bool:
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.prefect}/api/{path}", auth=(USER, self.passwords["prefect"])).is_success
        return False


def _passwords(file: Path) -> dict[str, str]:
    """Read the passwords, or make them on the first start. They are kept so that a terminal survives a restart."""
    if not file.exists():
        file.write_text(json.dumps({name: secrets.token_hex(16) for name in ("prefect", "store")}))
    return json.loads(file.read_text())
