"""Reads SPSS, Stata and SAS files. What they declare as missing is missing."""

import codecs
import io
from collections.abc import Iterator, Sequence
from typing import Any

from octdx.errors import OctdxError
from octdx.inputs.formats import limits
from octdx.inputs.formats.frame import FrameSource
from octdx.inputs.formats.source import DAMAGED, Records, Source, needing_extra
from octdx.inputs.layout import UTF_8

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


class StatisticsSource(Source):
    def __init__(self, data: bytes, suffix: str, encoding: str) -> None:
        self._data, self._reader = data, READERS[suffix]
        self._encoding = None if encoding == UTF_8 else codecs.lookup(encoding).name  # most files name their own
        about = self._read(metadataonly=True)[1]
        self.header, self._rows = about.column_names, about.number_rows or 0
        limits.refuse_wide(len(self.header))
        self.labels = {
            self.header.index(name): {str(code): label for code, label in labels.items()}
            for name, labels in about.variable_value_labels.items()
        }

    def batches(self, positions: Sequence[int]) -> Iterator[Records]:
        limits.refuse_past(self._rows * len(positions), limits.WHOLE_CELLS, "cells in the columns that are read")
        names = [self.header[position] for position in positions]
        for records in FrameSource(self._read(usecols=names)[0][names]).batches(range(len(names))):
            yield records._replace(columns=dict(zip(positions, records.columns.values(), strict=True)))

    def _read(self, **options: Any) -> Any:
        with needing_extra("statistics", "SPSS, Stata and SAS files"):
            import pyreadstat

        try:
            return getattr(pyreadstat, self._reader)(io.BytesIO(self._data), encoding=self._encoding, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
            if "encoding" in str(error):
                raise UnicodeError from None
            raise OctdxError(DAMAGED) from None
