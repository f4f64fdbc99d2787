"""Reads training scans: whole if they are few, and else on the workers, which send back only what is asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import accumulate, chain, pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from octdx.inputs.reader import Reader
from octdx.operations.fit.memory import room_to_read
from octdx.pipeline.observer import Observer
from octdx.pipeline.workers import Workers
from octdx.schema.scans import Rejections, Scans
from octdx.scoring.carrying import changes_for, compared_columns, find_carried, with_carried

# Reads a piece of the files, or a frame. It gives the same batches each time.
type ReadPiece = Callable[[Reader], Iterator[Scans]]
type Screen = Callable[[Sequence[Scans]], None]


def read_whole(reader: Reader, pieces: Sequence[ReadPiece], most: float, observer: Observer) -> list[Scans] | None:
    """Read every scan in this process, or give up once there are more than `most`."""
    batches, rows = [], 0
    for done, read in enumerate(pieces, start=1):
        for scans in read(reader):
            batches.append(scans)
            if (rows := rows + len(scans)) > most:
                return None
        observer.progress(done, len(pieces))
    return batches


@dataclass(frozen=True, repr=False)
class _Piece:
    read: ReadPiece
    batch_rows: list[int]
    carried: pl.DataFrame  # the values that its scans take from their people's other scans

    def scans(self, reader: Reader) -> Iterator[Scans]:
        return map(partial(with_carried, carried=self.carried), self.read(reader))


class LargeInput:
    """Input whose profiles would not fit in memory. It is read three times: to outline, to screen, and to take.

    An outline is a batch of scans whose profiles are each cut down to their highest point, which shows if there is one.
    """

    def __init__(self, reader: Reader, pieces: Sequence[ReadPiece], workers: Workers, observer: Observer) -> None:
        self._reader, self._map = reader, partial(workers.map, observer=observer)
        nulls = cache(pa.nulls)
        by_piece = [[_restored(*each, nulls) for each in own] for own in self._map(_outline, reader, pieces)]
        compared = [[compared_columns(scans.table) for scans in own] for own in by_piece]
        carried = find_carried(pa.concat_tables(chain(*compared)))
        self._pieces, self.outlines = list[_Piece](), list[Scans]()
        for read, own, tables in zip(pieces, by_piece, compared, strict=True):
            if own:
                piece = _Piece(read, list(map(len, own)), changes_for(pa.concat_tables(tables), carried))
                self._pieces.append(piece)
                self.outlines += [with_carried(scans, piece.carried) for scans in own]

    def screen(self, screen: Screen) -> None:
        """Screen the whole scans, and note their rejections in the outlines."""
        found = chain(*self._map(_screen, (self._reader, screen), self._pieces))
        for outline, rejections in zip(self.outlines, found, strict=True):
            outline.rejections = rejections

    def take(self, wanted: np.ndarray) -> list[Scans]:
        """Return the whole scans of a mask over all the outlines. They must be usable ones."""
        masks = (wanted[start:end] for start, end in pairwise([0, *accumulate(map(len, self.outlines))]))
        tasks = [(piece, [next(masks) for _ in piece.batch_rows]) for piece in self._pieces]
        return list(chain(*self._map(_take, self._reader, tasks)))


def _outline(reader: Reader, read: ReadPiece) -> list[tuple[Scans, pa.Schema]]:
    """Outline a piece. Empty columns, as most are, would take as much memory as full ones, so they stay behind."""

    def outline(scans: Scans) -> tuple[Scans, pa.Schema]:
        filled = [name for name in scans.table.column_names if scans.table[name].null_count < len(scans)]
        highest = None if scans.series is None else np.fmax.reduce(scans.series, axis=1, keepdims=True)
        return replace(scans, table=scans.table.select(filled), series=highest), scans.table.schema

    with room_to_read():
        return list(map(outline, read(reader)))


def _restored(scans: Scans, schema: pa.Schema, nulls: Callable[[int, pa.DataType], pa.Array]) -> Scans:
    """Put back an outline's empty columns, as views of a few arrays that all outlines share."""
    filled, size = set(scans.table.column_names), 1 << len(scans).bit_length()
    columns = [
        scans.table[each.name] if each.name in filled else nulls(size, each.type)[: len(scans)] for each in schema
    ]
    return replace(scans, table=pa.table(columns, schema=schema))


def _screen(shared: tuple[Reader, Screen], piece: _Piece) -> list[Rejections]:
    reader, screen = shared

    def rejections_of(scans: Scans) -> Rejections:
        screen([scans])
        return scans.rejections

    with room_to_read():
        return list(map(rejections_of, piece.scans(reader)))


def _take(reader: Reader, task: tuple[_Piece, list[np.ndarray]]) -> list[Scans]:
    piece, masks = task
    with room_to_read():
        return list(map(_usable_rows, piece.scans(reader), masks, strict=True))


def _usable_rows(scans: Scans, rows: np.ndarray) -> Scans:
    return replace(
        scans,
        table=scans.table.filter(rows),
        series=None if scans.series is None else scans.series[rows],
        rejections=Rejections(int(rows.sum())),
        notes={code: mask[rows] for code, mask in scans.notes.items()},
        marks={},
    )
