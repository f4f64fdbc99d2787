"""Times `octdx fit` and `octdx adapt` as whole processes, and watches their memory."""

from tempfile import TemporaryDirectory

from tests.benchmarks.bench import TRAINING_PEOPLE, seconds_of, watching_memory
from tests.running import succeed


def _measure(bench, title, *arguments):
    with TemporaryDirectory(dir=bench.folder) as folder, watching_memory():
        print(f"  {title}: {seconds_of(succeed, *arguments, '--model', f'{folder}/model'):.1f} s", flush=True)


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
