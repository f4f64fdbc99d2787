"""Brings scans of any form onto a model's own: one curve around the circle for each eye."""

from typing import NamedTuple

import numpy as np

from octdx.conditions.glaucoma import geometry
from octdx.conditions.glaucoma.geometry import CLOCK_HOURS, PROFILE, PROFILE_POINTS, SECTORS
from octdx.conditions.glaucoma.kernel import span_means
from octdx.conditions.glaucoma.protocol import Protocol, excess_over_global
from octdx.conditions.glaucoma.quality import Notes, check_global_mean, check_sectors, clean_profiles
from octdx.schema.scans import Scans


class Readings(NamedTuple):
    curves: np.ndarray  # (eyes, protocol.points) float32
    means: np.ndarray  # (eyes, protocol.reported_arcs)
    notes: Notes


def read_thickness(scans: Scans, protocol: Protocol) -> Readings:
    """Rejects the scans that fail quality control."""
    protocol.reject_others(scans)
    source = protocol.source_in(scans.present)
    if source == PROFILE:
        assert scans.series is not None
        profiles, length = scans.series, scans.series.shape[1]
        notes = clean_profiles(profiles, scans.rejections)
        if length != PROFILE_POINTS:
            profiles = geometry.interpolate(profiles, np.arange(length) * 360 / length, PROFILE_POINTS)
        if protocol.form == PROFILE:
            return Readings(profiles, span_means(profiles, protocol.centile_spans), notes)
        sectors = span_means(profiles, geometry.spans_of(protocol.arcs, PROFILE_POINTS))
    else:
        sectors = np.column_stack([scans.numbers(name) for name in source.columns])
        notes = check_sectors(sectors, source.columns, scans.rejections)
        if source == SECTORS:
            notes |= check_global_mean(excess_over_global(scans), scans.rejections)
        if source == CLOCK_HOURS:
            mirrored = scans.equals("eye", "OS") & ~scans.equals("clock_convention", "right_eye")
            sectors[mirrored] = sectors[mirrored][:, geometry.MIRRORED_HOURS]
        if source != protocol.form:
            sectors = sectors @ geometry.shares_of(geometry.CLOCK_ARCS, protocol.arcs)

    means = sectors @ geometry.shares_of(protocol.arcs, protocol.reported_arcs)
    if protocol.form == SECTORS and not protocol.sector_convention:
        means[:, 0] = scans.numbers("rnfl_g_um")  # without the sectors' widths it cannot be rebuilt
    return Readings(geometry.interpolate(sectors, geometry.centres_of(protocol.arcs), protocol.points), means, notes)
