"""What a run has made of each input file, and the `files` table that says so."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from octdx.errors import ConfigurationError, OctdxError, StoreRefusal
from octdx.inputs.file_checks import RowCount
from octdx.inputs.files import LeftOut
from octdx.pipeline.file_names import are_named_after
from octdx.pipeline.findings import Finding, FindingKind
from octdx.pipeline.manifest import FileReceipt, Manifest, ReadFailure, digest
from octdx.pipeline.output import CohortOutput
from octdx.pipeline.withdrawn_list import WithdrawnList
from octdx.schema.rows import Partition, to_frame
from octdx.schema.tables import FILES, HELD, READ

_CAUSES_TOLD = 3


class ScoredFile(NamedTuple):
    source: str
    key: str
    rows: int
    rows_withdrawn: int  # of those


class HeldFile(NamedTuple):
    url: str | None  # None if it is named after someone who withdrew
    detail: str


@dataclass(frozen=True, repr=False)
class FileStates:
    """Each file that a run's input names, by its URL."""

    scored: Mapping[str, ScoredFile] = field(default_factory=dict)
    left_out: Mapping[str, tuple[str, LeftOut]] = field(default_factory=dict)  # with its source
    held: Mapping[str, OctdxError] = field(default_factory=dict)  # of the scored ones

    @property
    def read(self) -> list[ScoredFile]:
        return [file for url, file in self.scored.items() if url not in self.held]

    def digest(self) -> str:
        return digest([(file.key, str(self.held.get(url))) for url, file in self.scored.items()])

    def table(self) -> pa.Table:
        """Make the `files` table, as far as it is known before the scans are chosen."""
        rows = [
            {"source": source, "source_file": url, "state": state, "detail": detail, "rows_read": 0}
            for url, (source, (state, detail)) in self.left_out.items()
        ]
        for url, file in self.scored.items():
            held = {"state": HELD, "detail": str(self.held.get(url)), "rows_read": 0, "rows_held": file.rows or None}
            own = held if url in self.held else {"state": READ, "rows_read": file.rows}
            rows.append({"source": file.source, "source_file": url, **own})
        return FILES.from_records(rows).sort_by("source_file")


def add_up_files(receipts: Iterable[tuple[str, str, FileReceipt]]) -> dict[str, ScoredFile]:
    """Add up each file's parts, which come with their source and URL."""
    files: dict[str, ScoredFile] = {}
    for source, url, receipt in receipts:
        counts = [RowCount(url, *count) for count in receipt.row_counts]
        earlier = files.get(url, ScoredFile(source, receipt.key, 0, 0))
        files[url] = earlier._replace(
            rows=earlier.rows + sum(each.rows for each in counts),
            rows_withdrawn=earlier.rows_withdrawn + sum(each.rows for each in counts if each.marks is None),
        )
    return files


def record_failure(error: OctdxError) -> ReadFailure:
    return ReadFailure(str(error), isinstance(error, ConfigurationError), isinstance(error, StoreRefusal))


def describe_held(errors: Collection[OctdxError]) -> list[Finding]:
    """Tell the commonest causes, and no file's name."""
    causes = [cause for cause, _ in Counter(map(str, errors)).most_common(_CAUSES_TOLD)]
    summary = "Some input files are held, and none of their scans is published. The `files` table names each."
    return [Finding(FindingKind.HELD_FILES, "\n".join([summary, *causes]))] if errors else []


def without_held(rows: pa.Table, held: Collection[str]) -> pa.Table:
    """Drop the rows of held files. They stay in their pieces, so that holding never depends on how those are cut."""
    if not held:
        return rows
    kept = rows.filter(pc.invert(pc.is_in(rows["source_file"], pa.array(list(held), pa.string()))))
    # The dictionary would still hold their names.
    names = kept["source_file"].cast(pa.string()).dictionary_encode()
    return kept.set_column(kept.column_names.index("source_file"), "source_file", names)


def complete_files(files: pa.Table, partitions: Iterable[Partition], withdrawn: WithdrawnList) -> pa.Table:
    """Count each file's used scans. Blank the name of a file that is only about people who withdrew."""
    counts = pl.concat(map(_count_scans, partitions)).group_by("source_file").sum()
    is_named_after = _is_named_after(files, withdrawn)
    is_of_withdrawn = pl.col("used").is_null() & ((pl.col("rows_read") > 0) | is_named_after)
    return (
        pl.DataFrame(files)
        .join(counts, on="source_file", how="left", maintain_order="left")
        .with_columns(source_file=pl.when(~is_of_withdrawn).then("source_file"), rows_used=pl.col("used").fill_null(0))
        .to_arrow()
    )


def count_named_after(output: CohortOutput, run: Manifest, withdrawn: WithdrawnList) -> int:
    """Count a run's files that gave no scan, and are named after someone who withdrew."""
    files = read_files(output, run)
    return int(_is_named_after(files, withdrawn).sum()) if files else 0


def _is_named_after(files: pa.Table, withdrawn: WithdrawnList) -> pl.Series:
    """Judge by name the files that gave no scan. The scans of the others show whose they are."""
    unread = pc.if_else(pc.equal(files["rows_read"], 0), files["source_file"], None)
    return pl.Series(are_named_after(withdrawn, unread.to_pylist()), dtype=pl.Boolean)


def _count_scans(partition: Partition) -> pl.DataFrame:
    """Count each file's scans, less its rejects."""
    signed = (
        to_frame(rows, ["source_file"]).group_by("source_file").agg(used=sign * pl.len().cast(pl.Int64))
        for rows, sign in ((partition.scans, 1), (partition.rejects, -1))
    )
    return pl.concat(signed)


def read_files(output: CohortOutput, run: Manifest) -> pa.Table | None:
    """Read a run's `files` table, if it has one."""
    return output.run_table(run.run_id, FILES.name).read_table() if FILES.name in run.tables else None


def read_held(output: CohortOutput, run: Manifest) -> list[HeldFile]:
    return held_in(files) if (files := read_files(output, run)) else []


def held_in(files: pa.Table) -> list[HeldFile]:
    held = files.filter(pc.equal(files["state"], HELD)).to_pylist()
    return [HeldFile(row["source_file"], row["detail"]) for row in held]


def read_published(output: CohortOutput, run: Manifest) -> set[str]:
    """Name the files that a run has scans from."""
    if not output.is_whole(run):
        return set()
    if files := read_files(output, run):
        return set(files.filter(pc.field("rows_read") > 0)["source_file"].to_pylist())
    partitions = output.partitions(run)
    results = (partitions.load_columns(number, "results", ["source_file"]) for number in range(len(partitions)))
    return {url for rows in results for url in pc.unique(rows["source_file"].cast(pa.string())).to_pylist()}
