"""Times eyes with four visits against as many single visits: `python -m tests.benchmarks.visits [EYES]`.

The scans are the same in both, under other ids. Sectors are the hardest case, since they cost the least to measure.
"""

import resource
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import octdx
from tests.running import succeed
from tests.series import WORLDS, controls, simulate_series

PEOPLE_PER_FILE = 25_000


def time_score(folder: Path, name: str) -> tuple[float, float]:
    """Return the seconds of a whole `octdx score`, on the clock and of all its processes' CPU."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    succeed("score", folder / name, "--model", folder / "model", "--output", folder / f"{name}-results")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.monotonic() - started, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main(eyes: int = 1_000_000) -> None:
    with TemporaryDirectory() as temporary:
        folder, world = Path(temporary), WORLDS["usual"]
        octdx.fit("glaucoma", controls(world, 300)).save(folder / "model")
        for name in ("single", "repeated"):
            (folder / name).mkdir()
        for seed in range(eyes // 2 // PEOPLE_PER_FILE):
            frame = simulate_series(world, PEOPLE_PER_FILE, 4, 3, 10 + seed, 0.03).drop(columns="label")
            for name, suffixes in (("repeated", "aaaa"), ("single", "abcd")):
                ids = frame["person_id"] + list(suffixes) * (len(frame) // 4)
                frame.assign(person_id=ids).to_parquet(folder / name / f"{seed}.parquet")
        for name in ("single", "repeated"):
            print("{}: {:.1f} s, and {:.1f} s of CPU".format(name, *time_score(folder, name)), flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
