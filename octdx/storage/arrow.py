"""Reads and writes octdx's working files. Arrow's own format is several times cheaper to pass on than Parquet."""

from collections.abc import Sequence

import pyarrow as pa

from octdx.storage.location import Location


def read_whole(file: Location) -> pa.Buffer:
    """Fetch a file, or map it if it is local. That is safe, because these files are never changed in place."""
    if not file.is_local:
        return pa.py_buffer(file.read())
    with pa.memory_map(file.path) as stream:
        return stream.read_buffer()


def write_arrow(file: Location, table: pa.Table, durable: bool = False) -> None:
    with file.replacing(durable) as draft, pa.ipc.new_file(str(draft), table.schema) as writer:
        writer.write_table(table.combine_chunks())


def read_arrow(file: Location, columns: Sequence[str] = ()) -> pa.Table:
    """Read all columns in one request, or fetch only those that are asked for."""
    if file.is_local or not columns:
        table = pa.ipc.open_file(read_whole(file)).read_all()
        return table.select(columns) if columns else table
    with file.open(read_ahead=False) as stream:
        fields = list(map(pa.ipc.open_file(stream).schema.get_field_index, columns))
        return (
            pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(included_fields=fields)).read_all().select(columns)
        )
