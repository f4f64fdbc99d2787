"""Working files that only octdx reads, in Arrow's own format: several times cheaper to pass on than Parquet."""

import json
from collections.abc import Sequence
from typing import IO, Any

import pyarrow as pa

from octdx.storage.location import Location


def encode_arrow(schema: pa.Schema, batches: Sequence[pa.RecordBatch], about: Any) -> pa.Buffer:
    """Encode the batches as one Arrow file, with `about`, which is any JSON, beside the rows."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, schema.with_metadata({"about": json.dumps(about)})) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return sink.getvalue()


def decode_arrow(data: pa.Buffer) -> tuple[pa.Table, Any]:
    table = pa.ipc.open_file(data).read_all()
    return table, json.loads(table.schema.metadata[b"about"])


def read_whole(file: Location) -> pa.Buffer:
    if not file.is_local:
        return pa.py_buffer(file.read())
    with pa.memory_map(file.path) as stream:
        return stream.read_buffer()


def write_arrow(file: Location, table: pa.Table) -> None:
    with file.replacing(durable=False) as draft, pa.ipc.new_file(str(draft), table.schema) as writer:
        writer.write_table(table.combine_chunks())


def read_arrow(
    file: Location, batches: range | None = None, columns: Sequence[str] = (), most: bool = False
) -> pa.Table:
    """Fetch only the batches and the columns that are asked for, which by default are all.

    `most` says that those are much of the file, which one request then fetches sooner than one for each batch.
    """
    with pa.BufferReader(read_whole(file)) if most else _open(file) as stream:
        reader = pa.ipc.open_file(stream)
        if columns and not file.is_local:  # which would copy them out of a mapped file
            fields = [reader.schema.get_field_index(name) for name in columns]
            reader = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(included_fields=fields))
        wanted = range(reader.num_record_batches) if batches is None else batches
        table = pa.Table.from_batches(map(reader.get_batch, wanted), reader.schema).replace_schema_metadata()
    return table.select(columns) if columns else table


def _open(file: Location) -> IO[bytes]:
    if file.is_local:
        # Safe to map, unlike a user's file, because these are replaced whole and never changed in place.
        return pa.memory_map(file.path)
    return file.open(read_ahead=False)
