"""Reads SPSS, Stata and SAS files. What they declare as missing is missing."""

import codecs
import io
import re
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from octdx.errors import OctdxError
from octdx.inputs.cells.texts import as_code
from octdx.inputs.formats import limits
from octdx.inputs.formats.frame import FrameParser
from octdx.inputs.formats.parser import DAMAGED, UNSAID, Parser, ReadAs, Records, needing_extra
from octdx.inputs.layout import UTF_8

READERS = {
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".dta": "read_dta",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}

_STATA_DAYS, _STATA_TIMES = r"%-?t?d.*", r"%-?t[cC].*"
_STATA_PERIODS = {"w": 52, "m": 12, "q": 4, "h": 2, "y": 1}  # in a year
_SAS_DAYS = (
    r"(DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEKDAT[EX]|WEEKDAY|WEEK[UVW]|WORDDAT[EX]|YEAR|YYMON"
    r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|([BE]|IS)8601DA|NLDATE[LMSW]?|[A-Z]{3}DF(DD|DE|MY|WDX|WKX)"
    r"|MINGUO|NENGO)[\d.]*"
)
_SAS_TIMES = r"(DATETIME|DATEAMPM|MDYAMPM|DT[A-Z]+|([BE]|IS)8601D[NTXZ]|NLDATM[A-Z]*|[A-Z]{3}DFDT)[\d.]*"
_SPSS_DAYS, _SPSS_TIMES = r"([AEJS]?DATE|MOYR|QYR|WKYR)[\d.]*", r"(DATETIME|YMDHMS)[\d.]*"
_TIMES_OF_DAY = r"(TIME|TIMEAMPM|TOD|HHMM|([BE]|IS)8601TM)[\d.]*"
_SINCE_1960, _SINCE_1582, _DAY = date(1960, 1, 1), date(1582, 10, 14), 86_400
_DATE, _TIMESTAMP = pa.date32(), pa.timestamp("s")
_SAS_FORMATS = [(_SAS_DAYS, _SINCE_1960, _DAY, _DATE), (_SAS_TIMES, _SINCE_1960, 1.0, _TIMESTAMP)]
# For each reader: the display formats of dates, their day 0, the seconds in one step, and their type.
_DATE_FORMATS: dict[str, list[tuple[str, date, float, pa.DataType]]] = {
    "read_dta": [(_STATA_DAYS, _SINCE_1960, _DAY, _DATE), (_STATA_TIMES, _SINCE_1960, 0.001, _TIMESTAMP)],
    "read_sav": [(_SPSS_DAYS, _SINCE_1582, 1, _DATE), (_SPSS_TIMES, _SINCE_1582, 1, _TIMESTAMP)],
    "read_sas7bdat": _SAS_FORMATS,
    "read_xport": _SAS_FORMATS,
}
_FARTHEST = 700_000 * _DAY  # from 1970, either way: about the years 50 to 3900


class StatisticsParser(Parser):
    def __init__(self, data: bytes, suffix: str, encoding: str) -> None:
        self._data, self._reader = data, READERS[suffix]
        self._encoding = None if encoding == UTF_8 else codecs.lookup(encoding).name  # most files name their own
        self._about = about = self._read(metadataonly=True)[1]
        self.header = about.column_names
        limits.refuse_wide(len(self.header))
        self.labels = {
            self.header.index(name): {_as_code(code): label.strip() for code, label in labels.items() if label.strip()}
            for name, labels in about.variable_value_labels.items()
        }

    def batches(self, positions: Sequence[int], read_as: ReadAs = UNSAID) -> Iterator[Records]:
        cells = (self._about.number_rows or 0) * len(positions)
        limits.refuse_past(cells, limits.WHOLE_CELLS, "cells in the columns that are read")
        names = [self.header[position] for position in positions]
        for name, position in zip(names, positions, strict=True):
            labels = self._about.variable_value_labels.get(name, {})
            if {label.strip() for label in labels.values()} - {""} != set(self.labels.get(position, {}).values()):
                raise OctdxError(
                    f"Column {position + 1} has labelled codes that differ only in case. Export its labels as text."
                )
        # The library knows only some of the formats of dates, and fails the whole file on one far-off date.
        frame = self._read(usecols=names, disable_datetime_conversion=True)[0][names]
        for records in FrameParser(frame).batches(range(len(names))):
            decoded = map(self._as_stored, names, records.columns.values(), strict=True)
            yield records._replace(columns=dict(zip(positions, decoded, strict=True)))

    def _as_stored(self, name: str, cells: pa.Array) -> pa.Array:
        """Give a column of numbers its own type again: dates, or floats that hold only 7 digits."""
        if cells.type not in (pa.float64(), pa.int64()):
            return cells
        display = self._about.original_variable_types.get(name) or ""
        display, numbers = display if display.startswith("%") else display.upper(), cells.to_numpy(zero_copy_only=False)
        for pattern, day_zero, step, type_ in _DATE_FORMATS[self._reader]:
            if re.fullmatch(pattern, display):
                seconds = (numbers * step + (day_zero - date(1970, 1, 1)).total_seconds()).clip(-_FARTHEST, _FARTHEST)
                return _whole(seconds).cast(_TIMESTAMP).cast(type_)
        if period := re.fullmatch(r"%-?t([wmqhy]).*", display):
            return _first_days(numbers, period[1])
        if re.fullmatch(_TIMES_OF_DAY, display):
            return _whole(numbers % _DAY).cast(pa.int32()).cast(pa.time32("s"))
        return cells.cast(pa.float32()) if self._about.readstat_variable_types[name] == "float" else cells

    def _read(self, **options: Any) -> Any:
        with needing_extra("statistics", "SPSS, Stata and SAS files"):
            import pyreadstat

        try:
            return getattr(pyreadstat, self._reader)(io.BytesIO(self._data), encoding=self._encoding, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
            if "encoding" in str(error):
                raise UnicodeError from None
            raise OctdxError(DAMAGED) from None


def _first_days(numbers: np.ndarray, period: str) -> pa.Array:
    """Return the first day of each of Stata's weeks, months, quarters, half-years or years."""
    per_year, is_missing = _STATA_PERIODS[period], np.isnan(numbers)
    years, within = np.divmod(np.floor(np.nan_to_num(numbers)), per_year)
    years = (years + (0 if period == "y" else _SINCE_1960.year)).clip(1, 3000).astype(int) - 1970
    months, days = (0, 7 * within) if period == "w" else (within * (12 // per_year), 0)
    first_days = (12 * years + np.int64(months)).astype("datetime64[M]").astype("datetime64[D]")
    first_days += np.int64(days).astype("timedelta64[D]")
    return pa.array(first_days, _DATE, mask=is_missing)


def _whole(seconds: np.ndarray) -> pa.Array:
    return pa.array(np.floor(seconds.round(3)), from_pandas=True).cast(pa.int64())


def _as_code(code: object) -> str:
    return as_code(f"{code:.16g}" if isinstance(code, float) else str(code).strip())
