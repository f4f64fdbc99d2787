"""Work that has no target, each beside its nearest ordinary kind, so that a slow path shows as a ratio."""

from functools import partial
from itertools import count

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from octdx.storage import Location
from tests.benchmarks.bench import seconds_of, watching_memory
from tests.benchmarks.store import late_store
from tests.unit.inputs.reading import reader_of

PEOPLE = 100_000
COVARIATES = ["axial_length_mm", "disc_fovea_distance_mm", "disc_fovea_angle_deg"]


def _timed(bench, *inputs, condition="glaucoma", shape=None, output=None, **settings):
    with bench.octdx(condition, None, shape, output) as night, watching_memory():
        return night(*inputs, **settings)


def _rewritten(bench, name, cohort, write):
    def make(draft):
        draft.mkdir()
        write(pq.read_table(cohort), draft)

    return bench.made(f"{name}-{cohort.name}", make)


def narrow(bench):
    """1M rows of each narrow kind, against glaucoma's sectors"""

    def clock(condition, people, shape=None):
        return partial(_timed, bench, bench.cohort(condition, people, shape=shape), condition=condition, shape=shape)

    bench.compare(
        sectors=clock("glaucoma", 500_000, "sectors"),
        ms=clock("ms", 500_000),
        keratoconus=clock("keratoconus", 500_000),
        dementia=clock("dementia", 1_000_000),
    )


def shapes(bench):
    """200,000 eyes in other shapes of Parquet, with a side table, and with most of them rejected"""

    def as_lists(table, folder):
        points = [name for name in table.column_names if name.startswith("rnfl_")]
        values = pa.array(np.column_stack([table[name] for name in points]).ravel())
        lists = pa.FixedSizeListArray.from_arrays(values, len(points)).cast(pa.list_(values.type))
        pq.write_table(table.drop_columns(points).append_column("rnfl_um", lists), folder / "0.parquet", 25_000)

    def as_one_group(table, folder):
        pq.write_table(table, folder / "0.parquet", len(table))

    def apart(table, folder):
        pq.write_table(table.drop_columns(COVARIATES), folder / "scans.parquet", 25_000)
        pyarrow.csv.write_csv(table.select(["person_id", "eye", "exam_date", *COVARIATES]), folder / "biometry.csv")

    def poor(table, folder):
        quality = np.where(np.arange(len(table)) % 10, 5.0, 25.0)
        pq.write_table(table.drop_columns("quality").append_column("quality", [quality]), folder / "0.parquet", 25_000)

    cohort = bench.cohort("glaucoma", PEOPLE)
    files = {
        each.__name__: _rewritten(bench, each.__name__, cohort, each) for each in (as_lists, as_one_group, apart, poor)
    }
    side = {"covariates": {"biometry": {"input": str(files["apart"] / "biometry.csv")}}}
    bench.compare(
        wide=partial(_timed, bench, cohort),
        list_column=partial(_timed, bench, files["as_lists"]),
        one_row_group=partial(_timed, bench, files["as_one_group"]),
        side_table=partial(_timed, bench, files["apart"], layout=side),
        rejects=partial(_timed, bench, files["poor"]),
    )


def many_files(bench):
    """200,000 eyes' sectors in 20,000 CSV files"""

    def scatter(table, folder):
        for start in range(0, len(table), 10):
            pyarrow.csv.write_csv(table.slice(start, 10), folder / f"{start}.csv")

    few, many = (
        bench.cohort("glaucoma", PEOPLE, shape="sectors", csv=True),
        bench.cohort("glaucoma", PEOPLE, shape="sectors"),
    )
    clock = partial(_timed, bench, shape="sectors")
    bench.compare(eight=partial(clock, few), many=partial(clock, _rewritten(bench, "scattered", many, scatter)))


def one_csv(bench):
    """5 GB of CSV in one file"""
    cohort = bench.cohort("glaucoma", PEOPLE, csv=True)

    def join(draft):
        draft.mkdir()
        with (draft / "all.csv").open("wb") as whole:
            for copy in range(7):
                for number, file in enumerate(sorted(cohort.iterdir())):
                    header, rows = file.read_bytes().split(b"\n", 1)
                    whole.write((header + b"\n") * (copy + number == 0) + rows.replace(b"S2-", b"%02d-" % copy))

    file = bench.made(f"joined-{cohort.name}", join)
    bench.compare(seven_times_a_seventh=lambda: 7 * _timed(bench, cohort), one_file=partial(_timed, bench, file))


def csv_reading(bench):
    """Reading and typing 200,000 profiles from CSV on one core, against Arrow only parsing them as numbers"""
    files, reader = sorted(bench.cohort("glaucoma", PEOPLE, csv=True).iterdir()), reader_of()

    def parse():
        for file in files:
            pyarrow.csv.read_csv(file, pyarrow.csv.ReadOptions(use_threads=False, block_size=1 << 24))

    def read():
        return sum(len(scans) for file in files for scans in reader.read_file(Location.of(file)))

    read()  # to load the compiled code
    bench.compare(arrow=partial(seconds_of, parse), octdx=partial(seconds_of, read))


def cores(bench):
    """1M eyes on two cores and on one"""
    cohort = bench.cohort("glaucoma", 500_000)

    def on(cores):
        with bench.octdx("glaucoma", POLARS_MAX_THREADS=str(cores)) as night:  # which is how octdx counts its cores
            return night(cohort)

    bench.compare(two=partial(on, 2), one=partial(on, 1))


def s3(bench):
    """200,000 eyes, input and output on an S3 server that answers 30 ms late and shares the processors"""
    cohort = bench.cohort("glaucoma", PEOPLE)
    with late_store(bench.folder, 0.03) as (_, files):
        files.mkdir("benchmark")
        files.put(str(cohort), "benchmark/input", recursive=True)
        outputs = (f"s3://benchmark/{number}" for number in count())
        bench.compare(
            disk=partial(_timed, bench, cohort),
            s3=lambda: _timed(bench, "s3://benchmark/input", output=next(outputs)),
        )


CASES = (narrow, shapes, many_files, one_csv, csv_reading, cores, s3)
