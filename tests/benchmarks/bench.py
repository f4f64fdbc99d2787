"""Simulated inputs that are made once, and the clocks."""

import os
import re
import statistics
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import tomli_w

from octdx.inputs.layout import Layout
from octdx.operations.fit import Trainer
from octdx.operations.simulate import write_simulated
from octdx.pipeline.observer import Observer
from octdx.storage import Location
from tests.running import succeed

TRAINING_PEOPLE = {"glaucoma": 1175, "ms": 96, "keratoconus": 152, "dementia": 416}  # as in the papers


@dataclass
class Bench:
    folder: Path
    repeats: int
    scale: float
    delay: float  # seconds, on each request in `waits`
    seed: int = 2  # of the cohorts that are scored

    def made(self, name, make):
        if not (path := self.folder / name).exists():
            make(draft := self.folder / f"{name}.draft")
            draft.rename(path)
            os.sync()  # or the first round would share the machine with writing it to disk
        return path

    def cohort(self, condition, people, seed=None, shape=None, csv=False, scaled=True):
        seed = seed or self.seed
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
    def octdx(self, condition, method=None, shape=None, output=None, **variables):
        """Gives a clock for a whole `octdx run`. Each run goes into the same output, as one night after another."""
        model = self.model(condition, method, shape)
        with TemporaryDirectory(dir=self.folder) as folder:

            def timed(*inputs, **settings):
                cohort = {"input": list(map(str, inputs)), "model": str(model), **settings}
                programme = write_programme(Path(folder), {"output": output or "results", "cohorts": {"c": cohort}})
                os.sync()  # or the run would wait for an earlier one's files to reach the disk
                start = time.perf_counter()
                log = succeed("run", programme, OCTDX_LOG="1", **variables).stderr
                seconds = time.perf_counter() - start
                steps = (" ".join(each) for each in re.findall(r"Step (.+) took (\S+) s", log))
                print(f"    {seconds:.1f} s:", ", ".join(steps), flush=True)
                return seconds

            yield timed

    def baseline(self, kind, condition, cohort):
        """Times a whole process, like octdx's."""
        with TemporaryDirectory(dir=self.folder) as output:
            script = Path(__file__).with_name("baseline.py")
            return seconds_of(succeed, script, kind, condition, cohort, output, program=sys.executable)

    def compare(self, **clocks):
        """Prints each one's median, and its ratio to the first."""
        next(iter(clocks.values()))()  # so that the kernels are compiled, and the input is in the system's cache
        rounds = [[clock() for clock in clocks.values()] for _ in range(self.repeats)]
        medians = list(map(statistics.median, zip(*rounds, strict=True)))
        texts = (f"{name} {each:.2f} s ({each / medians[0]:.2f}×)" for name, each in zip(clocks, medians, strict=True))
        print("  " + ", ".join(texts), flush=True)


def write_programme(folder, settings):
    (file := folder / "programme.toml").write_text(tomli_w.dumps(settings))
    return file


def seconds_of(work, *arguments, **options):
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


@contextmanager
def watching_memory():
    """Prints the most that any one child process held. Mapped files count, though the system can drop them."""
    done, peaks = threading.Event(), [0, 0]

    def watch():
        while not done.wait(0.05):
            for process in psutil.Process().children(recursive=True):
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
