"""How often a sound site is said to have moved or fallen silent, and how soon a faulty one is. All is simulated.

python -m tests.validation.sites_study
"""

from collections import Counter
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pyarrow as pa

import octdx
from octdx.inputs.formats.frame import FrameParser
from octdx.inputs.layout import Layout
from octdx.pipeline.findings import FindingKind
from octdx.pipeline.sites import follow_sites
from octdx.schema.arrival import ARRIVAL
from octdx.schema.rows import with_columns
from octdx.scoring.arrivals import Arrivals
from octdx.scoring.deciding import decide_people
from octdx.scoring.measuring import measure_scans, reader_for
from tests.cohorts import cohort

SITES, DAYS, CHANGE_DAY = 60, 21, 8
PEOPLE_A_DAY = (3, 10, 30, 100)
START = datetime(2027, 1, 4, tzinfo=UTC)


def pools(bundle):
    """The unlabelled results of each kind of people, two rows to a person."""

    def results(frame, gain=1.0):
        frame = frame.drop(columns="label")
        frame[frame.filter(like="rnfl").columns] *= gain
        batches = reader_for(bundle, Layout()).read(FrameParser(frame), None)
        found = decide_people(bundle, pa.concat_tables(measure_scans(bundle, each) for each in batches)).results
        return found.filter(pl.Series(found["person_id"]).is_duplicated().to_arrow())

    def with_cases(share):
        return results(cohort(5000, 3, "sectors", risk=lambda age, length: share + 0 * age))

    survey = cohort(20_000, 2, "sectors")
    return {
        "survey": results(survey),
        "youngest tenth": results(survey[survey.age <= survey.age.quantile(0.1)]),
        "oldest tenth": results(survey[survey.age >= survey.age.quantile(0.9)]),
        "myopes": results(cohort(5000, 4, "sectors", myopic_share=1)),
        **{f"{share:.0%} cases": with_cases(share) for share in (0.3, 0.6, 0.9)},
        **{f"gain {gain}": results(survey[:10_000], gain) for gain in (0.85, 0.92, 1.15)},
    }


def alarms(reference, before, after, rng):
    """Give the days on which each site is said to have moved."""
    parts = []
    for pool, days in ((before, range(1, CHANGE_DAY)), (after, range(CHANGE_DAY, DAYS + 1))):
        keys = pl.DataFrame(
            [(str(site), day) for site in range(SITES) for day in days for _ in range(PEOPLE_A_DAY[site % 4])],
            {"site": pl.String, ARRIVAL.name: pl.Int32},
            orient="row",
        ).with_columns(source=pl.lit("s"), person_id=pl.row_index().cast(pl.String))
        rows = 2 * rng.integers(len(pool) // 2, size=len(keys))[:, None] + [0, 1]
        parts.append(with_columns(pool.take(rows.ravel()), keys[np.arange(len(keys)).repeat(2)]))
    whole = Arrivals.of(parts[0], {"s": reference}) + Arrivals.of(parts[1], {"s": reference})
    sites, found = None, {str(site): [] for site in range(SITES)}
    for day in range(1, DAYS + 1):
        so_far = Arrivals(whole.delivered, {"s": whole.sums["s"].filter(pl.col(ARRIVAL.name) <= day)})
        sites, findings = follow_sites(sites, so_far, {"s": reference}, START + timedelta(day))
        for finding in findings:
            found[finding.message.split("'")[1]].append(day)
    return list(found.values())


def silences(rng, delivers, days=364):
    """Count the sites that are said to be silent in a year, of those that deliver on the days when `delivers`."""
    sites, told = None, Counter()
    for day in range(days):
        number = sites.deliveries + 1 if sites else 1
        delivered = frozenset(("s", str(site), number) for site in range(SITES) if delivers(day, rng))
        sites, findings = follow_sites(sites, Arrivals(delivered), {"s": None}, START + timedelta(day))
        told.update(finding.kind for finding in findings)
    return told[FindingKind.SITE_SILENT]


def main():
    bundle, rng = octdx.fit("glaucoma", cohort(400, 1, "sectors"), method="paper").bundle, np.random.default_rng(0)
    people = pools(bundle)
    changes = [*(("survey", name) for name in people), ("60% cases", "survey"), ("60% cases", "90% cases")]
    for before, after in changes:
        found = alarms(bundle.scorer.reference, people[before], people[after], rng)
        delays = [[days[0] - CHANGE_DAY + 1 for days in found[at::4] if days] for at in range(4)]
        medians = [float(np.median(each)) if each else None for each in delays]
        told, twice = sum(map(bool, found)), sum(len(each) > 1 for each in found)
        print(f"{before} to {after}: {told} of {SITES} told, {twice} twice. Median nights, by size: {medians}")
    for name, delivers in {
        "daily, missing 1 in 20": lambda day, rng: rng.random() < 0.95,
        "weekdays, missing 1 in 20": lambda day, rng: day % 7 < 5 and rng.random() < 0.95,
        "weekly, missing 1 in 20": lambda day, rng: day % 7 == 0 and rng.random() < 0.95,
        "half of all days, at random": lambda day, rng: rng.random() < 0.5,
    }.items():
        print(f"{name}: {silences(rng, delivers)} alarms in {SITES} site-years")


if __name__ == "__main__":
    main()
