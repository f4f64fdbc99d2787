"""Follows each site from run to run, and tells once of one that has moved or fallen silent.

See docs/reference/drift.md.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.pipeline.findings import Finding, FindingKind
from octdx.pipeline.manifest import Delivery, Move, SiteRecord, Sites
from octdx.schema.arrival import ARRIVAL
from octdx.schema.rows import to_frame
from octdx.schema.scans import add_note
from octdx.scoring.arrivals import Arrivals, arrival
from octdx.stats.moves import SiteSums
from octdx.stats.reference import Reference

DELIVERIES_COMPARED = 60  # of the cohort: the latest, at any of which a move may have begun
DELIVERIES_REMEMBERED = 30  # of each site
FEWEST_DELIVERIES = 10  # that make a site a regular one
_MOST_UNEVEN = 5  # a regular site's longest gap, over its usual one
_DAY = timedelta(days=1)
SITE_MOVED = "site_moved"  # the note on a referral that rests on a moved site's scan


def follow_sites(
    before: Sites | None, arrivals: Arrivals, references: Mapping[str, Reference | None], now: datetime
) -> tuple[Sites, list[Finding]]:
    """Record a run's deliveries, and find the sites that have moved or fallen silent since the run before."""
    number = before.deliveries + 1 if before else 1
    delivering = {(source, site) for source, site, delivery in arrivals.delivered if delivery == number or not before}
    deliveries = number if delivering or not before else before.deliveries
    known = {(each.source, each.site): each for each in (before.sites if before else ()) if each.source in references}
    records, findings = [], []
    for source, site in sorted({*known, *delivering}, key=str):
        record = known.get((source, site), SiteRecord(source=source, site=site))
        name = _name(record, len(references))
        if has_delivered := (source, site) in delivering:
            latest = [*record.deliveries, Delivery(number, now)][-DELIVERIES_REMEMBERED:]
            record = record.model_copy(update={"deliveries": latest, "is_silent": False})
        elif _has_fallen_silent(record, deliveries, now):
            record = record.model_copy(update={"is_silent": True})
            findings.append(_tell_of_silence(name, record))
        if (reference := references[source]) and source in arrivals.sums and (has_delivered or record.moves):
            sums = SiteSums(reference, arrivals.sums[source].filter(pl.col("site").eq_missing(site)))
            moves = list(_review(record.moves, sums))
            if has_delivered and (shift := sums.find_shift(_comparable(moves, sums.arrivals))):
                moves = [*(each._replace(until=each.until or shift.since) for each in moves), Move(*shift)]
                findings.append(_tell_of_move(name, moves[-1]))
            record = record.model_copy(update={"moves": moves})
        records.append(record)
    return Sites(deliveries=deliveries, sites=records), findings


def is_any_overdue(sites: Sites | None, now: datetime) -> bool:
    """Tell whether a site has fallen silent by the clock alone, which it takes a new run to record."""
    return sites is not None and any(_has_fallen_silent(each, sites.deliveries, now) for each in sites.sites)


def deliveries_to_remember(sites: Sites | None) -> range:
    """Give the deliveries whose scans a run tells apart, up to its own: the recent ones, and those of any move."""
    number = sites.deliveries + 1 if sites else 1
    moves = (move.since for site in (sites.sites if sites else ()) for move in site.moves)
    return range(min([number - DELIVERIES_COMPARED, *moves]), number + 1)


def with_doubts(referrals: pa.Table, sites: Sites | None) -> pa.Table:
    """Note each referral whose scan arrived while its site had moved."""
    if not sites or not any(site.moves for site in sites.sites):
        return referrals
    doubtful = to_frame(referrals, ["source", "site", ARRIVAL.name]).select(_is_in_doubt(sites)).to_series().to_numpy()
    notes = add_note(referrals["notes"], doubtful, SITE_MOVED)
    return referrals.set_column(referrals.column_names.index("notes"), "notes", notes)


def _is_in_doubt(sites: Sites) -> pl.Expr:
    return pl.any_horizontal(
        False,
        *(
            (pl.col("source") == site.source)
            & pl.col("site").eq_missing(site.site)
            & arrival().is_between(move.since, move.until or np.inf, closed="left")
            for site in sites.sites
            for move in site.moves
        ),
    ).fill_null(False)


def _has_fallen_silent(site: SiteRecord, deliveries: int, now: datetime) -> bool:
    """Tell whether a regular site is now overdue: by the calendar, or by the deliveries that others have made."""
    if site.is_silent or len(site.deliveries) < FEWEST_DELIVERIES:
        return False
    last = site.deliveries[-1]
    days = [(later.at - earlier.at) / _DAY for earlier, later in pairwise(site.deliveries)]
    turns = [later.number - earlier.number for earlier, later in pairwise(site.deliveries)]
    days_since = (now - last.at) / _DAY
    # Several runs in one afternoon make no site late.
    has_missed_turns = _is_overdue(turns, deliveries - last.number) and days_since > 2 * median(days)
    return has_missed_turns or _is_overdue(days, days_since)


def _is_overdue(gaps: list[float] | list[int], since_last: float) -> bool:
    return max(gaps) <= _MOST_UNEVEN * median(gaps) and since_last > 2 * max(gaps) + 2.5


def _review(moves: list[Move], sums: SiteSums) -> Iterator[Move]:
    """Drop each move whose scans have since been corrected, and end one that the latest scans no longer show."""
    arrivals = sums.arrivals
    sound = ~_is_during(moves, arrivals)
    for move in moves:
        before, during = sound & (arrivals < move.since), _is_during([move], arrivals)

        def still_shows(deliveries: np.ndarray, move: Move = move, before: np.ndarray = before) -> bool | None:
            change = sums.change_in(move.measurement, before, deliveries)
            return None if change is None else change / move.change > 1 / 3

        if not during.any() or still_shows(during) is False:
            continue
        latest = sorted(arrivals[during].tolist(), reverse=True) if move.until is None else []
        shown = ((first, still_shows(arrivals >= first)) for first in latest)
        first, shows = next(((first, shows) for first, shows in shown if shows is not None), (None, True))
        yield move if shows else move._replace(until=first)


def _comparable(moves: list[Move], arrivals: np.ndarray) -> np.ndarray:
    """Mark the deliveries in which to look for a new move: those of a move that goes on, or else the sound ones."""
    if moves and moves[-1].until is None:
        return arrivals >= moves[-1].since
    return ~_is_during(moves, arrivals)


def _is_during(moves: list[Move], arrivals: np.ndarray) -> np.ndarray:
    spans = [(arrivals >= move.since) & (arrivals < (move.until or np.inf)) for move in moves]
    return np.asarray(np.any([np.zeros(len(arrivals), bool), *spans], axis=0))


def _name(site: SiteRecord, sources: int) -> str:
    if site.site is None:
        return f"Source {site.source}"
    return f"Site {site.site!r}{f' of source {site.source}' * (sources > 1)}"


def _tell_of_move(name: str, move: Move) -> Finding:
    return Finding(
        FindingKind.SITE_MOVED,
        f"{name} has moved: its new scans differ from its earlier ones by {float(f'{move.change:.2g}'):+g} in "
        f"{move.measurement}, at the same age and biometry. Their referrals have the note {SITE_MOVED}. Check the "
        "device. If it has been replaced, make its files a source with a model of its own.",
    )


def _tell_of_silence(name: str, site: SiteRecord) -> Finding:
    return Finding(
        FindingKind.SITE_SILENT,
        f"{name} has fallen silent: it delivered scans regularly, and none since {site.deliveries[-1].at:%Y-%m-%d}. "
        "Check its export. This is said once.",
    )
