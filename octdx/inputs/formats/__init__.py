"""Decodes each kind of file into batches of untyped Arrow columns."""

import csv
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.formats.delimited import DelimitedSource
from octdx.inputs.formats.parquet import ParquetSource
from octdx.inputs.formats.source import Source
from octdx.storage import STORE_ERRORS, Location, describe_store_error

PARQUET = (".parquet", ".pq")
SUFFIXES = (*PARQUET, ".csv", ".tsv", ".csv.gz", ".tsv.gz")


def is_readable(file: Location) -> bool:
    return file.name.lower().endswith(SUFFIXES)


def is_parquet(file: Location) -> bool:
    return file.name.lower().endswith(PARQUET)


@contextmanager
def open_source(file: Location, encoding: str, row_groups: range | None = None) -> Iterator[Source]:
    with opened(file) as stream:
        if is_parquet(file):
            yield ParquetSource(stream, row_groups)
        else:
            yield DelimitedSource(stream, encoding, gzipped=file.name.lower().endswith(".gz"))


@contextmanager
def opened(file: Location) -> Iterator[IO[bytes]]:
    """Whatever goes wrong while the file is open names it, and quotes nothing from it."""
    try:
        with file.open(read_ahead=not is_parquet(file)) as stream:
            yield stream
    except OctdxError as error:
        error.file = file.url
        raise
    except UnicodeError:
        message = (
            "The file is not in the expected text encoding. Name its own in the layout, like: "
            'encoding = "cp1252" or encoding = "utf-16"'
        )
        raise ConfigurationError(message, file.url) from None
    except (*STORE_ERRORS, pa.ArrowException, EOFError, zlib.error, csv.Error) as error:
        # Decoders raise a bare OSError too, but without a number.
        undecodable = type(error) in (OSError, gzip.BadGzipFile) and not getattr(error, "errno", None)
        if isinstance(error, STORE_ERRORS) and not undecodable:
            raise OctdxError(f"A file cannot be read: {describe_store_error(error)}.", file.url) from None
        message = "A file is damaged, unfinished or not what its name says. Export it again, or exclude it."
        raise OctdxError(message, file.url) from None
