"""Times each feature through each interface, on a disk and on S3, on a cohort and on one ten times as large.

The cohorts are of sectors with two visits each. They cost the least to measure, and so hide nothing else.
"""

import os
import sys
from collections import defaultdict
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import octdx
from octdx.storage import Location
from tests.benchmarks.bench import seconds_of, write_programme
from tests.benchmarks.store import late_store
from tests.running import command, write
from tests.series import WORLDS, controls, simulate_series
from tests.servers import serving

PEOPLE = 5_000  # with four scans each
FLOW = "import sys; from octdx_flows.score_programme import score_programme; score_programme(sys.argv[1])"
NO_TELEMETRY = {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}


def features(bench):
    """seconds for each feature. S3 answers 30 ms late, and its server shares the processors"""
    world, seconds = WORLDS["usual"], defaultdict(dict)
    model = bench.made("model-ageing", lambda draft: octdx.fit("glaucoma", controls(world, 1000)).save(draft))
    prefect = {"PREFECT_HOME": str(bench.folder / "prefect"), **NO_TELEMETRY}
    server = serving(
        "prefect", "server", "start", "--no-ui", log=bench.folder / "log", environment=os.environ | prefect
    )
    with server as url, late_store(bench.folder, 0.03) as (_, files):
        prefect["PREFECT_API_URL"] = f"{url}/api"
        files.mkdir("features")
        for times, place in product((1, 10), ("disk", "S3")):
            scans = simulate_series(world, round(times * PEOPLE * bench.scale), 2, 3, bench.seed, 0.03)
            with TemporaryDirectory(dir=bench.folder) as folder:
                root = folder if place == "disk" else f"s3://features/{times}"
                for name, each in _time_each(scans, model, root, Path(folder), prefect):
                    seconds[f"{len(scans):,} on {place}"][name] = each
    print(pd.DataFrame(seconds).round(1).to_string())


def _time_each(scans, model, root, folder, prefect):
    """Yields each feature's name and seconds. The commands and the flow are whole processes."""

    def whole(*arguments, status=0, **how):
        def run():
            done = command(*arguments, cwd=folder, **how)
            assert done.returncode == status, done.stdout + done.stderr

        return seconds_of(run)

    exports, new, person = f"{root}/exports", len(scans) // 100, scans.person_id.iloc[-1]
    settings = {"output": f"{root}/results", "cohorts": {"c": {"input": exports, "model": str(model)}}}
    programme, of_model = write_programme(folder, settings), (exports, "--model", model)
    write(scans[2 * new :], f"{exports}/first.parquet")
    yield "check", whole("check", programme)
    yield "run: the first", whole("run", programme)
    yield "run: nothing new", whole("run", programme)
    write(scans[:new], f"{exports}/second.csv")
    yield "run: a dry run", whole("run", programme, "--dry-run")
    yield "run: 1% more", whole("run", programme)
    write(scans[new : 2 * new], f"{exports}/third.csv")
    yield "flow: 1% more", whole("-c", FLOW, programme, program=sys.executable, **prefect)
    yield "flow: nothing new", whole("-c", FLOW, programme, program=sys.executable, **prefect)
    yield "status", whole("status", programme)
    yield "referrals", whole("referrals", programme, "--to", "list.xlsx")
    yield "study", whole("study", programme, "--to", "study")
    yield "explain", whole("explain", *of_model, "--person", person)
    yield "compensate", whole("compensate", *of_model, "--to", "compensated.parquet")

    loaded = octdx.load_model(model)
    yield "Python: score", seconds_of(loaded.score, scans)
    yield "Python: compensate", seconds_of(loaded.compensate, scans)
    yield "Python: explain", seconds_of(loaded.explain, scans, person)
    yield "Python: study", seconds_of(octdx.study, programme)

    write(pd.DataFrame({"person_id": [person]}), f"{root}/withdrawn.csv")
    write_programme(folder, settings | {"withdrawn": f"{root}/withdrawn.csv"})
    yield "run: a withdrawal", whole("run", programme)
    Location.of(f"{exports}/damaged.parquet").write(b"not Parquet")
    yield "run: a held file", whole("run", programme, status=3)
    yield "prune", whole("prune", programme, "--yes")


CASES = (features,)
