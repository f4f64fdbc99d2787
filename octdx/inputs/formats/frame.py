"""pandas frames, read like files."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from octdx.inputs.formats.source import Records, batch_rows


class FrameSource:
    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self.header = [str(name) for name in frame.columns]

    def batches(self, positions: Sequence[int]) -> Iterator[Records]:
        columns = {position: _to_arrow(self._frame.iloc[:, position]) for position in positions}
        size = batch_rows(len(columns), any(pa.types.is_nested(column.type) for column in columns.values()))
        for start in range(0, len(self._frame), size):
            numbers = 1 + np.arange(start, min(start + size, len(self._frame)))
            yield Records({position: column.slice(start, size) for position, column in columns.items()}, numbers)


def _to_arrow(values: pd.Series) -> pa.Array:
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # mixed types: read them as a CSV file would hold them
        cells = pa.array(values.astype("string"), from_pandas=True)
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
