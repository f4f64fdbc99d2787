"""Limits how large input may be, so that a file is refused before it fills the memory."""

from octdx.errors import OctdxError

LINE_CHARACTERS = 1_000_000
COLUMNS = 20_000
LINES_IN_RECORD = 100
EXPANSION = 500  # of gzipped text, which is read in blocks and so may be of any size
WHOLE_BYTES = 1 << 29  # of the formats that are read whole, after decompression
WHOLE_CELLS = 100_000_000


def refuse_past(size: float, limit: int, what: str, way_out: str = "Split it, or save it as CSV or Parquet") -> None:
    if size > limit:
        raise OctdxError(f"A file is past the limit of {limit:,} {what}. {way_out}.")


def refuse_large(size: int) -> None:
    refuse_past(size, WHOLE_BYTES, "bytes, decompressed, for its format")


def refuse_wide(columns: int) -> None:
    refuse_past(columns, COLUMNS, "columns", "Export only those that are needed")
