"""Holds the new files that are unreadable, mostly invalid or implausible, so that the others can be published."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import ConfigurationError, OctdxError
from octdx.inputs.file_checks import COMPARED, FileChecks, FileName, RowCount, find_repeats
from octdx.pipeline.context import StepRunner
from octdx.pipeline.file_states import read_published, without_held
from octdx.pipeline.manifest import Manifest, PieceIndex, PieceReceipt
from octdx.pipeline.pieces import read_share
from octdx.pipeline.steps.score import ScoredInput, carry_values
from octdx.scoring.conflicts import CONFLICTS, Conflicts, find_conflicting
from octdx.scoring.shared_ids import IDENTIFYING, check_shared_ids, count_shared_ids
from octdx.storage import concurrently


@dataclass(frozen=True, repr=False)
class Holder:
    """Judges a run's files. Whether a refused one is held or fails its cohort depends on the current run."""

    current: Manifest | None
    accept_loss: bool
    steps: StepRunner

    def hold_unusable(self, scored: ScoredInput) -> ScoredInput:
        """Hold the files that could not be read, and those that the file checks refuse."""
        unreadable = {
            url: (ConfigurationError if receipt.failure.is_of_layout else OctdxError)(receipt.failure.message)
            for _, url, receipt in scored.file_receipts()
            if receipt.failure
        }
        return self.hold(scored, unreadable)

    def hold(self, scored: ScoredInput, errors: Mapping[str, OctdxError]) -> ScoredInput:
        """Hold these files too, given by their URLs, and judge the others without them."""
        scored = carry_values(_with_held(scored, errors), self.steps)
        checks = self._checks(scored)
        checks.check_side_tables()
        # The others are judged again, since they may have taken values from a refused file.
        while refused := {str(url): error for url, error in checks.find_refusals().items()}:
            scored = replace(_with_held(scored, refused), doubtful=[*scored.doubtful, *refused])
            checks = self._checks(scored := carry_values(scored, self.steps))
        self._check_may_hold(scored)
        if scored.held and not checks.files:
            raise _first_of(list(scored.held.values()))
        checks.check_whole_input()
        return scored

    def find_conflicting(self, scored: ScoredInput, conflicts: Conflicts) -> dict[str, OctdxError]:
        """Give the error of each file that is to blame for many identity conflicts, which only assembly shows."""
        if not conflicts:
            return {}
        published, _ = self._known_files(scored)
        return dict.fromkeys(find_conflicting(conflicts, _row_counts(scored), published), ConfigurationError(CONFLICTS))

    def _known_files(self, scored: ScoredInput) -> tuple[set[str], set[str]]:
        """Name the unchanged files that the current run published, and those that its file checks refused."""
        files, index = scored.files.scored, self.current.input.index if self.current else PieceIndex()
        were_read = {each.key for receipt in index.receipts for each in receipt.files} - {*index.held}
        were_refused = {*index.doubtful}
        return (
            {url for url in files if files[url].key in were_read},
            {url for url in files if files[url].key in were_refused},
        )

    def _checks(self, scored: ScoredInput) -> FileChecks:
        files, counts = scored.files.scored, _row_counts(scored)
        published, were_refused = self._known_files(scored)
        sources: dict[FileName, str] = {url: file.source for url, file in files.items()}
        repeats = _count_repeats(scored, counts, published)
        return FileChecks(scored.run.condition, counts, sources, published, were_refused, repeats)

    def _check_may_hold(self, scored: ScoredInput) -> None:
        """Fail if there is no current run, or if it has scans from a held file."""
        if not scored.held:
            return
        if not self.current:
            raise _first_of(list(scored.held.values()))
        if not self.accept_loss and (lost := scored.held.keys() & read_published(scored.run.output, self.current)):
            # Nothing carries across a doubtful id, so another source's ids can leave a sound file without biometry.
            if len(scored.run.sources) > 1 and any(each.name for each in scored.receipts):
                check_shared_ids([count_shared_ids(_read_columns(scored, IDENTIFYING))])
            raise _first_of([_of_published(scored.held[url]) for url in sorted(lost)])


def _with_held(scored: ScoredInput, errors: Mapping[str, OctdxError]) -> ScoredInput:
    def named(url: str, error: OctdxError) -> OctdxError:
        source = f"Source {scored.files.scored[url].source}: " if len(scored.run.sources) > 1 else ""
        return type(error)(f"{source}{error}", url)

    return replace(scored, held={**scored.held, **{url: named(url, errors[url]) for url in sorted(errors)}})


def _row_counts(scored: ScoredInput) -> list[RowCount]:
    receipts = ((url, receipt) for _, url, receipt in scored.file_receipts() if url not in scored.held)
    return [RowCount(url, *count) for url, receipt in receipts for count in receipt.row_counts]


def _read_columns(scored: ScoredInput, names: Collection[str]) -> pa.Table:
    """Read a few columns of all the scans that are not held."""

    def read(piece: PieceReceipt) -> pa.Table:
        rows = read_share(scored.run.output.work, piece, 0, 1)
        return rows.select([name for name in rows.column_names if name in names or name == "source_file"])

    parts = concurrently(read, [receipt for receipt in scored.receipts if receipt.name])
    return without_held(pa.concat_tables(parts, promote_options="default"), scored.held)


def _count_repeats(
    scored: ScoredInput, counts: Sequence[RowCount], published: Collection[str]
) -> Counter[FileName] | None:
    """Count each file's scans that repeat an exam of any file, if some column that may tell them apart is unread.

    A published file is compared only with other published ones, so that a newcomer takes the blame.
    """
    if not any(each.has_unread_column for each in counts):
        return None
    rows = _read_columns(scored, COMPARED)

    def repeats_among(scans: pa.Table) -> Counter[FileName]:
        return Counter(scans["source_file"].filter(find_repeats(scans)).cast(pa.string()).to_pylist())

    is_published = pc.is_in(rows["source_file"], pa.array(list(published), pa.string()))
    of_new = {file: scans for file, scans in repeats_among(rows).items() if file not in published}
    return repeats_among(rows.filter(is_published)) + Counter(of_new)


def _of_published(error: OctdxError) -> OctdxError:
    return type(error)(
        f"{error}\nThe current run has scans from this file. To publish without them, run once with --accept-loss "
        "(accept_loss=true for the flow).",
        error.file,
    )


def _first_of(errors: Sequence[OctdxError]) -> OctdxError:
    errors[0].others = errors[1:]
    return errors[0]
