"""One cohort's night: plans, scores and assembles its input, unless the current run already holds it."""

import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from octdx.errors import OctdxError
from octdx.inputs.files import find_inputs
from octdx.pipeline.job import Job
from octdx.pipeline.observer import Observer
from octdx.pipeline.output import Manifest, digest
from octdx.pipeline.steps.assemble import PARTITION_ROWS, Assembly, Partition, assemble_partition, bucket_ranges
from octdx.pipeline.steps.images import reduce_images, still_to_reduce
from octdx.pipeline.steps.outdated import Outdated
from octdx.pipeline.steps.plan import PIECE_BYTES, Piece, plan, sources_digest
from octdx.pipeline.steps.release import Origin, release
from octdx.pipeline.steps.score import score_piece
from octdx.pipeline.summary import RunSummary, count_notes, warn_of_other_formats
from octdx.pipeline.withdrawal import count_withdrawn
from octdx.pipeline.withdrawn_list import NEAR_MISS, SHORTENED, Withdrawn
from octdx.pipeline.workers.cluster import Cluster
from octdx.programme import Cohort
from octdx.scoring.checks import check_files, check_loss, check_matches, check_not_emptied

REPLAN_PAUSES = (0, 5, 20)  # seconds, for an export that is still being written


@dataclass(frozen=True)
class Options:
    observer: Observer = field(default_factory=Observer)
    accept_loss: bool = False
    piece_bytes: int = PIECE_BYTES
    partition_rows: int = PARTITION_ROWS


def score_night(job: Job, cohort: Cohort, listed: str | None, cluster: Cluster, options: Options) -> RunSummary:
    before = job.output.current()
    if before and not options.accept_loss:
        same_ids = before.get("id_layout") == job.withdrawn.id_layout
        if (job.withdrawn if same_ids else Withdrawn.read_for_run(listed, before)).has_lost_since(before):
            raise OctdxError(SHORTENED, listed)
    for pause in REPLAN_PAUSES:
        try:
            return _plan_and_score(job, cohort, before, cluster, options)
        except OctdxError as error:
            if not isinstance(error, Outdated) and not any(file.has_changed() for file in job.side_files):
                raise
        time.sleep(pause)
        job = job.listed_again()
    return _plan_and_score(job, cohort, before, cluster, options)


def _plan_and_score(
    job: Job, cohort: Cohort, before: Manifest | None, cluster: Cluster, options: Options
) -> RunSummary:
    def find_pieces() -> tuple[list[Piece], int]:
        inputs = find_inputs(cohort.input, cohort.exclude, job.output.own_folders, job.condition.images)
        return plan(job, inputs.files, options.piece_bytes), inputs.passed_over

    pieces, passed_over = options.observer.step("plan", find_pieces)
    return _score(job, pieces, before, cluster, options).warned(*warn_of_other_formats(passed_over))


def _score(job: Job, pieces: list[Piece], before: Manifest | None, cluster: Cluster, options: Options) -> RunSummary:
    observer = options.observer
    digests = {"sources": sources_digest(job, pieces)}
    if unchanged := _unchanged(job, digests):
        return unchanged
    images = [each for piece in pieces for each in piece.images]
    if images and (tasks := still_to_reduce(images, set(job.output.piece_names()))):
        observer.step("images", partial(cluster.map, reduce_images, job, tasks, observer))
    receipts = observer.step("score", partial(cluster.map, score_piece, job, pieces, observer))
    rows_read = check_files((each for receipt in receipts for each in receipt.tallies), job.condition)
    names = [each.name for each in receipts if each.name]
    warnings = job.reader.warnings() + ([NEAR_MISS] if any(each.near_miss for each in receipts) else [])
    # The sources may have changed only for people who are not in this cohort.
    digests["contents"] = digest([names, job.analysis.to_json()])
    if unchanged := _unchanged(job, digests, input_warnings=warnings):
        return unchanged

    rows_withdrawn = sum(each.withdrawn for each in receipts)
    if baseline := None if options.accept_loss else before:
        leaving = count_withdrawn(job.output, baseline, job.withdrawn)
        # An export is meant to lose the rows of people who withdraw.
        erased = max(0, baseline.get("rows_withdrawn", 0) + sum(leaving) - rows_withdrawn)
        check_loss(rows_read, baseline["rows_read"] - erased)
    partitions = [Partition(buckets, names) for buckets in bucket_ranges(rows_read, options.partition_rows)]
    parts = observer.step("assemble", partial(cluster.map, assemble_partition, job, partitions, observer))
    assembly = Assembly(parts, rows_withdrawn)
    matched = _matched(job, assembly)
    if baseline:
        check_not_emptied(sum(part.rows_used for part in parts), baseline["rows_used"] - leaving.used)
        for name, count in matched.items():
            check_matches(name, count, baseline.get("matched", {}).get(name, 0) - leaving.used)

    def may_replace(current: str) -> bool:
        # Comparing only with a run that is new since the start keeps one wrong clock from blocking every later run.
        return current < job.run_id or current == (before and before["run_id"])

    reused = sum(each.reused for each in receipts)
    facts: dict[str, Any] = {"rows_read": rows_read, "pieces_scored": len(receipts) - reused, "pieces_reused": reused}
    facts |= job.withdrawn.facts() | {"matched": matched}
    origin = Origin(facts, [*names, *(each.name for each in images if each.files)], may_replace, digests, warnings)
    return release(job, assembly, origin, cluster, observer)


def _matched(job: Job, assembly: Assembly) -> dict[str, int]:
    """The results that each side table has a row for."""
    if not job.reader.sides:
        return {}
    counts = count_notes(notes := assembly.column("notes"))
    return {side.name: len(notes) - counts[f"{side.name}_unmatched"] for side in job.reader.sides}


def _unchanged(job: Job, digests: dict[str, str], **tonight: list[str]) -> RunSummary | None:
    """The current run, if it was made from the same. It passed the checks then, and so would again."""
    current = job.output.current() or {}
    if job.withdrawn.has_lost_since(current):  # which was accepted, and only a new run records that
        return None
    known = current.get("digests", {})
    if any(value == known.get(name) for name, value in digests.items()) and job.output.is_whole(current):
        return RunSummary.of_unchanged(job.output, job.condition, current | {"summary": current["summary"] | tonight})
    return None
