"""Working files that only octdx reads, in Arrow's own format: several times cheaper to pass on than Parquet."""

import json
from collections.abc import Sequence
from typing import IO, Any

import pyarrow as pa

from octdx.storage.location import Location

_CHEAPER_WHOLE = 1 << 20  # bytes: one request for these costs less than one for each part


def write_arrow(file: Location, schema: pa.Schema, batches: Sequence[pa.RecordBatch], about: Any = None) -> None:
    """`about` is any JSON, which `read_about` returns without reading the rows."""
    schema = schema.with_metadata({"about": json.dumps(about)})
    with file.replacing() as draft, pa.ipc.new_file(str(draft), schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def read_about(file: Location) -> Any:
    with _open(file) as stream:
        return json.loads(pa.ipc.open_file(stream).schema.metadata[b"about"])


def read_arrow(file: Location, batches: range | None = None, columns: Sequence[str] = ()) -> pa.Table:
    """Fetches only the batches and the columns that are asked for; all of them by default."""
    with _open(file) as stream:
        reader = pa.ipc.open_file(stream)
        if columns:
            fields = [reader.schema.get_field_index(name) for name in columns]
            reader = pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(included_fields=fields))
        wanted = range(reader.num_record_batches) if batches is None else batches
        return pa.Table.from_batches(map(reader.get_batch, wanted), reader.schema).replace_schema_metadata()


def _open(file: Location) -> IO[bytes]:
    if file.is_local:
        # Safe to map, unlike a user's file, because these are replaced whole and never changed in place.
        return pa.memory_map(file.path)
    stream: Any = file.open(read_ahead=False)
    return pa.BufferReader(stream.read()) if stream.size <= _CHEAPER_WHOLE else stream
