"""Declares the columns that MS reads, and those that it adds to the results."""

from octdx.schema.columns import AXIAL_LENGTH, NO, YES, Category, Column, Number
from octdx.schema.fields import BOOL, FLOAT, TEXT, Field

COVARIATES = ("age", "sex", "axial_length_mm")
LONGEST_EYE_MM = 25.2  # in the paper's sample
HISTORY = ("optic_neuritis", "other_eye_disease")  # which the paper also left out
RULE_LIMITS_UM = {"rnfl_g_um": 6, "gcipl_um": 4}  # the 2024 McDonald criteria
PAPER_FEATURES = ("gclpp_total_um", "retina_inner_nasal_um", "retina_outer_nasal_um")
REPORTED = (*PAPER_FEATURES, *RULE_LIMITS_UM)

_LIMITS_UM = {"retina": (100, 900), "choroid": (5, 900), "rnfl": (5, 600), "gclp": (5, 300), "gclpp": (10, 700)}
_QUADRANTS = ("superior", "nasal", "inferior", "temporal")
_MACULA = ("centre", *(f"{ring}_{quadrant}" for ring in ("inner", "outer") for quadrant in _QUADRANTS))
_AROUND_DISC = {
    **{quadrant: quadrant[0] for quadrant in _QUADRANTS},
    **{"superotemporal": "ts", "superonasal": "ns", "inferonasal": "ni", "inferotemporal": "ti"},
}


def _thickness(layer: str, area: str, *short: str) -> Number:
    # Glaucoma's names for the same sectors work too, so that one export serves both.
    aliases = [name for each in short for name in (f"{layer}_{each}_um", f"{layer}_{each}", f"{layer}_mean_{each}")]
    return Number(f"{layer}_{area}_um", *_LIMITS_UM[layer], aliases=(f"{layer}_{area}", *aliases))


FEATURES = (
    *(_thickness(layer, "total") for layer in ("gclpp", "gclp", "retina", "choroid")),
    *(_thickness(layer, area) for layer in ("retina", "choroid") for area in _MACULA),
    *(_thickness(layer, area, short) for layer in _LIMITS_UM for area, short in _AROUND_DISC.items()),
    Number("rnfl_g_um", 20, 400, aliases=("rnfl_g", "rnfl_mean_g", "rnfl_total_um", "rnfl_total", "prnfl_um", "prnfl")),
    Number("gcipl_um", 15, 200, aliases=("gcipl", "gcip_um", "gcip", "mgcipl_um", "mgcipl")),
    Number("low_contrast_letters", 0, 100, aliases=("lcla",), codes=(88, 99)),
)
DIRECTIONS = {column.name: -1 for column in FEATURES if not column.name.startswith("choroid")}
THINNED_LAYERS = r"nfl|gcl|gcip|gcc|ipl|ganglion|nerve.?fib"  # in the name of a user's own feature

SEVERE, SEVERE_SDS = "severe_thinning", 4


def _severe_loss(name: str) -> tuple[float, float]:
    """Give the least and the greatest share of its norm that a layer must lose for the loss to be severe."""
    if name.startswith("retina"):  # of which MS thins only the inner layers
        return 0.1, 0.2
    is_whole_layer = name.endswith("total_um") or name in RULE_LIMITS_UM
    return 0.15, 0.3 if is_whole_layer else 0.6  # healthy sectors vary far more


SEVERE_LOSSES = {name: _severe_loss(name) for name in DIRECTIONS if name.endswith("_um")}

COLUMNS: tuple[Column, ...] = (
    *FEATURES,
    AXIAL_LENGTH,
    *(Category(name, {True: YES, False: NO}) for name in HISTORY),
)


def difference_column(name: str) -> str:
    return f"{name.removesuffix('_um')}_difference{'_um' * name.endswith('_um')}"


FIELDS = (
    Field("eyes", TEXT, "`both`, or the one eye that was usable: OD or OS."),
    Field("axial_length_mm", FLOAT, "The mean of the eyes, as in the input; never imputed."),
    *(Field(name, FLOAT, "The mean of the eyes, as measured.") for name in REPORTED),
    *(Field(difference_column(name), FLOAT, "The thicker eye minus the thinner.") for name in REPORTED),
    Field(
        "inter_eye_rule",
        BOOL,
        "Whether the eyes differ by 6 µm of RNFL or 4 µm of GCIPL, as in the 2024 McDonald criteria; null if neither "
        "is known in both. It never sets `flagged`.",
    ),
)
