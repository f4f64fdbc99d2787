"""The work that has a target."""

from tempfile import TemporaryDirectory

import pyarrow.compute as pc
import pyarrow.parquet as pq

from tests.benchmarks.bench import seconds_of, watching_memory
from tests.benchmarks.store import waits
from tests.running import succeed

MILLION_EYES = 500_000  # people


def _against_the_baseline(bench, condition, cohort, method=None):
    def octdx():
        with bench.octdx(condition, method) as night:
            return night(cohort)

    bench.compare(
        octdx=octdx,
        baseline=lambda: bench.baseline("dask", condition, cohort),
        floor=lambda: bench.baseline("floor", condition, cohort),
    )


def glaucoma(bench):
    """1M eyes, wide Parquet"""
    _against_the_baseline(bench, "glaucoma", bench.cohort("glaucoma", MILLION_EYES))


def csv(bench):
    """200,000 eyes, wide CSV"""
    _against_the_baseline(bench, "glaucoma", bench.cohort("glaucoma", 100_000, csv=True))


def keratoconus(bench):
    """1M eyes, the paper's 500 trees"""
    _against_the_baseline(bench, "keratoconus", bench.cohort("keratoconus", MILLION_EYES), "paper")


def night(bench):
    """1% more eyes, in a new file, against the baseline's full run"""
    cohort, new = (
        bench.cohort("glaucoma", MILLION_EYES),
        bench.cohort("glaucoma", MILLION_EYES // 100, seed=bench.seed + 1),
    )

    def octdx():
        with bench.octdx("glaucoma") as night:
            night(cohort)
            return night(cohort, new)

    bench.compare(octdx=octdx, baseline=lambda: bench.baseline("dask", "glaucoma", cohort))


def small(bench):
    """1,000 eyes"""
    _against_the_baseline(bench, "glaucoma", bench.cohort("glaucoma", 500, scaled=False))


def large(bench):
    """10M eyes against 1M. They take 12 GB of disk"""
    one, ten = (bench.cohort("glaucoma", times * MILLION_EYES) for times in (1, 10))

    def octdx(files):
        with bench.octdx("glaucoma") as night, watching_memory():
            return night(files)

    bench.compare(million=lambda: octdx(one), ten_million=lambda: octdx(ten))


def memory(bench):
    """the largest process of `octdx score`, on 30M eyes' sectors"""
    cohort, model = bench.cohort("glaucoma", MILLION_EYES, shape="sectors"), bench.model("glaucoma", shape="sectors")

    def thirty_copies(draft):
        draft.mkdir()
        scans = pq.read_table(cohort)
        for copy in range(30):
            other_people = pc.binary_join_element_wise(f"{copy:02d}", scans["person_id"], "-")
            table = scans.set_column(scans.column_names.index("person_id"), "person_id", other_people)
            pq.write_table(table, draft / f"{copy}.parquet", row_group_size=100_000)

    copies = bench.made(f"thirty-{cohort.name}", thirty_copies)
    with TemporaryDirectory(dir=bench.folder) as output, watching_memory():
        seconds = seconds_of(succeed, "score", copies, "--model", model, "--output", output)
        print(f"  {pq.read_metadata(f'{output}/tables/glaucoma/glaucoma.parquet').num_rows:,} results, {seconds:.0f} s")


CASES = (glaucoma, csv, keratoconus, night, small, large, waits, memory)
