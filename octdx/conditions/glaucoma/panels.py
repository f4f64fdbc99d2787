"""The means that are followed from visit to visit in each form, and the shapes that glaucoma's loss takes in them."""

from collections.abc import Iterator, Mapping

import numpy as np

from octdx.conditions.following import EVERYWHERE, Panel, Shape
from octdx.conditions.glaucoma import geometry
from octdx.conditions.glaucoma.columns import GCIPL
from octdx.conditions.glaucoma.forms import CONVENTIONS
from octdx.conditions.glaucoma.geometry import QUADRANT_ARCS, WHOLE, Arc, column_of
from octdx.conditions.glaucoma.protocol import Protocol

FLOOR_UM, CIRRUS_FLOOR_UM = 49, 57  # of the global mean; the first is the Spectralis's
_DEGREES = np.arange(360)
# Roughly the thickness that a healthy eye can lose, in µm, at some angles.
_AXONS_UM = np.interp(_DEGREES, (0, 68, 112, 180, 248, 292), (40, 95, 70, 40, 75, 105), period=360)
# Where wedges lie, in degrees, and how often. Most are in the arcuate bundles.
_WEDGES = {0: 1, 45: 2, 68: 6, 90: 3, 112: 1.5, 180: 1, 248: 1.5, 270: 4, 292: 8, 315: 3}
_NARROW_SD, _BROAD_SD = 16, 40
_POLES = (75, 285)
_MACULAR_SHARE = 0.5  # µm of GCIPL that are lost with each µm of the global mean
_HALVES = {column_of(pole): (column_of(f"t{pole}"), column_of(f"n{pole}")) for pole in "si"}


def panels_for(protocol: Protocol, device: str | None) -> list[Panel]:
    """List the panels, the finest first. A profile is followed in six sectors, and clock hours in quadrants."""
    floor = CIRRUS_FLOOR_UM if "cirrus" in (device or "").casefold() else FLOOR_UM
    sectors = geometry.sector_arcs(protocol.sector_convention or CONVENTIONS[0])
    panels = []
    for name, arcs in {"sectors": sectors, "quadrants": QUADRANT_ARCS, "global": WHOLE}.items():
        weights = geometry.shares_of(arcs, WHOLE)[:, 0]
        columns, shapes = list(map(column_of, arcs)), list(_shapes(arcs))
        panel = Panel(name, columns, column_of("g"), weights, shapes, floor=floor, stand_ins=_HALVES)
        panels += [_with_gcipl(panel), panel] if protocol.with_gcipl else [panel]
    return [*panels, Panel("gcipl", [GCIPL], GCIPL, np.ones(1), [Shape("macula", 1, -np.ones(1))])]


def _shapes(arcs: Mapping[str, Arc]) -> Iterator[Shape]:
    def shape(share: float, lost: np.ndarray, place: str | None = None) -> Shape:
        means = np.array([(lost * _AXONS_UM)[np.arange(*arc)].mean() for arc in arcs.values()])
        return Shape(place or list(arcs)[means.argmax()].upper(), share, -means)

    yield shape(7, np.ones(360), EVERYWHERE)
    if arcs != WHOLE:
        yield from (shape(share, _wedge(centre, _NARROW_SD)) for centre, share in _WEDGES.items())
        yield from (shape(4, _wedge(centre, _BROAD_SD)) for centre in _POLES)
        yield shape(5, _wedge(_POLES[0], 1.5 * _NARROW_SD) + _wedge(_POLES[1], 1.5 * _NARROW_SD), "both poles")


def _wedge(centre: float, sd: float) -> np.ndarray:
    return np.exp(-0.5 * (((_DEGREES - centre + 180) % 360 - 180) / sd) ** 2)


def _with_gcipl(panel: Panel) -> Panel:
    shapes = [
        each._replace(change=np.append(each.change, _MACULAR_SHARE * each.change @ panel.weights))
        for each in panel.shapes
    ]
    macular = Shape("macula", sum(each.share for each in shapes) / 10, np.append(0 * panel.weights, -1))
    return panel._replace(
        name=f"{panel.name}+gcipl",
        columns=[*panel.columns, GCIPL],
        weights=np.append(panel.weights, 0),
        shapes=[*shapes, macular],
    )
