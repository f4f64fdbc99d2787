"""Times the whole glaucoma job beside a tuned Dask pipeline, and beside only decoding the input.

    python -m tests.benchmarks.throughput [--eyes 1000000] [--format parquet] [--method paper] [--repeats 5]

The three take turns on the same simulated files. Every time leaves out process start-up, and nothing is reused
between repeats. Run it on an otherwise idle machine, and read the ratios rather than the seconds.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from octdx.inputs.layout import Layout
from octdx.pipeline.cluster import Cluster
from octdx.pipeline.fit import Trainer
from octdx.pipeline.observer import Observer
from octdx.pipeline.run import Options, run_cohort
from octdx.pipeline.simulate import write_simulated
from octdx.programme import Programme
from octdx.storage import Location


class Stopwatch(Observer):
    def __init__(self):
        self.seconds = {}

    def step(self, name, work):
        start = time.perf_counter()
        result = work()
        self.seconds[name] = time.perf_counter() - start
        return result


def time_octdx(folder):
    with Cluster() as cluster, TemporaryDirectory(dir=folder) as output:
        cohorts = {name: {"input": str(folder / name), "model": str(folder / "model")} for name in ("warm", "cohort")}
        programme = Programme(output=output, cohorts=cohorts)
        # Starts the workers and loads their libraries, as the baseline does before its clock starts.
        run_cohort(programme, "warm", cluster, Options(piece_bytes=1))
        watch, start = Stopwatch(), time.perf_counter()
        run_cohort(programme, "cohort", cluster, Options(watch))
        seconds = time.perf_counter() - start
    print("  octdx's steps:", ", ".join(f"{name} {each:.2f}" for name, each in watch.seconds.items()))
    return seconds


def time_baseline(kind, folder):
    with TemporaryDirectory(dir=folder) as output:
        command = [sys.executable, Path(__file__).with_name("baseline.py"), kind, "glaucoma", folder / "cohort", output]
        return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])


def prepare(folder, eyes, csv, method):
    write_simulated("glaucoma", Location.of(folder / "training"), 1175, 1, Observer())
    write_simulated("glaucoma", Location.of(folder / "cohort"), eyes // 2, 2, Observer(), csv=csv)
    for seed in range(8):
        write_simulated("glaucoma", Location.of(folder / "warm" / str(seed)), 20, 3 + seed, Observer(), csv=csv)
    trainer = Trainer.fitting("glaucoma", Layout(), method)
    trainer.fit_files([str(folder / "training")], Location.of(folder / "model"), Observer())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--eyes", type=int, default=1_000_000)
    parser.add_argument("--format", choices=["parquet", "csv"], default="parquet")
    parser.add_argument("--method")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        prepare(folder, options.eyes, options.format == "csv", options.method)
        os.sync()  # or the first round would share the machine with writing the input to disk
        rounds = []
        for _ in range(options.repeats):
            rounds.append((time_octdx(folder), time_baseline("dask", folder), time_baseline("floor", folder)))
            print("octdx {:.2f} s, baseline {:.2f} s, floor {:.2f} s".format(*rounds[-1]), flush=True)
    octdx, baseline, floor = map(statistics.median, zip(*rounds, strict=True))
    print(f"Medians: {baseline / octdx:.1f}× as fast as the baseline, in {octdx / floor:.1f}× the time of the floor")


if __name__ == "__main__":
    main()
