"""Writes a simulated cohort, marked as such, for trying octdx without anyone's data."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.csv

from octdx.conditions import ImageFile, find_condition
from octdx.errors import ConfigurationError, suggest
from octdx.inputs.formats import is_readable
from octdx.inputs.images.codecs import encode
from octdx.pipeline.observer import Observer
from octdx.storage import Location, explaining_store_errors, list_files


def write_simulated(
    name: str,
    folder: Location,
    people: int,
    seed: int,
    observer: Observer,
    shape: str | None = None,
    csv: bool = False,
    visits: int = 1,
) -> int:
    """Write a simulated cohort, and return its number of rows."""
    condition = find_condition(name)
    if shape is not None and shape not in condition.shapes:
        raise ConfigurationError(f"There is no shape {shape!r}. {suggest(shape, condition.shapes)}")

    def write() -> int:
        rows = done = 0
        cohort = people, seed, shape or condition.shapes[0]
        simulated = condition.simulate_series(*cohort, visits) if visits > 1 else condition.simulate(*cohort)
        for number, table in enumerate(_tables(simulated, folder)):
            table = table.add_column(1, "simulated", pa.repeat(True, table.num_rows))
            if csv:
                with (folder / f"part-{number:04d}.csv").replacing() as draft:
                    pyarrow.csv.write_csv(table, draft)
            else:
                (folder / f"part-{number:04d}.parquet").write_table(table)
            rows, done = rows + table.num_rows, done + len(table["person_id"].unique())
            observer.progress(done // visits, people)
        return rows

    with explaining_store_errors():
        if any(is_readable(file.location) for file in list_files(folder)):
            raise ConfigurationError(
                f"{folder} already holds data, which would mix with the simulated. Name a new folder."
            )
        return observer.step("simulate", write)


def _tables(simulated: Iterable[pa.Table | ImageFile], folder: Location) -> Iterator[pa.Table]:
    """Yield the tables, and write the images on the way."""
    for each in simulated:
        if isinstance(each, ImageFile):
            (folder / each.path).write(encode(each.path, each.picture), durable=False)
        else:
            yield each
