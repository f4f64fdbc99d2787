"""Reads Spectralis raw exports (.vol), as one record for each circle scan in the file."""

import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from octdx.errors import OctdxError
from octdx.inputs.formats.parser import DAMAGED, UNSAID, Parser, ReadAs, Records, needing_extra
from octdx.schema.columns import MISSING_WORDS
from octdx.schema.scans import NOT_SCANNED, Rejection

_CIRCLES = {2: 1, 6: 3}  # scan pattern -> how many of its last B-scans are circles
_INNER_LIMIT, _RNFL_LIMIT = 0, 2  # boundaries
_INVALID = 3e38
_NO_DATE = "1899-12-30"


class SpectralisParser(Parser):
    def __init__(self, data: bytes, name: str) -> None:
        with needing_extra("spectralis", "Spectralis .vol files"):
            from construct import ConstructError
            from eyepy.io.he.vol_reader import vol_format

        if not data.startswith(b"HSF-OCT"):
            raise OctdxError(DAMAGED)
        try:
            volume = vol_format.parse_stream(io.BytesIO(data))
        except ConstructError, ValueError, OverflowError:
            raise OctdxError(DAMAGED) from None
        count = _CIRCLES.get(volume.scan_pattern, 0)
        circles = volume.bscans[-count:] if count else []
        self._has_circle, self._rows = bool(circles), len(circles) or 1
        born, examined = (None if day.startswith(_NO_DATE) else day for day in (volume.dob, volume.visit_date))
        shared = {
            "person_id": _person_id(volume, name),
            "eye": volume.scan_position,
            "birth_date": born,
            "exam_date": examined,
        }
        # A circle's "end" is its centre.
        diameters = [2 * math.hypot(each.start_x - each.end_x, each.start_y - each.end_y) for each in circles]
        # A single circle is a fixed angle, and three rings are fixed lengths.
        degrees_per_mm = volume.field_size_slo / (volume.scale_x_slo * volume.size_x_slo or math.inf)
        degrees = [diameters[0] * degrees_per_mm or None] if len(circles) == 1 else [None] * len(circles)
        measured = {
            "quality": ([each.quality if each.quality < _INVALID else None for each in circles], pa.float32()),
            "scan_diameter_mm": (diameters, pa.float64()),
            "scan_diameter_deg": (degrees, pa.float64()),
            "rnfl_um": ([_thickness(each, volume.scale_y) for each in circles], pa.list_(pa.float32())),
        }
        self.header = [*shared, *measured]
        self._columns = [
            *(pa.array([value] * self._rows, pa.string()) for value in shared.values()),
            *(pa.array(values or [None], type_) for values, type_ in measured.values()),
        ]

    def batches(self, positions: Sequence[int], read_as: ReadAs = UNSAID) -> Iterator[Records]:
        rejection = Rejection(np.full(self._rows, not self._has_circle), NOT_SCANNED, "the file holds no circle scan")
        yield Records({at: self._columns[at] for at in positions}, 1 + np.arange(self._rows), [rejection])


def _person_id(volume: Any, file_name: str) -> str:
    """Return the patient's id, or else HEYEX's own number for them, or else the file's name."""
    if (given := str(volume.patient_id).strip()).casefold() not in ("", *MISSING_WORDS):
        return given
    # That number is unique only within one database, so it must not pass for an id.
    return f"HEYEX-{volume.pid}" if volume.pid else file_name[: file_name.lower().rindex(".vol")]


def _thickness(circle: Any, mm_per_pixel: float) -> np.ndarray | None:
    if len(circle.layer_segmentations) <= _RNFL_LIMIT:
        return None
    depths = np.where(circle.layer_segmentations < _INVALID, circle.layer_segmentations, np.nan)
    return np.asarray((depths[_RNFL_LIMIT] - depths[_INNER_LIMIT]) * mm_per_pixel * 1000, np.float32)
