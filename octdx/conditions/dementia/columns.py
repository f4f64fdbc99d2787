"""Declares the columns that dementia reads, and those that it adds to the results."""

import re
from dataclasses import replace

from octdx.conditions.dementia.volumes import PLANES, SYMMETRIES, reduce_masked, reduce_segmented
from octdx.schema.columns import CASE, CONTROL, SEX, VOLUMES, Category, Column, Image, Number
from octdx.schema.fields import FLOAT, Field

OLD = 60  # years: younger people hardly ever have dementia, so they are easy to tell from its cases
TRAITS = ("age", "sex")
EIGENBRAINS = {plane: f"eigenbrain_{plane}" for plane in PLANES}
RATINGS = re.compile(r"mmse|minimental|folstein|cdr|dementiarating")  # in a plain name


def _tissue(name: str, low: float, *aliases: str) -> Number:
    return Number(f"{name}_mm3", low, 1.5e6, aliases=tuple(each + unit for each in aliases for unit in ("", "_mm3")))


# Limits that only another unit or a failed segmentation passes.
FEATURES = (
    Number("etiv_cm3", 700, 2800, aliases=("etiv", "etiv_ml")),
    Number("nwbv", 0.4, 1, codes=(0.99, 0.999, 1)),
    _tissue("white_matter", 1e5, "white_matter", "wm_volume"),
    _tissue("grey_matter", 1e5, "grey_matter", "gray_matter", "gm_volume"),
    _tissue("csf", 1e4, "csf", "csf_volume"),
)
DIRECTIONS = {"nwbv": -1, "grey_matter_mm3": -1, "csf_mm3": 1}
# In the name of a user's own feature.
FALLING, RISING = r"hippoc|entorh|amygd|cortex|cortical|gr[ae]y.?matter|brain.?vol", r"ventric|wmh|hyperintens"

SEVERE, SEVERE_SDS = "severe_atrophy", 4
SEVERE_LOSSES = {"nwbv": (0.05, 0.15), "grey_matter_mm3": (0.05, 0.3)}  # the least and greatest share of the norm

MASKED = Image("mri_masked", reduce_masked, VOLUMES, aliases=("masked", "masked_path", "masked_image"))
SEGMENTED = Image(
    "mri_segmented", reduce_segmented, VOLUMES, aliases=("segmented", "segmented_path", "segmented_image")
)

COLUMNS: tuple[Column, ...] = (
    *FEATURES,
    MASKED,
    SEGMENTED,
    replace(SEX, aliases=(*SEX.aliases, "m/f")),
    Category("label", {0: CONTROL, 1: (*CASE, "0.5", "0,5", ".5", "0.50", "2", "3")}, aliases=("cdr", "cdr_global")),
)

_IF_USED = "null unless the model uses it."
FIELDS = (
    Field("etiv_cm3", FLOAT, f"Estimated total intracranial volume; {_IF_USED}"),
    Field("nwbv", FLOAT, f"Normalised whole-brain volume; {_IF_USED}"),
    *(Field(each.name, FLOAT, f"From the table or the segmented volume; {_IF_USED}") for each in FEATURES[2:]),
    *(
        Field(name, FLOAT, f"How alike the masked volume's axial slices and their mirror images are; {_IF_USED}")
        for name in SYMMETRIES
    ),
    *(
        Field(name, FLOAT, f"The middle {plane} slice's coefficient on the model's eigenbrain; {_IF_USED}")
        for plane, name in EIGENBRAINS.items()
    ),
)
