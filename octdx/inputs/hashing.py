"""Hashes scans by their values alone: not by the file, its format, the row's place or the process."""

import zlib

import numpy as np
import pandas as pd
import pyarrow as pa

from octdx.compiling import compiled

_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


def hash_texts(texts: pa.Array) -> np.ndarray:
    """Return one uint64 for each text. A null counts as empty."""
    _, offsets, data = (texts := texts.cast(pa.string()).fill_null("")).buffers()
    bounds = np.frombuffer(offsets, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    return _mix(_hash_bytes(np.frombuffer(data, np.uint8), bounds))


def hash_scans(columns: dict[str, pa.Array], series: np.ndarray | None, rows: int) -> np.ndarray:
    """Return one int64 for each scan. A null counts for nothing, like a column that the file lacks.

    The hashes of some columns and of the others add up to that of all.
    """
    hashes = np.zeros(rows, np.uint64)
    for name, column in columns.items():
        if column.type == pa.string():
            values = hash_texts(column)
        else:
            column = column.cast(pa.int32()) if column.type == pa.date32() else column
            values = (column.cast(pa.float64()).fill_null(0).to_numpy() + 0.0).view(np.uint64)  # -0 is 0
        hashes += _mix(values ^ np.uint64(zlib.crc32(name.encode()))) * column.is_valid().to_numpy(zero_copy_only=False)
    if series is not None:
        weights = _mix(np.arange(1, series.shape[1] + 1, dtype=np.uint64)).astype(np.uint32)
        hashes += _mix(_weighted_bits(series, weights))
    return hashes.view(np.int64)


def _mix(numbers: np.ndarray) -> np.ndarray:
    return np.asarray(pd.util.hash_array(numbers))


@compiled()
def _hash_bytes(data: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Compute FNV-1a on Arrow's own buffer. Making Python strings to hash would cost ten times as much."""
    hashes = np.full(len(bounds) - 1, _FNV_START)
    for text in range(len(hashes)):
        for byte in data[bounds[text] : bounds[text + 1]]:
            hashes[text] = (hashes[text] ^ np.uint64(byte)) * _FNV_PRIME
    return hashes


@compiled()
def _weighted_bits(series: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Sum each series' bit patterns, with a weight for each point."""
    bits = series.view(np.uint32)
    sums = np.zeros(len(series), np.uint64)
    for scan in range(len(series)):
        total = np.uint64(0)
        for point in range(len(weights)):
            # NaN has many bit patterns and zero has two.
            if abs(series[scan, point]) > 0:
                total += np.uint64(bits[scan, point]) * np.uint64(weights[point])
        sums[scan] = total
    return sums
