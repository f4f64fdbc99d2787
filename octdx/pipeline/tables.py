"""Keeps `tables/`, which BI tools read: a copy of the current run's tables, `status` and `attempts`."""

import errno
import filecmp
import operator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

from octdx.errors import OctdxError
from octdx.pipeline.attempts import add_attempt
from octdx.pipeline.file_names import are_named_after
from octdx.pipeline.manifest import Manifest
from octdx.pipeline.outcome import Outcome
from octdx.pipeline.output import CohortOutput
from octdx.pipeline.withdrawn_list import WithdrawnList
from octdx.schema.tables import REFERRAL_CHANGES, RUNS, STATUS
from octdx.storage import Location, concurrently

_FOOTER_BYTES = 1 << 16
# So that whoever sees a change finds its referral, and whoever sees a run finds all of its tables.
_COPIED_LAST = (REFERRAL_CHANGES.name, RUNS.name)
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def copy_current_tables(output: CohortOutput) -> Manifest | None:
    """Make `tables/` match the current run, also if another run is committed meanwhile. Return that run's manifest."""
    current = output.current()
    while current:
        try:
            if not _copy_tables(output, current):
                break
        except FileNotFoundError, OctdxError:
            if output.current() == current:  # or else the run was replaced, and pruned
                raise
        copied, current = current, output.current()
        if current == copied:
            break
    return current


def write_status(output: CohortOutput, outcome: Outcome, current: Manifest | None = None) -> None:
    """Record how a cohort's run went. Giving the `current` run saves asking the store for it."""
    if current is None:
        with suppress(OctdxError):  # an analyst must see a failure even when the current run is what is damaged
            current = output.current()
    row = {
        "outcome": outcome.state.value,
        "checked_at": datetime.now(UTC),
        "detail": outcome.detail or None,
        "source_file": outcome.failed_file or next((file.url for file in outcome.held), None),
    }
    writes = [
        partial(_write_status, output, row, current),
        partial(add_attempt, output, outcome, row | {"run_id": current and current.run_id}),
    ]
    if output.root.is_local:  # where `status` must come first, in case the disk is full
        for write in writes:
            write()
    else:
        concurrently(operator.call, writes)


def names_withdrawn(output: CohortOutput, withdrawn: WithdrawnList) -> bool:
    """Tell whether the file in `status` is named after someone who withdrew."""
    with suppress(FileNotFoundError):
        return any(are_named_after(withdrawn, output.table(STATUS.name).read_table()["source_file"].to_pylist()))
    return False


def blank_withdrawn_name(output: CohortOutput, withdrawn: WithdrawnList) -> None:
    """Take such a name out of `status`."""
    if names_withdrawn(output, withdrawn):
        file = output.table(STATUS.name)
        file.write_table(STATUS.conform(file.read_table(), source_file=None))


def point_status_at(output: CohortOutput, current: Manifest | None) -> None:
    """Name the current run in `status`, for a cohort whose input was not looked at. Its last outcome still stands."""
    try:
        (row,) = output.table(STATUS.name).read_table().to_pylist()
    except FileNotFoundError:
        return
    if current and current.run_id != row["run_id"]:
        _write_status(output, row, current)


def _copy_tables(output: CohortOutput, current: Manifest) -> bool:
    """Copy the tables that differ, `runs` last. Return whether there were any."""

    def is_copied(name: str) -> bool:
        return _is_copy(output.table(name), output.run_table(current.run_id, name))

    def copy(name: str) -> None:
        source = output.run_table(current.run_id, name)
        output.table(name).copy_from(source, current.sizes[source.name])

    copied = dict(zip(current.tables, concurrently(is_copied, current.tables), strict=True))
    if all(copied.values()):
        return False
    output.check_whole(current)
    first = [name for name in current.tables if not copied[name] and name not in _COPIED_LAST]
    if output.root.is_local:  # where copying several at once would only need more free space
        for name in first:
            copy(name)
    else:
        concurrently(copy, first)
    for name in _COPIED_LAST:
        if not copied.get(name, True):
            copy(name)
    return True


def _is_copy(table: Location, source: Location) -> bool:
    """Compare two Parquet files.

    In a store only their ends are compared, where the footer has the run's id and each column's offset. ETags cannot
    tell, since under SSE-KMS or after a multipart upload a copy's differs from its source's.
    """
    try:
        if table.is_local:
            filecmp.clear_cache()
            return filecmp.cmp(source.path, table.path, shallow=False)
        own, of_source = concurrently(lambda file: file.read(-_FOOTER_BYTES), [table, source])
        return own == of_source
    except FileNotFoundError:
        return False


def _write_status(output: CohortOutput, row: dict[str, Any], current: Manifest | None) -> None:
    of_run = {"run_id": current and current.run_id, "latest_exam_date": current and current.totals.latest_exam_date}
    file, status = output.table(STATUS.name), STATUS.from_records([row | of_run], cohort=output.cohort)
    try:
        file.write_table(status)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        # The old row's room may be all that there is, and no row is better than one that tells of an earlier success.
        file.remove()
        file.write_table(status)
