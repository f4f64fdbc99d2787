"""Times `octdx fit` and `octdx adapt` as whole processes, and watches their memory."""

import resource
import subprocess
import time
from contextlib import suppress
from tempfile import TemporaryDirectory

import psutil

from tests.benchmarks.bench import TRAINING_PEOPLE
from tests.running import OCTDX


def _measure(bench, title, *arguments):
    """Prints a command's time, and the most memory that any one of its processes held, and all of them together."""
    with TemporaryDirectory(dir=bench.folder) as folder:
        start, cpu_before, largest, together = time.perf_counter(), _cpu_seconds(), 0, 0
        command = psutil.Popen([OCTDX, *arguments, "--model", f"{folder}/model"], stdout=subprocess.DEVNULL)
        while command.poll() is None:
            with suppress(psutil.Error):
                held = [each.memory_info().rss for each in (command, *command.children(recursive=True))]
                largest, together = max(largest, *held), max(together, sum(held))
            time.sleep(0.05)
        assert command.returncode == 0
        seconds, cpu = time.perf_counter() - start, _cpu_seconds() - cpu_before
    memory = f"{largest / 1e9:.2f} GB in one process, {together / 1e9:.2f} GB in all"
    print(f"  {title}: {seconds:.1f} s, {cpu:.1f} s of CPU, {memory}", flush=True)


def _cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def fit_ten_times(bench):
    """`octdx fit` on ten times each paper's people, which must take under 10 s"""
    for condition, people in TRAINING_PEOPLE.items():
        bench.model(condition)  # so that the loops are compiled
        for _ in range(bench.repeats):
            _measure(bench, condition, "fit", condition, bench.cohort(condition, 10 * people, 1, scaled=False))


def fit_million(bench):
    """`octdx fit` and `octdx adapt` on a million profiles, in which no process may pass 2 GB"""
    cohort, original = bench.cohort("glaucoma", 500_000), bench.model("glaucoma")
    _measure(bench, "fit", "fit", "glaucoma", cohort)
    _measure(bench, "adapt", "adapt", cohort, "--from", original)


CASES = (fit_ten_times, fit_million)
