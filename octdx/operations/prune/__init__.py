"""Finds what an output no longer needs or may no longer hold, and deletes it. Nothing else in octdx deletes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import pyarrow as pa

from octdx.errors import OctdxError
from octdx.operations.prune.inventory import Holdings, path_in, take_inventory
from octdx.pipeline.failures import failing_safely
from octdx.pipeline.heartbeat import is_alive
from octdx.pipeline.observer import Observer
from octdx.pipeline.output import CohortOutput
from octdx.pipeline.pieces import DamagedPieceError, read_piece
from octdx.pipeline.run import withdraw_from
from octdx.pipeline.steps import images
from octdx.pipeline.tables import blank_withdrawn_name, copy_current_tables, names_withdrawn
from octdx.pipeline.withdrawal import count_withdrawn_scans, find_near_misses
from octdx.pipeline.withdrawn_list import WithdrawnList, check_sites_named
from octdx.programme import Programme
from octdx.schema.tables import RUNS
from octdx.storage import SMALL_FILE_BYTES, Location, StoredFile, concurrently, remembering_outages
from octdx.storage.arrow import read_arrow

HOLDS_WITHDRAWN = "holds a withdrawn person"
REPLACED = f"{HOLDS_WITHDRAWN}; a run without them is published first"
_RETIRED = (
    "is not in the programme, and was left as it is, with any withdrawn people in its old runs. Put it back, or delete "
    "it with `octdx prune`."
)


class Removal(NamedTuple):
    cohort: str | None  # None for drafts that may be any cohort's
    what: str
    why: str
    files: list[StoredFile]  # with their folders in an order that is safe to interrupt


class Pruning(NamedTuple):
    removals: list[Removal]
    left: dict[str, str]  # the cohorts that cannot be pruned now, and why
    warnings: list[str]


@failing_safely()
@remembering_outages()
def plan_pruning(programme: Programme, keep_runs: int = 1, keep_retired: bool = False) -> Pruning:
    """List what can be deleted, without changing anything. With `keep_retired`, only warn of cohorts that have left."""
    root, pruning = Location.of(programme.output), Pruning([], {}, [])
    cohorts, drafts = take_inventory(root)
    for name, held in sorted(cohorts.items()):
        if any(is_alive(marker.location) for marker in held.markers):
            pruning.left[name] = "It is being run. Prune again when that has finished."
        elif name not in programme.cohorts and keep_retired:
            pruning.warnings.append(f"Cohort {name} {_RETIRED}")
        elif name not in programme.cohorts:
            pruning.removals.append(Removal(name, "every table, run and piece", "left the programme", held.everything))
        else:
            try:
                with failing_safely():
                    check_sites_named(programme, name)
                    output = CohortOutput(root, name)
                    found = list(_removals(output, held, programme.withdrawn, keep_runs))
                    near_misses = find_near_misses(output, programme.withdrawn)
                pruning.warnings.extend(f"Cohort {name}: {finding.message}" for finding in near_misses)
                pruning.removals.extend(found)
            except OctdxError as error:
                pruning.left[name] = str(error)
    if drafts and not any(is_alive(marker.location) for held in cohorts.values() for marker in held.markers):
        pruning.removals.append(Removal(None, "drafts of tables", "left by a killed run", drafts))
    return pruning


@failing_safely()
@remembering_outages()
def prune(programme: Programme, shown: Pruning, keep_runs: int = 1, keep_retired: bool = False) -> Pruning:
    """Delete what was shown and can still go: runs may have come and gone while the user read the list."""
    root, failed = Location.of(programme.output), {}
    for name in (name for name in programme.cohorts if any(each.cohort == name for each in shown.removals)):
        try:
            with failing_safely():
                if any(each.cohort == name and each.why == REPLACED for each in shown.removals):
                    withdrawal = withdraw_from(programme, name, Observer())
                    if withdrawal and withdrawal.error:
                        raise OctdxError(withdrawal.detail)
                output = CohortOutput(root, name)
                current = copy_current_tables(output)  # a killed run may have left an older run's tables
                blank_withdrawn_name(output, WithdrawnList.read_for_run(programme.withdrawn, current))
        except OctdxError as error:
            failed[name] = str(error)
    agreed = {file.location for each in shown.removals for file in each.files}
    now = plan_pruning(programme, keep_runs, keep_retired)
    done = Pruning([], shown.left | now.left | failed, now.warnings)
    for each in now.removals:
        files = [file for file in each.files if file.location in agreed]
        if each.cohort and (each.why == REPLACED or len(files) < len(each.files)):
            done.left.setdefault(each.cohort, "It changed after the list was made. Prune again.")
        elif each.cohort not in failed:
            _delete(files, root)
            done.removals.append(each._replace(files=files))
    return done


def _delete(files: list[StoredFile], root: Location) -> None:
    """Delete files all at once within each of the output's folders, and one such folder after the other."""
    for _, together in groupby(files, key=lambda file: path_in(root, file).partition("/")[0]):
        concurrently(lambda file: file.location.remove(empty_folders_below=root), together)


def _removals(output: CohortOutput, held: Holdings, listed: str | None, keep_runs: int) -> Iterator[Removal]:
    current = output.current()
    withdrawn, history = WithdrawnList.read_for_run(listed, current), []
    if current:
        output.check_whole(current)  # or else an older run may be all that is left
        history = output.run_table(current.run_id, RUNS.name).read_table()["run_id"].to_pylist()
        if is_replaced := any(count_withdrawn_scans(output, current, withdrawn)):
            history.append("the run without them")
    elif held.results:
        raise OctdxError(f"It has tables but no {output.pointer}. Run it, and prune again.")
    for run_id, files in sorted(held.runs.items()):
        if current and run_id == current.run_id:
            why = REPLACED if is_replaced else None
        elif run_id not in history:
            why = "never published, or not in the history"
        elif run_id not in history[-keep_runs:]:
            why = "old"
        else:
            why = _reason_to_remove_run(output, run_id, listed)
        if why:
            yield Removal(output.cohort, f"run {run_id}", why, files)
    pieces, in_use = defaultdict(list), current.input.index.work_files if current else set()
    for together in _a_few_at_a_time(held.pieces):
        reasons = concurrently(lambda file: _reason_to_remove_piece(file.location, in_use, withdrawn), together)
        for file, why in zip(together, reasons, strict=True):
            pieces[why].append(file)
    for why, files in pieces.items():
        if why:
            yield Removal(output.cohort, "scored pieces", why, files)
    if withdrawn and names_withdrawn(output, withdrawn):
        yield Removal(output.cohort, "the file's name in `status`", HOLDS_WITHDRAWN, [])
    if leftovers := [*held.leftovers, *held.markers]:
        yield Removal(output.cohort, "drafts and markers", "left by a killed run", leftovers)


def _a_few_at_a_time(files: list[StoredFile]) -> list[list[StoredFile]]:
    """Group the files that may be read at once: all the small ones, and each large one alone, to bound the memory."""
    small = [file for file in files if file.size <= SMALL_FILE_BYTES]
    return [small, *([file] for file in files if file.size > SMALL_FILE_BYTES)]


def _reason_to_remove_run(output: CohortOutput, run_id: str, listed: str | None) -> str | None:
    try:
        manifest = output.read_manifest(run_id)
        holds = any(count_withdrawn_scans(output, manifest, WithdrawnList.read_for_run(listed, manifest)))
    except FileNotFoundError, ValueError:
        return "damaged"
    return HOLDS_WITHDRAWN if holds else None


def _reason_to_remove_piece(file: Location, in_use: set[str], withdrawn: WithdrawnList) -> str | None:
    if file.name not in in_use:
        return "not used by the current run"
    if not withdrawn:
        return None
    try:
        rows = read_arrow(file, ["person_id"]) if file.name.endswith(images.SUFFIX) else read_piece(file)[1]
    except DamagedPieceError, pa.ArrowInvalid:
        return "damaged"
    return HOLDS_WITHDRAWN if withdrawn.includes_any(rows["person_id"]) else None
