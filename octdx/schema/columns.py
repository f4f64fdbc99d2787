"""The kinds of input column, and the columns that every condition shares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

# The words that mean "no value" in any column, in lower case.
MISSING_WORDS = (
    *("na", "n/a", "n.a.", "#n/a", "nan", "-nan", "nat", "null", "#null!", "\\n", "none", "<na>", ".", ",", "-"),
    *("missing", "unknown", "not known", "not stated", "not recorded", "not reported", "not specified", "unspecified"),
    *("not available", "not applicable", "not measured", "not done", "refused", "declined", "don't know"),
    *("do not know", "prefer not to say", "prefer not to answer"),
)
# The numbers that studies write for "no value". The first are seldom a measurement, and the others can be either.
SURE_CODES = (-999, 888, 999, 999.9, 999.99, 6666, 7777, 8888, 9999, 88888, 99999, 888888, 999999)
SUSPECT_CODES = (-99, -9, 9.9, 9.99, 88, 88.8, 99, 99.9, 99.99, 666, 777)


@dataclass(frozen=True)
class Column:
    name: str
    aliases: tuple[str, ...] = field(default=(), kw_only=True)
    required: bool = field(default=False, kw_only=True)

    @property
    def type(self) -> pa.DataType:
        return pa.string()


class Text(Column):
    """Read exactly as written, so `007` is not `7`."""


class Date(Column):
    @property
    def type(self) -> pa.DataType:
        return pa.date32()


@dataclass(frozen=True)
class Number(Column):
    """A number whose row is rejected when it lies outside `low`..`high`."""

    low: float = -1e30
    high: float = 1e30
    repeatability: float = field(default=0, kw_only=True)  # repeats that differ by more than this conflict
    mostly_positive: bool = field(default=False, kw_only=True)  # so that a file with the other sign is caught
    codes: tuple[float, ...] = field(default=SURE_CODES, kw_only=True)  # values that reject their row
    suspect_codes: tuple[float, ...] = field(default=SUSPECT_CODES, kw_only=True)  # refuse a file if they pile up

    @property
    def type(self) -> pa.DataType:
        return pa.float64()


@dataclass(frozen=True)
class Category(Column):
    """One of a few values, each with the lower-case spellings that stand for it."""

    spellings: Mapping[str | int | bool, tuple[str, ...]]
    neither: tuple[str, ...] = field(default=(), kw_only=True)  # spellings that are read as missing

    @property
    def type(self) -> pa.DataType:
        return pa.scalar(next(iter(self.spellings))).type

    @property
    def choices(self) -> str:
        return " or ".join(map(str, self.spellings))

    def value_of(self, text: str) -> str | int | bool | None:
        return next((value for value, known in self.spellings.items() if text.casefold() in known), None)


class Picture(NamedTuple):
    """A decoded image file."""

    arrays: Mapping[str, np.ndarray]  # one for each key of an .npz, and otherwise one named ""
    voxel_mm: tuple[float, float, float] | None = None  # of a volume, whose axes run to the right, front and top
    orientation_assumed: bool = False  # where a volume's header cannot be trusted for that


class BadImage(Exception):
    """Rejects the image's row. Its text is published, so it quotes nothing from the file."""


Reduced = Mapping[str, np.ndarray]
ARRAYS = (".npy", ".npz")
VOLUMES = (".nii", ".nii.gz", ".hdr", ".img", ".hdr.gz", ".img.gz")
PHOTOGRAPHS = (".png", ".jpg", ".jpeg", ".tif", ".tiff")


@dataclass(frozen=True)
class Image(Column):
    """A path or URL. The reader hands on only what `reduce` makes of the file: a few small arrays."""

    reduce: Callable[[Picture], Reduced]  # pure, and at a module's top level so that it can be sent to a worker
    suffixes: tuple[str, ...]  # from ARRAYS, VOLUMES and PHOTOGRAPHS


@dataclass(frozen=True)
class Series:
    """Equally spaced measurements: one list column `name`, or the columns `prefix_000`, `prefix_001`, ..."""

    name: str
    prefix: str
    # Stated lengths, so that a file that has lost its last columns cannot pass for a shorter whole.
    lengths: tuple[int, ...]
    high: float = 1e30  # no usable point is larger

    def describe_lengths(self) -> str:
        return f"{', '.join(map(str, self.lengths[:-1]))} or {self.lengths[-1]}"


YES, NO = ("1", "yes", "y", "true"), ("0", "no", "n", "false")
CASE, CONTROL = (*YES, "case", "cases"), (*NO, "control", "controls", "healthy", "healthy control")

PERSON_ID = Text("person_id", aliases=("patient_id", "pat_id", "subject_id", "participant_id"), required=True)
EYE = Category(
    "eye",
    {
        "OD": ("od", "o.d.", "r", "re", "rt", "right", "right eye"),
        "OS": ("os", "o.s.", "l", "le", "lt", "left", "left eye"),
    },
    aliases=("laterality", "eye_side", "exam_eye"),
    required=True,
)
EXAM_DATE = Date("exam_date", aliases=("scan_date", "capture_date", "acquisition_date", "visit_date"))
# These two order a person's visits where there are no dates.
VISIT = Number(
    "visit", -100, 100_000, aliases=("visit_number", "visit_no", "redcap_event_name", "event_name"), suspect_codes=()
)
FOLLOW_UP = Number("follow_up_years", -100, 100, suspect_codes=())
AGE = Number("age", 0, 120, aliases=("age_years",), suspect_codes=(0, 99, 99.9))
SITE = Text("site")
AXIAL_LENGTH = Number("axial_length_mm", 14, 40, aliases=("axial_length", "al", "al_mm"), repeatability=0.1)
BIRTH_DATE = Date("birth_date", aliases=("dob", "date_of_birth", "d_o_birth"))
SEX = Category(
    "sex",
    {"F": ("f", "female", "woman"), "M": ("m", "male", "man")},
    aliases=("gender",),
    neither=("u", "un", "unk", "x", "o", "other", "diverse", "indeterminate", "intersex", "non-binary"),
)

SHARED_COLUMNS: tuple[Column, ...] = (
    PERSON_ID,
    EXAM_DATE,
    VISIT,
    FOLLOW_UP,
    AGE,
    BIRTH_DATE,
    SEX,
    SITE,
    Number(
        "quality", 0, 100, aliases=("quality_db", "image_quality", "scan_quality", "signal_strength"), suspect_codes=()
    ),
    Category("label", {0: CONTROL, 1: CASE}),
    Category("simulated", {True: YES, False: NO}),
)

UNDATED_TIMES = (VISIT.name, FOLLOW_UP.name)
SCAN_DIAMETER = "scan_diameter_mm"
# Of the person or the eye, whichever scan or instrument they come from.
COVARIATES = (
    AGE.name,
    AXIAL_LENGTH.name,
    "disc_fovea_distance_mm",
    "disc_fovea_angle_deg",
    "disc_area_mm2",
    "spherical_equivalent_d",
)


def is_measurement(column: Column) -> bool:
    """Tell whether a column is what one scan found, so that no other source can stand in for it."""
    return isinstance(column, Number | Image) and column.name not in (*COVARIATES, *UNDATED_TIMES, "quality")
