"""How the scans behind one set of norms were taken and exported."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from octdx.conditions.glaucoma import geometry
from octdx.conditions.glaucoma.forms import (
    CONVENTIONS,
    FORMS,
    GCIPL_ALONE,
    GLOBAL,
    PROFILE,
    SECTORS,
    Form,
    other_convention,
)
from octdx.conditions.glaucoma.geometry import QUADRANT_ARCS, WHOLE, Arc


@dataclass(frozen=True)
class Protocol:
    form_name: str
    sector_convention: int | None  # None where the form has no six sectors, or nothing showed their widths
    scan_diameter_mm: float
    with_gcipl: bool = False  # beside the RNFL

    @property
    def form(self) -> Form:
        return FORMS[self.form_name]

    @property
    def name(self) -> str:
        """The form as the results name it."""
        widths = f"_{self.sector_convention}" if self.form == SECTORS and self.sector_convention else ""
        return f"{self.form_name}{widths}{'+gcipl' * self.with_gcipl}"

    @property
    def is_one_mean(self) -> bool:
        """Whether the form says nothing of where on the circle tissue is lost."""
        return self.form in (GLOBAL, GCIPL_ALONE)

    @property
    def points(self) -> int:
        return geometry.PROFILE_POINTS if self.form == PROFILE else geometry.SECTOR_POINTS

    @property
    def arcs(self) -> Mapping[str, Arc]:
        return self.form.arcs(self.sector_convention)

    @property
    def named_arcs(self) -> Mapping[str, Arc]:
        """The arcs that a defect's place is named by."""
        return self.arcs if self.form in (PROFILE, SECTORS) or self.is_one_mean else QUADRANT_ARCS

    @property
    def reported_arcs(self) -> Mapping[str, Arc]:
        """The arcs whose means and centiles the results give. The first is the whole."""
        if self.is_one_mean:
            return self.arcs
        poles = {name: QUADRANT_ARCS[name] for name in "si"} if self.form == PROFILE else {}
        return {**WHOLE, **self.named_arcs, **poles}

    @property
    def centile_spans(self) -> np.ndarray:
        """The points of a compensated curve that stand for each reported arc."""
        spans = geometry.spans_of(self.reported_arcs, self.points)
        if self.form != PROFILE and self.arcs == self.named_arcs:
            # A curve drawn through sectors has each one's own value at its centre alone.
            spans[1:, 0] = spans[1:].sum(axis=1) // 2
            spans[1:, 1] = spans[1:, 0] + 1
        return spans

    @property
    def cell_points(self) -> np.ndarray:
        """Where the `pattern` score reads a curve that was drawn through sectors. Empty for a profile."""
        return np.empty(0, np.int64) if self.form == PROFILE else geometry.centre_points(self.arcs)

    def in_form(self, form: Form) -> Protocol:
        """Return the protocol of the same scans, reduced to another form."""
        convention = self.sector_convention if form in (PROFILE, SECTORS) else None
        return replace(self, form_name=form.name, sector_convention=convention)

    def without_gcipl(self) -> Protocol:
        return replace(self, with_gcipl=False)

    def with_coarser(self) -> Iterator[Protocol]:
        """Yield this protocol, and then that of each form that its scans can be reduced to."""
        for form in FORMS.values():
            if self.form_name in (form.name, *form.made_from):
                yield (reduced := self.in_form(form))
                if form == SECTORS and reduced.sector_convention in CONVENTIONS:
                    yield replace(reduced, sector_convention=other_convention(reduced.sector_convention))
