"""Times octdx beside a tuned Dask pipeline, and beside only decoding the input, all as whole processes.

    python -m tests.benchmarks [CASE ...] [--repeats 3] [--scale 1] [--delay 0.5] [--seed 2] [--folder FOLDER]

Whatever is compared takes turns on the same simulated files. Run it on an otherwise idle machine, and read the ratios
rather than the seconds. With --folder, the files are kept there for the next time.
"""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import features, fitting, others, targets
from tests.benchmarks.bench import Bench

CASES = {case.__name__: case for case in (*targets.CASES, *others.CASES, *features.CASES, *fitting.CASES)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"By default, the targets. All: {', '.join(CASES)}")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="Of every cohort's size.")
    parser.add_argument("--delay", type=float, default=0.5, help="Seconds, on each request in `waits`.")
    parser.add_argument("--seed", type=int, default=2, help="Of the cohorts. The models' is 1.")
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Some rows were not used")
    with TemporaryDirectory() as temporary:
        (folder := (options.folder or Path(temporary)).absolute()).mkdir(parents=True, exist_ok=True)
        bench = Bench(folder, options.repeats, options.scale, options.delay, options.seed)
        for name in options.cases or [case.__name__ for case in targets.CASES]:
            print(f"\n{name}: {CASES[name].__doc__}", flush=True)
            CASES[name](bench)
