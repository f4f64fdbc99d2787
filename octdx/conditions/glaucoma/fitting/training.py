"""Reads the usable training scans into arrays, in the form that a model is fitted on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from octdx.conditions.glaucoma import covariates, diameters, geometry, quality
from octdx.conditions.glaucoma.choosing import choose_forms
from octdx.conditions.glaucoma.columns import GCIPL
from octdx.conditions.glaucoma.forms import (
    CLOCK_HOURS,
    CONVENTIONS,
    FORMS,
    GCIPL_ALONE,
    PROFILE,
    SECTORS,
    Form,
    conversion,
)
from octdx.conditions.glaucoma.kernel import Measures, span_means
from octdx.conditions.glaucoma.norms import Assessment, Norms
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.readings import has_thickness, read_thickness, shown_conventions
from octdx.errors import ConfigurationError, OctdxError
from octdx.learning.covariates import Values
from octdx.learning.examples import person_numbers
from octdx.learning.sample import Sample, is_even, lots_of
from octdx.schema.scans import Scans
from octdx.schema.visit_order import visit_order_of

FEWEST_PEOPLE = 20  # the 5th centile of fewer is below their thinnest eye
_PART_EYES = 4000
# Sectors and quadrants carry their side in their names.
_UNMIRROR = {
    PROFILE: "Export both eyes' profiles in the order temporal, superior, nasal, inferior.",
    CLOCK_HOURS: 'If hour 3 is nasal in both eyes, add to the layout: constants = { clock_convention = "right_eye" }. '
    "If it is there already, remove it.",
}


def protocol_of(batches: Sequence[Scans], form: Form | None) -> Protocol:
    """Return the form asked for or the finest that every file gives, with the convention and circle of most scans."""
    shared = [each for each in FORMS.values() if all(each.source_in(scans.present) for scans in batches)]
    if not (form or shared):
        raise ConfigurationError("Some files have only RNFL, and others only GCIPL. Fit a model on each kind.")
    form = form or next((each for each in shared if _most_scans_give(each, batches)), shared[0])
    usable = np.concatenate([scans.rejections.usable for scans in batches])
    conventions = np.concatenate([shown_conventions(scans) for scans in batches])[usable]
    votes = [int((conventions == convention).sum()) for convention in CONVENTIONS]
    has_sectors = any(form.source_in(scans.present) == SECTORS for scans in batches)
    convention = CONVENTIONS[int(np.argmax(votes))] if any(votes) or not has_sectors else None
    stated = np.concatenate([diameters.stated_diameters(scans) for scans in batches])[usable]
    circles, counts = np.unique(np.nan_to_num([*stated, np.nan], nan=diameters.STANDARD_MM), return_counts=True)
    counts[circles == diameters.STANDARD_MM] *= 2  # an export with three rings for each eye is about the inner one
    return Protocol(form.name, convention, float(circles[np.argmax(counts)])).in_form(form)


def _most_scans_give(form: Form, batches: Sequence[Scans]) -> bool:
    given = [has_thickness(scans, form.source_in(scans.present) or form) for scans in batches]
    return bool(np.concatenate(given).mean() >= 0.5)


def reject_unusable(batches: Sequence[Scans], protocol: Protocol) -> None:
    """Reject the training scans that fail quality control, or do not follow the protocol."""
    for scans in batches:
        diameters.reject_other_diameters(scans, protocol.scan_diameter_mm, scans.rejections.add)
        choose_forms([protocol], scans)  # rejects sectors of other widths
        read_thickness(scans, protocol, scans.rejections.add)
        gcipl = scans.numbers(GCIPL)
        quality.check_gcipl(np.nan_to_num(gcipl, nan=quality.THINNEST_GCIPL_UM), scans.rejections.add)


def are_long(scans: Scans) -> np.ndarray:
    return covariates.is_long(covariates.values_of(scans))


@dataclass(frozen=True, repr=False)
class Eyes:
    """Training scans, sorted by person, visit and eye."""

    protocol: Protocol
    all_curves: np.ndarray  # which subsets share, since most never look at their own
    curve_rows: np.ndarray
    values: Values
    label: np.ndarray  # 0, 1 or NaN
    is_healthy: np.ndarray  # whether it serves as a control: at first, whether its label is 0
    person: np.ndarray
    visit: np.ndarray
    is_left: np.ndarray
    lots: np.ndarray  # see learning/sample.py

    @classmethod
    def of(cls, batches: Sequence[Scans], order: np.ndarray, protocol: Protocol, sample: Sample | None) -> Eyes:
        table = pa.concat_tables(scans.table for scans in batches).take(order)
        by_batch = [covariates.values_of(scans) for scans in batches]
        eyes = cls(
            protocol,
            _joined_curves(batches, protocol),
            order,
            {name: np.concatenate([each[name] for each in by_batch])[order] for name in by_batch[0]},
            label := table["label"].to_numpy().astype(float),
            label == 0,
            person_numbers(table),
            visit_order_of(table),
            table["eye"].to_numpy() == "OS",
            lots_of(table, sample),
        )
        if protocol.form in _UNMIRROR and _are_mirrored(eyes):
            raise ConfigurationError(
                "Left eyes look like mirror images of right eyes, with temporal and nasal swapped. "
                + _UNMIRROR[protocol.form]
            )
        return eyes

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: np.ndarray | slice) -> Eyes:
        values = {name: column[rows] for name, column in self.values.items()}
        traits = (self.label, self.is_healthy, self.person, self.visit, self.is_left, self.lots)
        return Eyes(self.protocol, self.all_curves, self.curve_rows[rows], values, *(each[rows] for each in traits))

    @cached_property
    def curves(self) -> np.ndarray:
        return np.asarray(self.all_curves[self.curve_rows])

    @property
    def mean_thickness(self) -> np.ndarray:
        return np.asarray(self.all_curves.mean(axis=1)[self.curve_rows])

    def in_parts(self) -> Iterator[Eyes]:
        """Yield a few eyes at a time, so that not all of their curves are copied at once."""
        return (self[start : start + _PART_EYES] for start in range(0, max(len(self), 1), _PART_EYES))

    @property
    def is_even(self) -> np.ndarray:
        """A mask without the rare eyes that a sample has more of than the input: among the cases, and the others."""
        return np.asarray(is_even(self.lots, self.label == 1) | is_even(self.lots, self.label != 1))

    def evenly(self) -> Eyes:
        return self[self.is_even]

    @property
    def has_gcipl(self) -> np.ndarray:
        return np.asarray(~np.isnan(self.values[GCIPL]))

    def in_protocol(self, protocol: Protocol) -> Eyes:
        """Return the eyes that can give another protocol's form, as they would be measured in it.

        Where the forms only nearly match, each eye gets a random error of the size that the conversion makes, so
        that the norms are as wide as those of real scans in that form.
        """
        eyes = self[self.has_gcipl] if protocol.with_gcipl or protocol.form == GCIPL_ALONE else self
        if protocol.without_gcipl() == self.protocol:
            return replace(eyes, protocol=protocol)
        if protocol.form == GCIPL_ALONE:
            means = eyes.values[GCIPL][:, None]
        elif self.protocol.form == PROFILE:
            means = span_means(eyes.curves, geometry.spans_of(protocol.arcs, self.protocol.points))
        else:
            convert = conversion(self.protocol.form, self.protocol.sector_convention, protocol.arcs)
            errors = np.random.default_rng(0).standard_normal((len(eyes), len(convert.errors))) @ convert.errors
            means = convert(eyes.curves[:, self.protocol.cell_points]) + errors * eyes.curves.mean(axis=1)[:, None]
        curves = geometry.curves_through(means.clip(0), protocol.arcs)
        return replace(eyes, protocol=protocol, all_curves=curves, curve_rows=np.arange(len(eyes)))

    def gives_exactly(self, protocol: Protocol) -> bool:
        own = self.protocol
        if protocol.form == GCIPL_ALONE or own.form == PROFILE or protocol.without_gcipl() == own:
            return True
        return conversion(own.form, own.sector_convention, protocol.arcs).is_exact

    @property
    def people(self) -> int:
        return len(np.unique(self.person))

    def at_most(self, count: int) -> Eyes:
        """Return evenly spaced eyes, for the steps that more eyes would only slow down."""
        return self[spaced(np.arange(len(self)), count)]

    def require_people(self, fewest: int, of_whom: str, advice: str) -> None:
        if self.people < fewest:
            raise OctdxError(
                f"This needs usable scans {of_whom} from at least {fewest} people, "
                f"and there are {self.people}. {advice}"
            )


def assess(norms: Norms, eyes: Eyes) -> Assessment:
    """Assess any number of eyes in little memory."""
    *scores, measures = zip(*(norms.assess(part.curves, part.values) for part in eyes.in_parts()), strict=True)
    return Assessment._make([*map(np.concatenate, scores), Measures(*map(np.concatenate, zip(*measures, strict=True)))])


def _joined_curves(batches: Sequence[Scans], protocol: Protocol) -> np.ndarray:
    """Read every scan's curve into one array. A batch's profiles become a view of it, so that they are held once."""
    joined, start = np.empty((sum(map(len, batches)), protocol.points), np.float32), 0
    for scans in batches:
        own, start = joined[start : start + len(scans)], start + len(scans)
        own[:] = curves = read_thickness(scans, protocol, lambda *_: None).curves
        if curves is scans.series:
            scans.series = own
    return joined


def spaced(positions: np.ndarray, count: int) -> np.ndarray:
    """Return at most `count` of the positions, evenly spaced."""
    return positions[np.linspace(0, len(positions) - 1, count).astype(int)] if len(positions) > count else positions


def _mean_curve(eyes: Eyes) -> np.ndarray:
    return np.asarray(sum(part.curves.sum(axis=0, dtype=float) for part in eyes.in_parts())) / len(eyes)


def _are_mirrored(eyes: Eyes) -> bool:
    fewer = min(eyes.is_left.sum(), (~eyes.is_left).sum())
    if fewer < FEWEST_PEOPLE:
        return False
    right, left = (_mean_curve(eyes[side]) for side in (~eyes.is_left, eyes.is_left))
    swapped = left[(len(left) // 2 - np.arange(len(left))) % len(left)]
    by_chance = max(2, 2 * eyes[::10].curves.std(axis=0).mean() / np.sqrt(fewer))
    return bool(np.abs(right - left).mean() > max(2 * np.abs(right - swapped).mean(), by_chance))
