"""Hashes that depend on values alone: not on the file, its format, the row's place or the process."""

import zlib

import numba
import numpy as np
import pandas as pd
import pyarrow as pa


def hash_texts(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    codes, distinct = pd.factorize(texts.fill_null("").to_numpy(zero_copy_only=False))
    return np.asarray(pd.util.hash_array(distinct, categorize=False)[codes])


def hash_scans(columns: dict[str, pa.Array], series: np.ndarray | None, rows: int) -> np.ndarray:
    """One int64 for each scan. A null counts for nothing, like a column that the file lacks."""
    hashes = np.zeros(rows, np.uint64)
    for name, column in columns.items():
        if column.type == pa.string():
            values = hash_texts(column)
        else:
            values = (column.cast(pa.float64()).fill_null(0).to_numpy() + 0.0).view(np.uint64)  # -0 is 0
        salted = pd.util.hash_array(values ^ np.uint64(zlib.crc32(name.encode())))
        hashes += salted * column.is_valid().to_numpy(zero_copy_only=False)
    if series is not None:
        weights = pd.util.hash_array(np.arange(1, series.shape[1] + 1)).astype(np.uint32)
        hashes += pd.util.hash_array(_weighted_bits(series, weights))
    return hashes.view(np.int64)


@numba.njit(cache=True, nogil=True)
def _weighted_bits(series: np.ndarray, weights: np.ndarray) -> np.ndarray:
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
