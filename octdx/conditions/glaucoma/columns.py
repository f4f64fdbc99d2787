"""What glaucoma reads, and what it adds to the results."""

from octdx.conditions.glaucoma.geometry import CLOCK_ARCS, column_of
from octdx.schema.columns import AXIAL_LENGTH, SUSPECT_CODES, Category, Column, Number, Series
from octdx.schema.fields import BOOL, FLOAT, INT32, TEXT, Field
from octdx.schema.stratifiers import Deciles, Edges, TopDeciles

THICKEST_UM = 600  # a swollen disc's sector can pass 400
THICKEST_GCIPL_UM = 200
MEANS = ("g", "t", "ts", "ns", "n", "ni", "ti", "s", "i")
GCIPL = column_of("gcipl")
REFRACTION = "spherical_equivalent_d"

PROFILE_SERIES = Series("rnfl_um", "rnfl", (128, 256, 360, 512, 720, 768, 1024, 1536), THICKEST_UM)


def _thickness(arc: str, *aliases: str) -> Number:
    return Number(column_of(arc), 0, THICKEST_UM, aliases=(f"rnfl_{arc}", *aliases))


def _clock_hour(arc: str) -> Number:
    hour = int(arc.removeprefix("clock_"))
    return _thickness(arc, f"rnfl_clock_{hour:02d}_um", f"clock_hour_{hour}", f"clock_hour_{hour:02d}")


COLUMNS: tuple[Column, ...] = (
    AXIAL_LENGTH,
    Number(REFRACTION, -35, 25, aliases=("spherical_equivalent",)),
    Number("disc_fovea_distance_mm", 2, 10, aliases=("disc_fovea_distance",)),
    Number(
        "disc_fovea_angle_deg",
        -45,
        45,
        aliases=("disc_fovea_angle",),
        mostly_positive=True,
        suspect_codes=(0, *SUSPECT_CODES),
    ),
    Number("disc_area_mm2", 0.3, 20, aliases=("disc_area",)),
    Number("scan_diameter_mm", 1, 10, aliases=("scan_diameter", "diameter_mm")),
    Number("scan_diameter_deg", 5, 30),
    Category("sector_convention", {45: ("45",), 40: ("40",)}),
    Category("clock_convention", {"as_seen": ("as_seen",), "right_eye": ("right_eye",)}),
    *(_thickness(arc, f"rnfl_mean_{arc}") for arc in MEANS),
    *map(_clock_hour, CLOCK_ARCS),
    Number(GCIPL, 0, THICKEST_GCIPL_UM, aliases=("gcipl",)),
)

# Each way of scoring that `performance` compares, with its columns in the results.
VARIANTS = {
    "model": ("score", "flagged"),
    "compensated": ("compensated_score", "compensated_flagged"),
    "raw": ("raw_score", "raw_flagged"),
}

OTHER_COVARIATES = ("disc_fovea_distance_mm", "disc_fovea_angle_deg", "disc_area_mm2", REFRACTION)

FIELDS = (
    Field("axial_length_mm", FLOAT, "As in the input; never imputed."),
    *(Field(name, FLOAT, "As in the input, if the model uses it; never imputed.") for name in OTHER_COVARIATES),
    Field("axial_length_decile", INT32, "The decile of axial length among this cohort's results, 1 to 10."),
    Field("raw_score", FLOAT, "The longest arc below the 5th centile, in degrees, without compensation."),
    Field("raw_flagged", BOOL, "Whether raw_score is above its own threshold, set for the same specificity."),
    Field("compensated_score", FLOAT, "The same after compensation. It is the paper's rule, whatever the method."),
    Field("compensated_flagged", BOOL, "Whether compensated_score is above its own threshold."),
    *(Field(column_of(arc), FLOAT, f"The measured mean of sector {arc.upper()}.") for arc in MEANS),
    *(
        Field(f"rnfl_{arc}_centile", FLOAT, f"The centile of compensated sector {arc.upper()} among the controls.")
        for arc in MEANS
    ),
    Field("defect_angle_deg", FLOAT, "Where on the scan the worst defect is deepest: 0 temporal, 90 superior."),
    Field("defect_sector", TEXT, "The sector or quadrant at that angle."),
    Field(GCIPL, FLOAT, "The measured mean of the macula's ganglion cell and inner plexiform layers, if it was used."),
    Field("gcipl_centile", FLOAT, "The centile of compensated GCIPL among the controls."),
    Field("scored_form", TEXT, "The form of thickness that the score is from, such as `sectors_45` or `global+gcipl`."),
)

AXIAL_LENGTH_BANDS = Edges("axial_length_band", "axial_length_mm", (22, 24, 26))
STRATIFIERS = (
    AXIAL_LENGTH_BANDS,
    Deciles("axial_length_decile", "axial_length_mm"),
    TopDeciles("axial_length_top", "axial_length_mm"),
)
