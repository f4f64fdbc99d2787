"""The forms in which devices export thickness, and how a finer one is reduced to a coarser."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from octdx.conditions.glaucoma import geometry
from octdx.conditions.glaucoma.geometry import CLOCK_ARCS, MACULA, QUADRANT_ARCS, WHOLE, Arc, column_of, sector_arcs

CONVENTIONS = (45, 40)  # the width of the four narrow sectors, in degrees


@dataclass(frozen=True)
class Form:
    name: str
    columns: tuple[str, ...]
    made_from: tuple[str, ...]  # the finer forms that can be reduced to this one

    @property
    def own_columns(self) -> list[str]:
        """The columns that no other form has: six sectors and quadrants share T and N."""
        return [name for name in self.columns if name not in (column_of("t"), column_of("n"))]

    def arcs(self, convention: int | None = None) -> Mapping[str, Arc]:
        """Return the arcs that it measures. A profile is summarised by six sectors."""
        own = {CLOCK_HOURS: CLOCK_ARCS, QUADRANTS: QUADRANT_ARCS, GLOBAL: WHOLE, GCIPL_ALONE: MACULA}
        return own.get(self) or sector_arcs(convention or CONVENTIONS[0])

    def source_in(self, columns: frozenset[str]) -> Form | None:
        """Return the form to read from these columns to get this one: itself, if it is there."""
        sources = (FORMS[name] for name in (self.name, *self.made_from))
        return next((source for source in sources if columns.issuperset(source.columns)), None)


PROFILE = Form("profile", ("rnfl_um",), ())
CLOCK_HOURS = Form("clock_hours", tuple(map(column_of, CLOCK_ARCS)), ("profile",))
SECTORS = Form("sectors", tuple(map(column_of, sector_arcs(45))), ("profile",))
QUADRANTS = Form("quadrants", tuple(map(column_of, QUADRANT_ARCS)), ("clock_hours", "profile", "sectors"))
GLOBAL = Form("global", (column_of("g"),), ("quadrants", "clock_hours", "profile", "sectors"))
GCIPL_ALONE = Form("gcipl", (column_of("gcipl"),), ())
# The finest comes first.
FORMS = {form.name: form for form in (PROFILE, CLOCK_HOURS, SECTORS, QUADRANTS, GLOBAL, GCIPL_ALONE)}

# The conventions differ by four strips of the circle, each of which lies in one sector at 40° and in another at 45°.
STRIPS: dict[Arc, tuple[str, str]] = {
    (85, 90): ("ns", "ts"),
    (125, 135): ("n", "ns"),
    (225, 235): ("n", "ni"),
    (270, 275): ("ni", "ti"),
}
# From each convention: a strip's thickness as weights on those two sectors, and its error as a share of the eye's
# mean. Measured on simulated profiles; tests/unit/glaucoma/test_forms.py measures them again.
STRIP_ESTIMATES = {
    40: ((1.172, 0.002, 0.226), (0.707, 0.299, 0.133), (0.833, 0.241, 0.149), (1.119, 0.039, 0.248)),
    45: ((1.058, 0.156, 0.266), (0.442, 0.527, 0.124), (0.507, 0.489, 0.141), (0.996, 0.212, 0.291)),
}


@dataclass(frozen=True)
class Conversion:
    """Turns one form's means into another's."""

    weights: np.ndarray  # (source arcs, target arcs)
    errors: np.ndarray  # (independent errors, target arcs): the SD of each, as a share of the eye's mean

    @property
    def is_exact(self) -> bool:
        return not self.errors.round(9).any()

    def __call__(self, means: np.ndarray) -> np.ndarray:
        # A matrix product would differ in its last bits with the number of eyes.
        return np.asarray(sum(means[:, [arc]] * weights for arc, weights in enumerate(self.weights)))


def conversion(source: Form, convention: int | None, target: Mapping[str, Arc]) -> Conversion:
    """Return the conversion from a form of arcs. Sectors of unknown widths are taken as halfway between the two."""
    if source == SECTORS and convention is None:
        wide, narrow = (conversion(source, each, target) for each in CONVENTIONS)
        return Conversion((wide.weights + narrow.weights) / 2, narrow.errors)
    arcs = source.arcs(convention)
    if source != SECTORS or target in (arcs, WHOLE) or (convention, target) == (45, QUADRANT_ARCS):
        return Conversion(geometry.shares_of(arcs, target), np.zeros((0, len(target))))
    assert convention is not None
    other = _to_other_convention(convention)
    onward = geometry.shares_of(sector_arcs(other_convention(convention)), target)
    return Conversion(other.weights @ onward, other.errors @ onward)


def other_convention(convention: int) -> int:
    return sum(CONVENTIONS) - convention


def _to_other_convention(convention: int) -> Conversion:
    """Move each strip's estimated share of the tissue to the neighbouring sector, which keeps the global mean."""
    names = list(sector_arcs(convention))
    before, after = (
        np.ptp(list(sector_arcs(each).values()), axis=1) for each in (convention, other_convention(convention))
    )
    estimates, moves, sds = np.zeros((len(names), len(STRIPS))), np.zeros((len(STRIPS), len(names))), []
    for strip, ((start, end), sectors) in enumerate(STRIPS.items()):
        places, (*weights, sd) = [names.index(name) for name in sectors], STRIP_ESTIMATES[convention][strip]
        estimates[places, strip] = weights
        moves[strip, places] = np.array([-1, 1] if convention == 40 else [1, -1]) * (end - start)
        sds.append([sd])
    return Conversion((np.diag(before) + estimates @ moves) / after, sds * moves / after)
