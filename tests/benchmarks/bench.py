"""Simulated inputs that are made once, and the clocks."""

import os
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from octdx.inputs.layout import Layout
from octdx.operations.fit import Trainer
from octdx.operations.simulate import write_simulated
from octdx.pipeline.observer import Observer
from octdx.pipeline.run import Options, run_cohort
from octdx.pipeline.workers.cluster import Cluster
from octdx.programme import Programme
from octdx.storage import Location

TRAINING_PEOPLE = {"glaucoma": 1175, "ms": 96, "keratoconus": 152, "dementia": 416}  # as in the papers


class Stopwatch(Observer):
    def __init__(self):
        self.seconds = {}

    def step(self, name, work):
        start = time.perf_counter()
        result = work()
        self.seconds[name] = time.perf_counter() - start
        return result


@dataclass
class Bench:
    folder: Path
    repeats: int
    scale: float
    delay: float  # seconds, on each request in `waits`

    def made(self, name, make):
        if not (path := self.folder / name).exists():
            make(draft := self.folder / f"{name}.draft")
            draft.rename(path)
            os.sync()  # or the first round would share the machine with writing it to disk
        return path

    def cohort(self, condition, people, seed=2, shape=None, csv=False, scaled=True):
        people = max(10, round(people * self.scale)) if scaled else people
        return self.made(
            f"{condition}-{people}-{seed}-{shape}-{csv}",
            lambda draft: write_simulated(condition, Location.of(draft), people, seed, Observer(), shape, csv),
        )

    def model(self, condition, method=None, shape=None):
        training = self.cohort(condition, TRAINING_PEOPLE[condition], 1, shape, scaled=False)
        trainer = Trainer.fitting(condition, Layout(), method)
        return self.made(
            f"model-{condition}-{method}-{shape}",
            lambda draft: trainer.fit_files([str(training)], Location.of(draft), Observer()),
        )

    @contextmanager
    def octdx(self, condition, method=None, shape=None, output=None):
        """Gives a clock for a whole night. The workers have loaded their libraries, as the baseline's have."""
        model = str(self.model(condition, method, shape))
        warm = [str(self.cohort(condition, 20, seed, shape, scaled=False)) for seed in range(10, 18)]
        with Cluster() as cluster, TemporaryDirectory(dir=self.folder) as temporary:

            def night(name, inputs, options, **settings):
                cohorts = {name: {"input": list(map(str, inputs)), "model": model, **settings}}
                where = output if output and name == "cohort" else temporary
                return run_cohort(Programme(output=where, cohorts=cohorts), name, cluster, options).summary

            def timed(*inputs, **settings):
                watch, start = Stopwatch(), time.perf_counter()
                rows = night("cohort", inputs, Options(watch), **settings).facts["rows_read"]
                seconds = time.perf_counter() - start
                print(f"    {rows:,} rows:", ", ".join(f"{step} {each:.2f}" for step, each in watch.seconds.items()))
                return seconds

            for name in ("warm", "warmer"):
                night(name, warm, Options(piece_bytes=1, partition_rows=20))
            yield timed

    def baseline(self, kind, condition, cohort):
        with TemporaryDirectory(dir=self.folder) as output:
            command = [sys.executable, Path(__file__).with_name("baseline.py"), kind, condition, cohort, output]
            return float(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()[-1])

    def compare(self, **clocks):
        """Prints each one's median, and its ratio to the first."""
        rounds = [[clock() for clock in clocks.values()] for _ in range(self.repeats)]
        medians = list(map(statistics.median, zip(*rounds, strict=True)))
        texts = (f"{name} {each:.2f} s ({each / medians[0]:.2f}×)" for name, each in zip(clocks, medians, strict=True))
        print("  " + ", ".join(texts), flush=True)


def seconds_of(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


@contextmanager
def watching_memory(own=True):
    """Prints the most that any one process held. Mapped files count, though the system can drop them.

    Without `own`, only this process's children count.
    """
    done, peaks = threading.Event(), [0, 0]

    def watch():
        while not done.wait(0.2):
            for process in [psutil.Process()] * own + psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    held = process.memory_info()
                    peaks[:] = max(peaks[0], held.rss), max(peaks[1], held.rss - getattr(held, "shared", 0))

    (thread := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    print(f"    largest process: {peaks[0] / 1e9:.2f} GB, or {peaks[1] / 1e9:.2f} GB without mapped files")
