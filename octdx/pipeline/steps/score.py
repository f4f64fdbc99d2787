"""Step 2, on workers: reads and measures each piece that has not been scored, and leaves its rows in `work/`."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import OctdxError
from octdx.inputs.file_checks import RowCount, count_rows
from octdx.inputs.formats import naming_failures
from octdx.inputs.images.looking import Look, look_now
from octdx.inputs.reader import Reader
from octdx.inputs.small_files import SmallFiles
from octdx.pipeline.context import ScoringRun, StepRunner
from octdx.pipeline.failures import catching_file_errors, expecting_no_change, file_changed
from octdx.pipeline.file_states import FileStates, add_up_files, describe_held, record_failure
from octdx.pipeline.findings import NEAR_MISS, Finding, FindingKind
from octdx.pipeline.manifest import FileReceipt, InputRecord, PieceReceipt
from octdx.pipeline.pieces import DamagedPieceError, fingerprint_in, read_piece, write_piece
from octdx.pipeline.steps.carry import NOTHING, carried_digest, find_outdated, origins_in
from octdx.pipeline.steps.images import look_up_reduced, reduce_images, still_to_reduce
from octdx.pipeline.steps.plan import FileSlice, Piece, Plan, file_key
from octdx.pipeline.withdrawn_list import hash_ids
from octdx.schema.rows import MARKS
from octdx.schema.scans import Scans, as_array
from octdx.scoring.carrying import with_carried
from octdx.scoring.measuring import measure_scans
from octdx.stats.disclosure import disclose
from octdx.storage import SMALL_FILE_BYTES, Location, StoredFile, concurrently, list_all

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class ScoredInput:
    """A receipt for each of the plan's pieces, and the files among them that are held."""

    plan: Plan
    receipts: list[PieceReceipt]  # in the plan's order
    stored: Mapping[str, list[str]]  # the files that `work/` held at the start, by their fingerprints
    fresh: frozenset[str]  # the fingerprints of the pieces that this run has scored
    held: Mapping[str, OctdxError] = field(default_factory=dict)  # by URL
    doubtful: Collection[str] = ()  # of those, the ones that the file checks refused

    @property
    def run(self) -> ScoringRun:
        return self.plan.run

    def file_receipts(self) -> Iterator[tuple[str, str, FileReceipt]]:
        """Yield the source, the URL and the receipt of each file, or part of one."""
        for piece, receipt in zip(self.plan.pieces, self.receipts, strict=True):
            for own, of_file in zip(piece.slices, receipt.files, strict=True):
                yield piece.source, own.file.location.url, of_file

    @cached_property
    def files(self) -> FileStates:
        return FileStates(add_up_files(self.file_receipts()), self.plan.left_out, self.held)

    @cached_property
    def record(self) -> InputRecord:
        """What the manifest will say of the input."""
        plan, receipts, files = self.plan, self.receipts, self.files
        warnings = dict.fromkeys(each for source in self.run.sources.values() for each in source.reader.warnings())
        index = {
            "lists_digest": plan.lists_digest,
            "receipts": receipts,
            "images": [image.name for image in plan.images],
            "held": [files.scored[url].key for url in self.held],
            "doubtful": [files.scored[url].key for url in self.doubtful],
        }
        return InputRecord(
            rows_read=sum(file.rows for file in files.read),
            pieces_scored=len(self.fresh),
            pieces_reused=len(receipts) - len(self.fresh),
            index=plan.index.model_copy(update=index),
            sources_digest=None if any(map(_store_refused, receipts)) else plan.digest,
            contents_digest=plan.digest_with([*(each.name for each in receipts if each.name), files.digest()]),
            findings=[
                *describe_held(self.held.values()),
                *(Finding(FindingKind.SIDE_TABLE, warning) for warning in warnings),
                *([NEAR_MISS] if any(receipt.has_near_miss for receipt in receipts) else []),
                *plan.findings,
            ],
        )


class _PieceTask(NamedTuple):
    piece: Piece
    stored: list[str]  # the files in `work/` with its fingerprint, of which one may still be right
    carried: pl.DataFrame | None = None  # the values that its scans take from others; None until they are known


def score(plan: Plan, steps: StepRunner, trust_index: bool = True) -> ScoredInput:
    """Get a receipt for every piece."""
    run = plan.run
    in_work = {file.location.name: file.size for file in list_all(run.output.work)}
    if batches := still_to_reduce(plan.images, in_work):
        steps.map("images", reduce_images, run, batches)

    receipts = _indexed_receipts(plan, in_work) if trust_index else {}
    stored = defaultdict(list)
    for name in in_work:
        stored[fingerprint_in(name)].append(name)
    tasks = [_PieceTask(piece, stored[piece.fingerprint]) for piece in plan.pieces if piece.fingerprint not in receipts]
    done = steps.map("score", _score_or_reuse, run, tasks)
    receipts |= {receipt.fingerprint: receipt for receipt, _ in done}
    fresh = frozenset(receipt.fingerprint for receipt, is_reused in done if not is_reused)
    log.info("Pieces: %s scored, %s reused.", disclose(len(fresh)), disclose(len(plan.pieces) - len(fresh)))
    return ScoredInput(plan, [receipts[piece.fingerprint] for piece in plan.pieces], stored, fresh)


def carry_values(scored: ScoredInput, steps: StepRunner) -> ScoredInput:
    """Score again the pieces whose scans take other values from their people's other scans. Held files give none."""
    run = scored.run
    if not (outdated := find_outdated(run.output.work, scored.receipts, steps, list(scored.held))):
        return scored
    again = [piece for piece in scored.plan.pieces if piece.fingerprint in outdated]
    tasks = [_PieceTask(piece, scored.stored[piece.fingerprint], outdated[piece.fingerprint]) for piece in again]
    done = steps.map("score again", _score_or_reuse, run, tasks)
    renewed = {receipt.fingerprint: receipt for receipt, _ in done}
    fresh = scored.fresh | {receipt.fingerprint for receipt, is_reused in done if not is_reused}
    return replace(scored, receipts=[renewed.get(each.fingerprint, each) for each in scored.receipts], fresh=fresh)


def _indexed_receipts(plan: Plan, in_work: dict[str, int]) -> dict[str, PieceReceipt]:
    """Take the current run's receipts as they are, unless the `withdrawn` list or a side table has changed since."""
    if plan.index.lists_digest != plan.lists_digest:
        return {}
    still_there = (each for each in plan.index.receipts if not each.name or in_work.get(each.name) == each.size)
    return {receipt.fingerprint: receipt for receipt in still_there if not _store_refused(receipt)}


def _store_refused(receipt: PieceReceipt) -> bool:
    return any(failure.is_of_store for failure in receipt.failures)


def _score_or_reuse(run: ScoringRun, task: _PieceTask) -> tuple[PieceReceipt, bool]:
    """Give a piece's receipt, and whether a stored file could be reused."""
    for name in task.stored:
        try:
            receipt, rows = read_piece(run.output.work / name)
        except DamagedPieceError:
            continue
        if receipt.failures:  # a side table may by now give the column that a file lacked
            continue
        if task.carried is not None and receipt.carried_digest != carried_digest(task.carried):
            continue
        is_up_to_date = receipt.people_digest == _people_digest(
            run, task.piece, rows
        ) and run.withdrawn.hashes.issuperset(receipt.left_out)
        if is_up_to_date and not run.withdrawn.with_other_ids(rows).includes_any(rows["person_id"]):
            return _noting_near_miss(run, receipt, rows), True
    return _score_piece(run, task.piece, NOTHING if task.carried is None else task.carried), False


def _score_piece(run: ScoringRun, piece: Piece, carried: pl.DataFrame) -> PieceReceipt:
    batches, failures = _measure_readable(run, piece, carried)
    if not batches:
        return PieceReceipt(
            source=piece.source, fingerprint=piece.fingerprint, files=_file_receipts(piece, [], failures)
        )
    rows, withdrawn = run.sources[piece.source].add_origin(pa.concat_tables(batches).combine_chunks()), []
    del batches  # so that no more than two copies of the rows are ever held
    left_out: set[int] = set()
    if (listed := run.withdrawn.with_other_ids(rows)).includes_any(rows["person_id"]):
        # Only a count of them stays. They count as valid, so that a withdrawal never makes a file mostly invalid.
        of_withdrawn = count_rows(rows.filter(listed.includes(rows["person_id"])))
        withdrawn = [RowCount(count.file, None, None, count.rows) for count in of_withdrawn]
        left_out = run.withdrawn.hashes_naming(rows)
        rows = listed.remove_from(rows)
    receipt = PieceReceipt(
        source=piece.source,
        fingerprint=piece.fingerprint,
        people_digest=_people_digest(run, piece, rows),
        left_out=sorted(left_out),
        named_by_code=hash_ids(listed.people.filter(pc.invert(run.withdrawn.includes(listed.people)))).tolist(),
        files=_file_receipts(piece, [*count_rows(rows), *withdrawn], failures),
        origins=origins_in(rows),
        carried_digest=carried_digest(carried),
    )
    return _noting_near_miss(run, write_piece(run.output.work, receipt, rows.drop_columns(MARKS.name)), rows)


def _measure_readable(
    run: ScoringRun, piece: Piece, carried: pl.DataFrame
) -> tuple[list[pa.Table], dict[FileSlice, OctdxError]]:
    """Measure a piece's files together. If one fails, measure each alone, to leave out only those that do."""
    with catching_file_errors() as caught:
        return list(filter(len, _measure(run, piece, carried))), {}
    for side in run.sources[piece.source].reader.sides:
        _ = side.table  # raises if the fault is a side table's
    if len(piece.slices) == 1:
        return [], {piece.slices[0]: caught[0]}
    alone = [_measure_readable(run, replace(piece, slices=(each,)), carried) for each in piece.slices]
    return [rows for batches, _ in alone for rows in batches], dict(chain(*(failed.items() for _, failed in alone)))


def _measure(run: ScoringRun, piece: Piece, carried: pl.DataFrame) -> Iterator[pa.Table]:
    source = run.sources[piece.source]

    def measure(scans: Scans) -> pa.Table:
        return measure_scans(source.bundle, with_carried(scans, carried))

    return map(measure, read_slices(source.reader, piece.slices, look_up_reduced(run, piece.images)))


def read_slices(reader: Reader, slices: Sequence[FileSlice], look: Look = look_now) -> Iterator[Scans]:
    """Yield the scans of a piece's files. Small ones are fetched and typed together."""
    small_files = SmallFiles()
    small = [each.file for each in slices if each.file.size <= SMALL_FILE_BYTES and not each.file.location.is_local]
    fetched = dict(zip(small, concurrently(_fetch, small), strict=True))
    for each in slices:
        if each.file not in fetched:
            with expecting_no_change(each.file):
                yield from reader.read_file(each.file.location, each.parts, look, small_files)
        elif in_memory := fetched[each.file]:
            yield from reader.read_file(in_memory, each.parts, look, small_files)
        else:
            raise file_changed(each.file)
    yield from small_files.scans()


def _fetch(file: StoredFile) -> Location | None:
    with naming_failures(file.location):
        return file.fetch()


def _file_receipts(
    piece: Piece, counts: Sequence[RowCount], failures: Mapping[FileSlice, OctdxError]
) -> list[FileReceipt]:
    by_file = defaultdict(list)
    for count in counts:
        by_file[count.file].append((count.reason, count.detail, count.rows, count.marks, count.site))
    return [
        FileReceipt(
            file_key(each.file),
            None if each.parts is None else (each.parts.start, each.parts.stop),
            by_file[each.file.location.url],
            record_failure(failures[each]) if each in failures else None,
        )
        for each in piece.slices
    ]


def _people_digest(run: ScoringRun, piece: Piece, rows: pa.Table) -> str:
    """Hash what a piece depends on that is not known until its people are."""
    return run.sources[piece.source].reader.joined_digest(as_array(rows["person_id"]))


def _noting_near_miss(run: ScoringRun, receipt: PieceReceipt, rows: pa.Table) -> PieceReceipt:
    return receipt.model_copy(update={"has_near_miss": run.withdrawn.nearly_includes_any(rows["person_id"])})
