"""Step 3, on workers: gathers each partition's people from every piece, and decides their results and referrals."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.inputs.images.sharing import IMAGE_DIGESTS, reject_shared_images, shared_images
from octdx.pipeline.comparison import Baseline, Comparison, compare, find_mistyped_in_seen
from octdx.pipeline.context import Run, ScoringRun, StepRunner
from octdx.pipeline.file_states import without_held
from octdx.pipeline.findings import Finding, describe_changed, describe_nearly_seen
from octdx.pipeline.manifest import InputRecord, PieceReceipt, Sites, WithdrawnRecord
from octdx.pipeline.partitions import StoredPartitions
from octdx.pipeline.pieces import count_shares, read_share
from octdx.pipeline.steps.score import ScoredInput
from octdx.pipeline.withdrawn_list import check_none_named_by_code, totals_of_withdrawn
from octdx.scoring.conflicts import Conflicts, count_conflicts
from octdx.scoring.contradictions import count_newly_changed, count_repeats, find_contradicting
from octdx.scoring.corrections import FileOrder
from octdx.scoring.deciding import decide_people
from octdx.scoring.shared_ids import check_shared_ids, count_shared_ids
from octdx.stats.totals import Totals
from octdx.storage import concurrently


@dataclass(frozen=True, repr=False)
class Assembly:
    """A run's stored partitions, and what its manifest will say of them."""

    run: Run
    partitions: StoredPartitions
    totals: Totals
    side_tables: list[str]
    withdrawn: WithdrawnRecord
    input: InputRecord
    files: pa.Table | None  # the `files` table so far; None if people are withdrawn from a run without one
    comparison: Comparison = field(default_factory=Comparison)  # with the current run
    findings: tuple[Finding, ...] = ()
    sites: Sites | None = None
    contradicting: Sequence[str] = ()  # files, which must be held before anything is published
    conflicts: Conflicts = field(default_factory=Counter)  # that the current run does not have


class _Assembling(NamedTuple):
    run: ScoringRun
    pieces: list[PieceReceipt]
    partitions: StoredPartitions
    named_by_code: list[int]  # hashes of withdrawn ids
    shared_images: np.ndarray  # the digests of images that several people name, who may be in different partitions
    baseline: Baseline | None
    held: list[str]  # files
    file_order: FileOrder


class _Counts(NamedTuple):
    """What a worker tells of a partition."""

    totals: Totals
    comparison: Comparison
    repeats: pl.DataFrame
    conflicts: Conflicts
    shared_ids: pl.DataFrame | None
    mistyped_in_seen: int


def assemble(scored: ScoredInput, steps: StepRunner, partition_rows: int, baseline: Baseline | None) -> Assembly:
    """Make as many partitions as the cohort's size calls for, and compare each with the current run."""
    run, index = scored.run, scored.record.index
    partitions = StoredPartitions(run.folder, count_shares(scored.record.rows_read, partition_rows))
    pieces = [receipt.model_copy(update={"files": []}) for receipt in index.receipts if receipt.name]  # to travel light
    shared = _find_shared_images(run, pieces, list(scored.held)) if index.images else np.empty(0, np.uint64)
    named_by_code = [each for receipt in index.receipts for each in receipt.named_by_code]
    files = (each.file for piece in scored.plan.pieces for each in piece.slices)
    order = FileOrder.of(files, (source.reader.layout for source in run.sources.values()))
    work = _Assembling(run, pieces, partitions, named_by_code, shared, baseline, list(scored.held), order)
    of_partitions, comparisons, repeats, conflicts, shared_ids, mistyped_in_seen = zip(
        *steps.map("assemble", _assemble_partition, work, range(len(partitions))), strict=True
    )
    # Before any file is held, since two people with one id also look like a file that contradicts another.
    check_shared_ids(each for each in shared_ids if each is not None)
    totals = sum(of_partitions, totals_of_withdrawn(sum(file.rows_withdrawn for file in scored.files.read)))
    sides = sorted({side.name for source in run.sources.values() for side in source.reader.sides})
    return Assembly(
        run,
        partitions,
        totals,
        sides,
        run.withdrawn.record(),
        scored.record,
        scored.files.table(),
        comparison=sum(comparisons, Comparison()),
        findings=(*describe_changed(count_newly_changed(repeats)), *describe_nearly_seen(sum(mistyped_in_seen))),
        contradicting=find_contradicting(repeats),
        conflicts=sum(conflicts, Counter()),
    )


def _assemble_partition(work: _Assembling, number: int) -> _Counts:
    rows = pa.concat_tables(
        concurrently(lambda piece: read_share(work.run.output.work, piece, number, len(work.partitions)), work.pieces),
        promote_options="permissive",  # each model measures its own columns
    ).combine_chunks()  # once, since taking any rows from chunks joins them all
    rows = work.file_order.reject_corrected(without_held(rows, work.held))
    check_none_named_by_code(rows, work.named_by_code)
    sources = [work.run.sources[name] for name in dict.fromkeys(piece.source for piece in work.pieces)]
    first, *others = {source.bundle.model_id: source.bundle for source in sources}.values()
    named = {name: each.reader.layout.device or each.bundle.device for name, each in work.run.sources.items()}
    devices = {name: device.casefold() for name, device in named.items() if device}
    partition = decide_people(
        first, reject_shared_images(rows, work.shared_images), work.run.latest_date, others, devices
    )
    earlier = work.baseline.read(number, len(work.partitions)) if work.baseline else None
    partition, comparison = compare(partition, work.run.seen, work.baseline, earlier)
    work.partitions.save(number, partition)
    references = (bundle.scorer.reference for bundle in (first, *others))
    # Of two scans of one eye and visit, one is always rejected.
    may_repeat = rows.filter(pc.is_in(rows["person_id"], pc.unique(partition.rejects["person_id"])))
    repeats = count_repeats(may_repeat, work.file_order, earlier.scans if earlier else None, references)
    conflicts = count_conflicts(partition.rejects, partition.scans, earlier.scans if earlier else None)
    shared_ids = count_shared_ids(rows) if len(sources) > 1 else None
    mistyped = find_mistyped_in_seen(partition, work.run.seen)
    return _Counts(Totals.of(partition), comparison, repeats, conflicts, shared_ids, len(mistyped))


def _find_shared_images(run: Run, pieces: list[PieceReceipt], held: list[str]) -> np.ndarray:
    def images_named(piece: PieceReceipt) -> pa.Table:
        rows = without_held(read_share(run.output.work, piece, 0, 1), held)
        return rows.select([name for name in ("person_id", IMAGE_DIGESTS) if name in rows.column_names])

    return shared_images(pa.concat_tables(map(images_named, pieces), promote_options="default"))
