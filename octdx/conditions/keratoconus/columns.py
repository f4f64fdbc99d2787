"""Declares the columns that keratoconus reads, and those that it adds to the results."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from octdx.schema.columns import NO, SURE_CODES, YES, Category, Column, Number
from octdx.schema.fields import FLOAT, INT32, Field

STAGES = ("healthy", "mild", "moderate", "advanced")
BEYOND, POSSIBLE = "TKC 4", "possible"
DEVICE_CUT_OFFS = {"cbi": 0.5, "tbi": 0.79}  # as in the paper

# Limits that only another unit or a failed measurement passes. The first six are the paper's LDA features.
FEATURES = (
    Number("arth", 3, 5000),
    Number("spa1", 1, 400, aliases=("stiffness_parameter_a1",)),
    Number("integrated_radius", 2, 50, aliases=("integrated_inverse_radius", "int_inverse_r")),
    Number("pachy_slope", -100, 700, codes=(0, -1, -9, -99)),
    Number("radius_mm", 1, 25, aliases=("hc_radius_mm", "hc_radius")),
    Number("a1_velocity", 0.02, 0.7, aliases=("a1v",)),
    Number("inverse_radius", 0.04, 1.5, aliases=("max_inverse_radius", "inverse_r")),
    Number("pachy_um", 130, 950, aliases=("pachy", "cct", "cct_um"), codes=(777, *SURE_CODES)),
    Number("dar1", 1, 4, aliases=("da_ratio_1mm", "da_ratio_max_1mm")),
    Number("dar2", 2, 25, aliases=("da_ratio_2mm", "da_ratio_max_2mm")),
    Number("a1_deflection_mm", 0.02, 1),
    Number("a2_deflection_area_mm2", 0.01, 3),
)
FALL_WITH_STAGE = ("arth", "spa1", "radius_mm", "pachy_um")
DIRECTIONS = {column.name: -1 if column.name in FALL_WITH_STAGE else 1 for column in FEATURES}
POSITIVE = tuple(column.name for column in FEATURES if column.low > 0)
# In the name of a user's own feature.
FALLING, RISING = (
    r"thinnest|pachy.?(min|apex)|art.?(max|avg)",
    r"k.?max|steep|bad.?d|(^|[^a-z])(k2|isv|iva|ihd)([^a-z]|$)",
)

SEVERE, SEVERE_SDS = "far_from_healthy", 5  # in any one feature


def _tkc(stage: int) -> tuple[str, ...]:
    """Spell a TKC stage in every usual way. A half stage, such as 1-2, counts as the lower of its two."""
    halves = [f"{stage}{dash}{stage + 1}" for dash in ("-", "–", " - ", "/")] + [f"{stage}.5", f"{stage},5"]
    numbers = [str(stage), *(halves if 1 <= stage <= 3 else ())]
    return tuple(prefix + number for prefix in ("", "tkc ", "tkc", "kc ", "kc", "stage ") for number in numbers)


LABEL = Category(
    "label",
    {
        STAGES[0]: (STAGES[0], "normal", "control", *_tkc(0)),
        **{STAGES[stage]: (STAGES[stage], f"{STAGES[stage]} kc", *_tkc(stage)) for stage in (1, 2)},
        STAGES[3]: (STAGES[3], "advanced kc", "severe", *_tkc(3)),
        BEYOND: _tkc(4),
        POSSIBLE: (POSSIBLE, "poss", "poss.", "kc poss.", "suspect", "0-1", "0.5", "0,5", "tkc 0-1", "kc 0-1"),
    },
    aliases=("tkc",),
)

COLUMNS: tuple[Column, ...] = (
    *FEATURES,
    LABEL,
    Category("operated", {True: YES, False: NO}, aliases=("corneal_surgery", "cross_linked", "cxl")),
    *(Number(name, codes=(), suspect_codes=()) for name in DEVICE_CUT_OFFS),  # no scan should be lost over these
)

FIELDS = (
    Field("stage", INT32, "0 healthy, 1 mild, 2 moderate, 3 advanced; null from a normative model."),
    *(
        Field(f"probability_{stage}", FLOAT, f"The chance of stage {number}, at the training data's mix of stages.")
        for number, stage in enumerate(STAGES)
    ),
    *(
        Field(name, FLOAT, f"The device's {name.upper()}, as in the input; never a feature.")
        for name in DEVICE_CUT_OFFS
    ),
)


def stages_of(scans: pa.Table) -> pa.ChunkedArray:
    """Return the labels as 0 to 3. TKC 4 is advanced, and possible keratoconus has no stage."""
    return pc.min_element_wise(pc.index_in(scans["label"], pa.array([*STAGES, BEYOND])), 3, skip_nulls=False).cast(
        INT32
    )


def device_indices(scans: pa.Table) -> dict[str, np.ndarray]:
    """Return CBI and TBI, with NaN outside 0 to 1, where a device puts its codes for failure."""
    values = {name: scans[name].to_numpy() for name in DEVICE_CUT_OFFS}
    return {name: np.where((each >= 0) & (each <= 1), each, np.nan) for name, each in values.items()}


def out_of_scope(scans: pa.Table) -> dict[str, np.ndarray]:
    """Mark the eyes that the paper left out, by their note."""
    kinds = {
        "tkc_4": pc.equal(scans["label"], BEYOND),
        "tkc_possible": pc.equal(scans["label"], POSSIBLE),
        "operated": scans["operated"],
    }
    return {code: eyes.fill_null(False).to_numpy() for code, eyes in kinds.items()}


def training_stages(scans: pa.Table) -> np.ndarray:
    """Return the stages, with NaN for an eye that is not learnt from."""
    return np.where(np.any(list(out_of_scope(scans).values()), axis=0), np.nan, stages_of(scans).to_numpy())
