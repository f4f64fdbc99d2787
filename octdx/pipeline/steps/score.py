"""Step 2, on workers: reads and measures each piece that has not been scored, and leaves its rows in `work/`."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.inputs.file_checks import RowCount, check_files, count_rows
from octdx.inputs.small_files import SmallFiles
from octdx.pipeline.context import ScoringRun, StepRunner
from octdx.pipeline.failures import expecting_no_change, file_changed
from octdx.pipeline.findings import NEAR_MISS, Finding, FindingKind
from octdx.pipeline.manifest import FileReceipt, InputRecord, PieceReceipt, digest
from octdx.pipeline.pieces import DamagedPieceError, fingerprint_in, read_piece, write_piece
from octdx.pipeline.steps.carry import NOTHING, carried_digest, find_outdated, origins_in
from octdx.pipeline.steps.images import look_up_reduced, reduce_images, still_to_reduce
from octdx.pipeline.steps.plan import Piece, Plan, file_key
from octdx.pipeline.withdrawn_list import hash_ids
from octdx.schema.rows import MARKS
from octdx.schema.scans import Scans, as_array
from octdx.scoring.carrying import with_carried
from octdx.scoring.measuring import measure_scans
from octdx.stats.disclosure import disclose
from octdx.storage import SMALL_FILE_BYTES, StoredFile, concurrently, list_all

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class ScoredInput:
    run: ScoringRun
    record: InputRecord  # its index has a receipt for each piece


class _PieceTask(NamedTuple):
    piece: Piece
    stored: list[str]  # the files in `work/` with its fingerprint, of which one may still be right
    carried: pl.DataFrame | None = None  # the values that its scans take from others; None until they are known


def score(plan: Plan, steps: StepRunner, trust_index: bool = True) -> ScoredInput:
    """Get a receipt for every piece, and check each file by its row counts."""
    run = plan.run
    in_work = {file.location.name: file.size for file in list_all(run.output.work)}
    images = [image for piece in plan.pieces for image in piece.images if image.files]
    if batches := still_to_reduce(images, in_work):
        steps.map("images", reduce_images, run, batches)

    receipts = _indexed_receipts(plan, in_work) if trust_index else {}
    stored = defaultdict(list)
    for name in in_work:
        stored[fingerprint_in(name)].append(name)
    tasks = [_PieceTask(piece, stored[piece.fingerprint]) for piece in plan.pieces if piece.fingerprint not in receipts]
    done = steps.map("score", _score_or_reuse, run, tasks)
    receipts |= {receipt.fingerprint: receipt for receipt, _ in done}
    outdated = find_outdated(run.output.work, [receipts[piece.fingerprint] for piece in plan.pieces], steps)
    if again := [piece for piece in plan.pieces if piece.fingerprint in outdated]:
        tasks = [_PieceTask(piece, stored[piece.fingerprint], outdated[piece.fingerprint]) for piece in again]
        done += steps.map("score again", _score_or_reuse, run, tasks)
        receipts |= {receipt.fingerprint: receipt for receipt, _ in done}
    in_order = [receipts[piece.fingerprint] for piece in plan.pieces]
    pieces_scored = len({receipt.fingerprint for receipt, is_reused in done if not is_reused})
    log.info("Pieces: %s scored, %s reused.", disclose(pieces_scored), disclose(len(in_order) - pieces_scored))

    rows_read = check_files(_row_counts(plan.pieces, in_order), run.condition)
    warnings = dict.fromkeys(warning for source in run.sources.values() for warning in source.reader.warnings())
    findings = [Finding(FindingKind.SIDE_TABLE, warning) for warning in warnings]
    index = {"lists_digest": plan.lists_digest, "receipts": in_order, "images": [image.name for image in images]}
    record = InputRecord(
        rows_read=rows_read,
        pieces_scored=pieces_scored,
        pieces_reused=len(in_order) - pieces_scored,
        index=plan.index.model_copy(update=index),
        sources_digest=plan.digest,
        contents_digest=plan.digest_with([receipt.name for receipt in in_order if receipt.name]),
        findings=[*findings, *([NEAR_MISS] if any(receipt.has_near_miss for receipt in in_order) else [])],
    )
    return ScoredInput(run, record)


def _indexed_receipts(plan: Plan, in_work: dict[str, int]) -> dict[str, PieceReceipt]:
    """Take the current run's receipts as they are, unless the `withdrawn` list or a side table has changed since."""
    if plan.index.lists_digest != plan.lists_digest:
        return {}
    still_there = (each for each in plan.index.receipts if not each.name or in_work.get(each.name) == each.size)
    return {receipt.fingerprint: receipt for receipt in still_there}


def _row_counts(pieces: Sequence[Piece], receipts: Sequence[PieceReceipt]) -> Iterator[RowCount]:
    for piece, receipt in zip(pieces, receipts, strict=True):
        for own, (_, _, counts) in zip(piece.slices, receipt.files, strict=True):
            yield from (RowCount(own.file.location.url, *count) for count in counts)


def _score_or_reuse(run: ScoringRun, task: _PieceTask) -> tuple[PieceReceipt, bool]:
    """Give a piece's receipt, and whether a stored file could be reused."""
    for name in task.stored:
        try:
            receipt, rows = read_piece(run.output.work / name)
        except DamagedPieceError:
            continue
        if task.carried is not None and receipt.carried_digest != carried_digest(task.carried):
            continue
        is_up_to_date = receipt.people_digest == _people_digest(run, task.piece, rows, receipt.list_length)
        if is_up_to_date and not run.withdrawn.with_other_ids(rows).includes_any(rows["person_id"]):
            return _noting_near_miss(run, receipt, rows), True
    return _score_piece(run, task.piece, NOTHING if task.carried is None else task.carried), False


def _score_piece(run: ScoringRun, piece: Piece, carried: pl.DataFrame) -> PieceReceipt:
    batches = list(filter(len, _measure(run, piece, carried)))
    if not batches:
        return PieceReceipt(source=piece.source, fingerprint=piece.fingerprint, files=_file_receipts(piece, []))
    rows, withdrawn = run.sources[piece.source].add_origin(pa.concat_tables(batches)), []
    del batches  # so that no more than two copies of the rows are ever held
    if (listed := run.withdrawn.with_other_ids(rows)).includes_any(rows["person_id"]):
        # Only a count of them stays. They count as valid, so that a withdrawal never makes a file mostly invalid.
        of_withdrawn = count_rows(rows.filter(listed.includes(rows["person_id"])))
        withdrawn = [RowCount(count.file, None, None, count.rows) for count in of_withdrawn]
        rows = listed.remove_from(rows)
    list_length = len(run.withdrawn) if withdrawn else 0
    receipt = PieceReceipt(
        source=piece.source,
        fingerprint=piece.fingerprint,
        people_digest=_people_digest(run, piece, rows, list_length),
        list_length=list_length,
        rows_withdrawn=sum(count.rows for count in withdrawn),
        named_by_code=hash_ids(listed.people.filter(pc.invert(run.withdrawn.includes(listed.people)))).tolist(),
        files=_file_receipts(piece, [*count_rows(rows), *withdrawn]),
        origins=origins_in(rows),
        carried_digest=carried_digest(carried),
    )
    return _noting_near_miss(run, write_piece(run.output.work, receipt, rows.drop_columns(MARKS.name)), rows)


def _measure(run: ScoringRun, piece: Piece, carried: pl.DataFrame) -> Iterator[pa.Table]:
    source = run.sources[piece.source]

    def measure(scans: Scans) -> pa.Table:
        return measure_scans(source.bundle, with_carried(scans, carried))

    look, small_files = look_up_reduced(run, piece.images), SmallFiles()
    small = [
        each.file for each in piece.slices if each.file.size <= SMALL_FILE_BYTES and not each.file.location.is_local
    ]
    fetched = dict(zip(small, concurrently(StoredFile.fetch, small), strict=True))
    for each in piece.slices:
        if each.file not in fetched:
            with expecting_no_change(each.file):
                yield from map(measure, source.reader.read_file(each.file.location, each.parts, look, small_files))
        elif in_memory := fetched[each.file]:
            yield from map(measure, source.reader.read_file(in_memory, each.parts, look, small_files))
        else:
            raise file_changed(each.file)
    yield from map(measure, small_files.scans())


def _file_receipts(piece: Piece, counts: Sequence[RowCount]) -> list[FileReceipt]:
    by_file = defaultdict(list)
    for count in counts:
        by_file[count.file].append((count.reason, count.detail, count.rows, count.marks))
    return [
        FileReceipt(
            file_key(each.file),
            None if each.parts is None else (each.parts.start, each.parts.stop),
            by_file[each.file.location.url],
        )
        for each in piece.slices
    ]


def _people_digest(run: ScoringRun, piece: Piece, rows: pa.Table, list_length: int) -> str:
    """Hash what a piece depends on that is not known until its people are."""
    joined = run.sources[piece.source].reader.joined_digest(as_array(rows["person_id"]))
    return digest([joined, run.withdrawn.digest(list_length)])


def _noting_near_miss(run: ScoringRun, receipt: PieceReceipt, rows: pa.Table) -> PieceReceipt:
    return receipt.model_copy(update={"has_near_miss": run.withdrawn.nearly_includes_any(rows["person_id"])})
