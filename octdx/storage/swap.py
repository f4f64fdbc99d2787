"""Replaces a small file only if nobody else has: of two writers at once, one wins and the other is told."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from octdx.storage.location import Location


def swap(file: Location, old: bytes | None, new: bytes) -> bool:
    """`old` is None for a file that must not exist yet."""
    if file.is_s3:
        with suppress(OSError):
            condition = {"IfNoneMatch": "*"} if old is None else {"IfMatch": file.fs.info(file.path)["ETag"]}
            if file.read_if_there() == old:
                bucket, key, _ = file.fs.split_path(file.path)
                file.fs.call_s3("put_object", Bucket=bucket, Key=key, Body=new, **condition)
                return True
        # Either another writer won, or only the answer was lost, or the store does not know conditions.
    with _locked(file.parent):
        if (found := file.read_if_there()) == old:
            file.write(new)
    return found in (old, new)


@contextmanager
def _locked(folder: Location) -> Iterator[None]:
    """As far as the file system allows. The lock ends with its process, so a kill leaves none behind."""
    with ExitStack() as stack:
        if folder.is_local and sys.platform != "win32":
            import fcntl

            Path(folder.path).mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, handle := os.open(folder.path, os.O_RDONLY))
            with suppress(OSError):
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield
