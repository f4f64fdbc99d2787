"""A scored piece's file in `work/`.

It is a series of blocks, each a whole Arrow stream, and then its receipt. People are spread over the blocks by a hash
of their id, and over a run's partitions likewise, so a partition fetches its share of a piece in one request.
"""

from collections.abc import Iterator
from itertools import accumulate, pairwise

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest as checksum_of

from octdx.inputs.hashing import hash_texts
from octdx.pipeline.failures import OutdatedPlanError
from octdx.pipeline.manifest import PieceBlock, PieceReceipt
from octdx.schema.scans import as_array
from octdx.storage import Location
from octdx.storage.arrow import read_whole

SUFFIX = ".arrows"
BLOCK_ROWS = 8192  # at most, on average
_LENGTH_BYTES = 8  # at the file's end, which give the length of the receipt


class DamagedPieceError(Exception):
    """A piece's file is missing, or is not what was written."""


def count_shares(rows: int, rows_per_share: int) -> int:
    """Choose a number of blocks or partitions. It is a power of two, so that the one always nest in the other."""
    return 1 << (max(rows - 1, 0) // rows_per_share).bit_length()


def write_piece(work: Location, receipt: PieceReceipt, rows: pa.Table) -> PieceReceipt:
    """Store a piece's rows, and complete its receipt. The rows should be in one chunk, or each block joins them."""
    count = count_shares(len(rows), BLOCK_ROWS)
    block_of_row = _share_of_row(rows, count)
    order = np.argsort(block_of_row, kind="stable")
    bounds = [0, *np.cumsum(np.bincount(block_of_row, minlength=count))]
    data = [_encode(rows.take(order[start:end])) for start, end in pairwise(bounds)]
    blocks = list(map(PieceBlock, accumulate(map(len, data)), map(checksum_of, data), strict=True))
    receipt = receipt.model_copy(update={"blocks": blocks})
    text = receipt.model_dump_json().encode()
    name = _name(receipt.fingerprint, text)
    with (work / name).replacing(durable=False) as draft, draft.open("wb") as file:
        size = sum(map(file.write, (*data, text, len(text).to_bytes(_LENGTH_BYTES))))
    return receipt.model_copy(update={"name": name, "size": size})


def read_piece(file: Location) -> tuple[PieceReceipt, pa.Table]:
    """Read and check a whole piece."""
    data = _read(file)
    length = int.from_bytes(memoryview(data)[-_LENGTH_BYTES:])
    text = bytes(memoryview(data)[-_LENGTH_BYTES - length : -_LENGTH_BYTES])
    if _name(fingerprint_in(file.name), text) != file.name:
        raise DamagedPieceError
    receipt = PieceReceipt.model_validate_json(text).model_copy(update={"name": file.name, "size": len(data)})
    return receipt, pa.concat_tables(_decode(data, 0, receipt.blocks))


def read_share(work: Location, receipt: PieceReceipt, partition: int, partitions: int) -> pa.Table:
    """Read and check the rows of a piece that belong to one partition."""
    first = partition * len(receipt.blocks) // partitions
    blocks = receipt.blocks[first : first + max(1, len(receipt.blocks) // partitions)]
    start = receipt.blocks[first - 1].end if first else 0
    try:
        rows = pa.concat_tables(_decode(_read(work / str(receipt.name), start, blocks[-1].end), start, blocks))
    except DamagedPieceError:
        message = "A scored piece was removed or damaged during the run. Leave `work/` alone, and run again."
        raise OutdatedPlanError(message) from None
    return select_share(rows, partition, partitions) if len(receipt.blocks) < partitions else rows


def select_share(rows: pa.Table, partition: int, partitions: int) -> pa.Table:
    """Select the rows of the people who belong to one partition."""
    return rows.filter(_share_of_row(rows, partitions) == partition)


def fingerprint_in(name: str) -> str:
    return name.partition("-")[0]


def _name(fingerprint: str, receipt: bytes) -> str:
    """Name a piece. The receipt has the blocks' checksums, so a name never stands for two contents."""
    return f"{fingerprint}-{checksum_of(receipt) >> 32:08x}{SUFFIX}"


def _share_of_row(rows: pa.Table, shares: int) -> np.ndarray:
    if shares == 1 or not len(rows):
        return np.zeros(len(rows), np.uint8)
    highest_bits = hash_texts(as_array(rows["person_id"])) >> np.uint64(65 - shares.bit_length())
    return highest_bits.astype(np.min_scalar_type(shares))


def _read(file: Location, start: int | None = None, end: int | None = None) -> pa.Buffer:
    try:
        return read_whole(file)[start:end] if file.is_local else pa.py_buffer(file.read(start, end))
    except FileNotFoundError:
        raise DamagedPieceError from None


def _encode(rows: pa.Table) -> pa.Buffer:
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.schema) as writer:
        writer.write_table(rows)
    return sink.getvalue()


def _decode(data: pa.Buffer, offset: int, blocks: list[PieceBlock]) -> Iterator[pa.Table]:
    """Decode consecutive blocks from `data`, which starts at `offset` in the file."""
    start = 0
    for end, checksum in blocks:
        if checksum_of(block := data[start : end - offset]) != checksum:
            raise DamagedPieceError
        yield pa.ipc.open_stream(block).read_all()
        start = end - offset
