"""Reads each scan's thickness in a given form, as one curve around the circle, and rejects what fails."""

from typing import NamedTuple

import numpy as np

from octdx.conditions.glaucoma import geometry, quality
from octdx.conditions.glaucoma.columns import GCIPL
from octdx.conditions.glaucoma.forms import CLOCK_HOURS, CONVENTIONS, GCIPL_ALONE, PROFILE, SECTORS, Form, conversion
from octdx.conditions.glaucoma.geometry import PROFILE_POINTS, WHOLE
from octdx.conditions.glaucoma.kernel import span_means
from octdx.conditions.glaucoma.protocol import Protocol
from octdx.conditions.glaucoma.quality import Notes, Reject
from octdx.schema.scans import Scans

APPROXIMATED = "form_approximated"
_ROUNDING_UM = 1 + 1e-6  # whole-µm sectors rebuild a whole-µm global mean to within this


class Readings(NamedTuple):
    curves: np.ndarray  # (eyes, protocol.points) float32
    means: np.ndarray  # (eyes, protocol.reported_arcs)
    notes: Notes


def read_thickness(scans: Scans, protocol: Protocol, reject: Reject) -> Readings:
    """Read every scan in the protocol's form, from the columns of that form or of a finer one."""
    source = protocol.form.source_in(scans.present)
    assert source is not None
    if protocol.with_gcipl:
        quality.check_gcipl(scans.numbers(GCIPL), reject)
    if source == PROFILE:
        profiles, notes = _read_profiles(scans, reject)
        if protocol.form == PROFILE:
            return Readings(profiles, span_means(profiles, protocol.centile_spans), notes)
        means = span_means(profiles, geometry.spans_of(protocol.arcs, PROFILE_POINTS))
    else:
        means, notes = read_means(scans, source, reject)
        if source != protocol.form:
            means, notes[APPROXIMATED] = _reduce(means, source, shown_conventions(scans), protocol)

    reported = means @ geometry.shares_of(protocol.arcs, protocol.reported_arcs)
    if protocol.form == SECTORS and not protocol.sector_convention:
        reported[:, 0] = scans.numbers("rnfl_g_um")  # without the sectors' widths it cannot be rebuilt
    return Readings(geometry.curves_through(means, protocol.arcs), reported, notes)


def has_thickness(scans: Scans, form: Form) -> np.ndarray:
    """Mark the scans that have any value in this form."""
    if form != PROFILE:
        return np.asarray(np.any([~np.isnan(scans.numbers(name)) for name in form.own_columns], axis=0))
    assert scans.series is not None
    known = ~np.isnan(scans.series[:, 0])  # which settles nearly every scan, without reading its whole profile
    known[~known] = ~np.isnan(scans.series[~known]).all(axis=1)
    return np.asarray(known)


def shown_conventions(scans: Scans) -> np.ndarray:
    """Return the sector convention that each scan states, or else the only one that rebuilds its mean, or NaN."""
    shown = scans.numbers("sector_convention")
    if scans.present.issuperset([*SECTORS.columns, "rnfl_g_um"]):
        fits = np.abs(_excess_over_global(scans)) <= _ROUNDING_UM
        rebuilt = np.where(fits.sum(axis=1) == 1, fits @ CONVENTIONS, np.nan)
        shown = np.where(np.isnan(shown), rebuilt, shown)
    return shown


def _read_profiles(scans: Scans, reject: Reject) -> tuple[np.ndarray, Notes]:
    assert scans.series is not None
    profiles, length = scans.series, scans.series.shape[1]
    notes = quality.clean_profiles(profiles, reject)
    if length != PROFILE_POINTS:
        profiles = geometry.interpolate(profiles, np.arange(length) * 360 / length, PROFILE_POINTS)
    return profiles, notes


def read_means(scans: Scans, source: Form, reject: Reject) -> tuple[np.ndarray, Notes]:
    means = np.column_stack([scans.numbers(name) for name in source.columns])
    if source == GCIPL_ALONE:
        quality.check_gcipl(means[:, 0], reject)
        return means, {}
    notes = quality.check_sectors(means, source.columns, reject)
    if source == SECTORS:
        notes |= quality.check_global_mean(_excess_over_global(scans), reject)
    if source == CLOCK_HOURS:
        mirrored = scans.equals("eye", "OS") & ~scans.equals("clock_convention", "right_eye")
        means[mirrored] = means[mirrored][:, geometry.MIRRORED_HOURS]
    return means, notes


def _reduce(means: np.ndarray, source: Form, conventions: np.ndarray, to: Protocol) -> tuple[np.ndarray, np.ndarray]:
    """Return the means in a coarser form, and which of them are only approximate."""
    reduced, approximate = np.empty((len(means), len(to.arcs))), np.zeros(len(means), bool)
    for convention in (None, *CONVENTIONS):
        rows = conventions == convention if convention else np.isnan(conventions)
        convert = conversion(source, convention, to.arcs)
        reduced[rows], approximate[rows] = convert(means[rows]), not convert.is_exact
    return reduced, approximate


def _excess_over_global(scans: Scans) -> np.ndarray:
    """Return the mean of the six sectors, less the global mean that the file states: (scans, conventions)."""
    sectors = np.column_stack([scans.numbers(name) for name in SECTORS.columns])
    means = np.hstack([conversion(SECTORS, each, WHOLE)(sectors) for each in CONVENTIONS])
    return np.asarray(means - scans.numbers("rnfl_g_um")[:, None])
