"""Decodes each kind of file into batches of untyped Arrow columns."""

import csv
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import pyarrow as pa

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.formats import limits
from octdx.inputs.formats.delimited import DelimitedParser
from octdx.inputs.formats.header_row import HeaderScorer
from octdx.inputs.formats.parquet import ParquetParser
from octdx.inputs.formats.parser import DAMAGED, Parser
from octdx.inputs.formats.spectralis import SpectralisParser
from octdx.inputs.formats.spss_stata_sas import READERS, StatisticsParser
from octdx.inputs.formats.workbook import WorkbookParser
from octdx.inputs.layout import TableLayout
from octdx.storage import STORE_ERRORS, Location, store_failure

PARQUET = (".parquet", ".pq")
PLAIN_TEXT = (".csv", ".tsv")
TEXT = (*PLAIN_TEXT, ".csv.gz", ".tsv.gz")
# These are more often notes than tables, so they are read only where an input's own name ends in one.
OTHER_TEXT = (".txt", ".tab", ".dat", ".txt.gz", ".tab.gz", ".dat.gz")
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
VOLUMES = (".vol", ".vol.gz")
SUFFIXES = (*PARQUET, *TEXT, *WORKBOOKS, *READERS, *VOLUMES)


class EncodingError(ConfigurationError):
    """The file is in another text encoding. The message offers the layout's key for that."""


@contextmanager
def without_layout() -> Iterator[None]:
    """Advise saving as UTF-8, and not a layout's key, for a file that no layout applies to."""
    try:
        yield
    except EncodingError as error:
        raise ConfigurationError('The file is not in UTF-8. Save it as "CSV UTF-8".', error.file) from None


def is_readable(file: Location, suffixes: tuple[str, ...] = SUFFIXES) -> bool:
    return file.name.lower().endswith(suffixes)


def is_parquet(file: Location) -> bool:
    return is_readable(file, PARQUET)


@contextmanager
def open_parser(
    file: Location, layout: TableLayout, score_header: HeaderScorer, parts: range | None = None
) -> Iterator[Parser]:
    """Open a file as the format that its name says.

    `parts` are a Parquet file's row groups, or a text file's blocks of lines. None is for the whole file.
    """
    gzipped = is_readable(file, (".gz",))
    with opened(file) as stream:
        if is_parquet(file):
            yield ParquetParser(stream, parts)
        elif is_readable(file, WORKBOOKS) and not (is_readable(file, (".xls",)) and _is_text(stream)):
            yield WorkbookParser(_whole(stream, gzipped), layout, score_header)
        elif is_readable(file, VOLUMES):
            yield SpectralisParser(_whole(stream, gzipped), file.name)
        elif suffix := next((each for each in READERS if is_readable(file, (each,))), None):
            yield StatisticsParser(_whole(stream, gzipped), suffix, layout.encoding)
        else:
            yield DelimitedParser(stream, layout, score_header, gzipped, parts)


@contextmanager
def opened(file: Location) -> Iterator[IO[bytes]]:
    with naming_failures(file), file.open(read_ahead=not is_parquet(file)) as stream:
        yield stream


@contextmanager
def naming_failures(file: Location) -> Iterator[None]:
    """Make whatever goes wrong in the block name the file, and quote nothing from it."""
    try:
        yield
    except OctdxError as error:
        error.file = error.file or file.url  # a side table may have failed
        raise
    except UnicodeError:
        raise EncodingError(
            "The file is not in the expected text encoding. Name its own in the layout, like: "
            'encoding = "cp1252", "utf-16" or "utf-8-sig"',
            file.url,
        ) from None
    except (*STORE_ERRORS, pa.ArrowException, EOFError, zlib.error, csv.Error) as error:
        # Decoders raise a bare OSError too, but without a number.
        undecodable = type(error) in (OSError, gzip.BadGzipFile) and not getattr(error, "errno", None)
        if isinstance(error, STORE_ERRORS) and not undecodable:
            raise store_failure(error, file.url) from None
        raise OctdxError(DAMAGED, file.url) from None


def _is_text(stream: IO[bytes]) -> bool:
    """Return whether a file starts like a table of text. Many devices name those .xls, so that Excel opens them."""
    start = stream.read(4096)
    stream.seek(0)
    return any(mark in start for mark in b"\t,;") and not start.startswith((b"\xd0\xcf", b"PK\3", b"<"))


def _whole(stream: IO[bytes], gzipped: bool) -> bytes:
    """Read and decompress all of a file, within the limit on its size."""
    limits.refuse_large(stream.seek(0, io.SEEK_END))
    stream.seek(0)
    data = gzip.GzipFile(fileobj=stream, mode="rb").read(limits.WHOLE_BYTES + 1) if gzipped else stream.read()
    limits.refuse_large(len(data))
    return data
