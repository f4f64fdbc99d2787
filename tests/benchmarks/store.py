"""Work on an S3 server whose every answer is late."""

import os
import uuid
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch
from urllib.parse import unquote

import pandas as pd
import s3fs

from tests.benchmarks.bench import seconds_of
from tests.proxy import FlakyStore
from tests.running import succeed
from tests.servers import serving

SITES, DAYS, PEOPLE_A_FILE = 20, 20, 10
NIGHTS = {"400 small files": range(DAYS), "20 more, one in each site's folder": [DAYS], "nothing new": []}


@contextmanager
def late_store(folder, delay):
    """Gives the proxy that octdx then talks to, and a file system that goes round it."""
    keys = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing", "AWS_EC2_METADATA_DISABLED": "true"}
    with serving("moto.server", log=folder / "moto.log") as url:
        store = FlakyStore(url)
        store.latency = delay
        try:
            with patch.dict(os.environ, keys, AWS_ENDPOINT_URL=store.url):
                yield store, s3fs.S3FileSystem(endpoint_url=url, use_listings_cache=False)
        finally:
            store.stop()


def waits(bench):
    """how often `octdx run` waits for S3, with a file for each site and day. The requests are listed in waits.log"""
    model = bench.model("glaucoma", shape="sectors")
    people = SITES * (DAYS + 1) * PEOPLE_A_FILE
    scans = pd.read_parquet(bench.cohort("glaucoma", people, shape="sectors", scaled=False))

    def export(site, day):
        start = (day * SITES + site) * 2 * PEOPLE_A_FILE
        return scans[start : start + 2 * PEOPLE_A_FILE].to_csv(index=False).encode()

    def nights(store, files, delay):
        """Yields each night's seconds and requests."""
        files.mkdir(bucket := f"waits-{uuid.uuid4().hex[:8]}")
        cohort = f'cohorts.study = {{ input = "s3://{bucket}/exports", model = "{model}" }}'
        (programme := bench.folder / "waits.toml").write_text(f'output = "s3://{bucket}/results"\n{cohort}')
        store.latency = delay
        for days in NIGHTS.values():
            for site in range(SITES):
                for day in days:
                    files.pipe_file(f"{bucket}/exports/site-{site:02d}/day-{day:02d}.csv", export(site, day))
            store.log.clear()
            yield seconds_of(succeed, "run", programme), list(store.log)

    with late_store(bench.folder, 0) as (store, files), (bench.folder / "waits.log").open("w") as log:
        run = partial(nights, store, files)
        next(run(0))  # so that nothing is compiled or loaded from disk in the timed runs
        for night, (prompt, _), (late, requests) in zip(NIGHTS, list(run(0)), list(run(bench.delay)), strict=True):
            rounds = _in_rounds(requests, bench.delay)
            print(
                f"  {night}: {(late - prompt) / bench.delay:.0f} waits ({late:.1f} s against {prompt:.1f} s); "
                f"{len(requests)} requests in {len(rounds)} rounds",
                flush=True,
            )
            print(f"\n{night}", file=log)
            for number, each in enumerate(rounds, start=1):
                first = "; ".join(f"{request.method} {unquote(request.path)}" for request in each[:3])
                print(f"{number:4d}  {len(each):3d} at once: {first}", file=log)


def _in_rounds(requests, delay):
    """Groups the requests that came while the first of them was held. Unlike seconds, this hardly depends on load."""
    rounds = []
    for request in sorted(requests, key=lambda each: each.arrived):
        if not rounds or request.arrived >= rounds[-1][0].arrived + delay:
            rounds.append([])
        rounds[-1].append(request)
    return rounds
