"""Remembers which delivery brought each recent visit, and sums the results by source, site and delivery."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl
import pyarrow as pa

from octdx.schema.arrival import ARRIVAL
from octdx.schema.rows import Partition, to_frame, with_columns
from octdx.schema.visit_order import TIMES, visit_order
from octdx.stats.drift import sum_departures
from octdx.stats.reference import Reference
from octdx.stats.sums import add_up

_VISIT = ["person_id", "order"]


def with_arrivals(partition: Partition, earlier: pa.Table, arrived: pl.DataFrame, deliveries: range) -> Partition:
    """Number the rows by their delivery. The `arrived` scans are the last of these deliveries, and older ones get 0."""
    remembered = to_frame(earlier, ["person_id", *TIMES, ARRIVAL.name]).filter(
        pl.col(ARRIVAL.name).cast(pl.Int32) >= max(deliveries.start, 1)
    )
    numbers = [
        remembered.select("person_id", pl.col(ARRIVAL.name).cast(pl.Int32), order=visit_order()),
        arrived.select("person_id", pl.lit(deliveries[-1], pl.Int32).alias(ARRIVAL.name), "order"),
    ]
    visits = pl.concat(numbers).group_by(_VISIT).max()

    def numbered(rows: pa.Table) -> pa.Table:
        own = to_frame(rows, ["person_id", *TIMES]).select("person_id", order=visit_order())
        return with_columns(rows, own.join(visits, _VISIT, "left", maintain_order="left").select(ARRIVAL.name))

    return partition._replace(
        results=numbered(partition.results), referrals=numbered(partition.referrals), scans=numbered(partition.scans)
    )


def arrival() -> pl.Expr:
    """Give the number of a row's delivery, or 0 for one of long ago."""
    return pl.col(ARRIVAL.name).cast(pl.Int32).fill_null(0)


@dataclass(frozen=True, repr=False)
class Arrivals:
    """What some results say of each source, site and delivery. Those of the partitions add up."""

    delivered: frozenset[tuple[str, str | None, int]] = frozenset()
    sums: Mapping[str, pl.DataFrame] = field(
        default_factory=dict
    )  # by source: of its measurements, without known cases

    @classmethod
    def of(cls, results: pa.Table, references: Mapping[str, Reference | None]) -> Arrivals:
        keys = to_frame(results, ["source", "site", ARRIVAL.name]).with_columns(arrival())
        delivered, sums = frozenset(keys.unique().iter_rows()), {}
        # On a first run there is nothing to compare.
        for source, reference in references.items() if ARRIVAL.name in results.column_names else ():
            if reference and (own := keys["source"] == source).any():
                rows = with_columns(results, keys.select(ARRIVAL.name))
                sums[source] = sum_departures(
                    reference, rows if own.all() else rows.filter(own.to_arrow()), ARRIVAL.name
                )
        return cls(delivered, sums)

    def __add__(self, other: Arrivals) -> Arrivals:
        sums = dict(self.sums)
        for source, own in other.sums.items():
            sums[source] = add_up(sums.get(source, pl.DataFrame()), own, "site", ARRIVAL.name)
        return Arrivals(self.delivered | other.delivered, sums)
