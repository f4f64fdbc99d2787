"""Checks every source of a programme's cohorts, as a run would read them."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import NamedTuple

import pyarrow as pa

from octdx.errors import OctdxError
from octdx.operations.check import Inspection, Inspector
from octdx.pipeline.consent import check_list
from octdx.pipeline.context import start_run
from octdx.pipeline.observer import Observer
from octdx.pipeline.output import CohortOutput
from octdx.pipeline.steps.plan import list_sources
from octdx.pipeline.withdrawn_list import check_sites_named
from octdx.programme import Programme
from octdx.schema.rows import SCAN
from octdx.scoring.carrying import carry_across
from octdx.scoring.shared_ids import check_shared_ids, count_shared_ids
from octdx.storage import Location, explaining_store_errors


class ProgrammeInspection(NamedTuple):
    cohort: str
    source: str | None  # None for a problem of the cohort as a whole
    found: Inspection


def inspect_programme(programme: Programme, only: str | None, observer: Observer) -> Iterator[ProgrammeInspection]:
    """Inspect each chosen cohort. A problem in one does not stop the others."""
    for name in programme.chosen(only):
        try:
            with explaining_store_errors():
                yield from _inspect_cohort(programme, name, observer)
        except OctdxError as error:
            yield ProgrammeInspection(name, None, Inspection(problems=[error]))


def _inspect_cohort(programme: Programme, name: str, observer: Observer) -> Iterator[ProgrammeInspection]:
    check_sites_named(programme, name)
    run, current = start_run(programme, CohortOutput(Location.of(programme.output), name))
    inputs = list_sources(run, programme)
    inspectors = {own: Inspector(source.reader, source.bundle) for own, source in run.sources.items()}
    read = {own: observer.step("read", partial(each.read, inputs[own], observer)) for own, each in inspectors.items()}
    carried = iter(carry_across(chain.from_iterable(read.values())))  # as in a run, from one source to another too
    for own, batches in read.items():
        yield ProgrammeInspection(name, own, inspectors[own].conclude(list(islice(carried, len(batches)))))
    people = [run.sources[own].add_origin(scans.table.select(SCAN.names)) for own in read for scans in read[own]]
    if people:
        rows = pa.concat_tables(people)
        if entries := run.withdrawn.near_matches(rows["person_id"]):
            warnings = [f"{entry!r} in the `withdrawn` list nearly matches an id in the input." for entry in entries]
            yield ProgrammeInspection(name, None, Inspection(warnings=warnings))
        check_shared_ids([count_shared_ids(rows)])
    check_list(run, current, programme.withdrawn, reinstate=False)
