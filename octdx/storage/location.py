"""Reads and writes one file or folder, wherever it is stored. Every write replaces a whole file or nothing."""

import errno
import os
import posixpath
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from octdx.errors import ConfigurationError
from octdx.storage import s3

SMALL_FILE_BYTES = 2 << 20  # up to which one request for a whole file costs less than one for each part
# Python holds the bytes of a name that is not UTF-8 as surrogates, which no table or page can. A URL has characters
# for private use in their place.
_TO_PRIVATE = {0xDC80 + byte: 0xF780 + byte for byte in range(128)}
_FROM_PRIVATE = {private: surrogate for surrogate, private in _TO_PRIVATE.items()}


@dataclass(frozen=True, order=True, repr=False)
class Location:
    url: str  # an absolute local path, or an fsspec URL
    content: bytes | None = field(default=None, compare=False)  # set by `StoredFile.fetch`; reads are served from it

    def __post_init__(self) -> None:
        if not self.url.isascii():
            object.__setattr__(self, "url", self.url.translate(_TO_PRIVATE))

    @classmethod
    def of(cls, where: str | os.PathLike[str], base: Location | None = None) -> Location:
        """Resolve a path or URL. A relative path starts at `base`, or else at the working directory."""
        text = os.fspath(where).removeprefix("file://")
        if "://" in text:
            return cls(text.rstrip("/"))
        path = Path(text).expanduser()
        if base and not base.is_local and not path.is_absolute():
            return cls(f"{base.protocol}://{posixpath.normpath(f'{base.path}/{text}')}")
        return cls(Path(os.path.normpath(Path(base.url if base else "").absolute() / path)).as_posix())

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.url.removesuffix('/')}/{name}")

    @property
    def is_local(self) -> bool:
        return "://" not in self.url

    @property
    def is_s3(self) -> bool:
        return self.protocol in ("s3", "s3a")

    @property
    def protocol(self) -> str:
        return "file" if self.is_local else self.url.partition("://")[0]

    @property
    def path(self) -> str:
        path = self.url.split("://", 1)[-1]
        return path if path.isascii() or not self.is_local else path.translate(_FROM_PRIVATE)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> Location:
        return Location(self.url.rpartition("/")[0] or "/")

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        try:
            # A cached listing would hide what another process has just written.
            return s3.filesystem() if self.is_s3 else fsspec.filesystem(self.protocol, use_listings_cache=False)
        except (ValueError, ImportError) as error:
            raise ConfigurationError(f"Cannot open {self.protocol}:// URLs: {error}") from None

    def exists(self) -> bool:
        """Return whether there is such a file or folder. On S3 a "no" takes two requests."""
        if self.is_s3:
            return s3.head(self.path) is not None or s3.is_folder(self.path)
        return bool(self.fs.exists(self.path))

    def open(self, read_ahead: bool = True) -> IO[bytes]:
        """Open the file for reading. A small one on S3 is fetched whole, in one request.

        `read_ahead` suits text. Parquet and Arrow ask for exactly the bytes that they need.
        """
        if self.content is not None:
            return pa.BufferReader(self.content)
        if self.is_local:
            return pa.OSFile(os.fsencode(self.path))  # which Arrow reads without holding the GIL
        if self.is_s3:
            start = s3.download(self.path, 0, SMALL_FILE_BYTES)
            if len(start.data) == start.size:
                return pa.BufferReader(start.data)
        return self.fs.open(self.path, "rb", cache_type="readahead" if read_ahead else "none")

    def read(self, start: int | None = None, end: int | None = None) -> bytes:
        """Read the file, or its bytes `start:end`, in one request. A negative `start` alone reads its last bytes."""
        if self.content is not None:
            return self.content[start:end]
        if self.is_s3 and end is not None and end <= (start or 0):
            return b""  # S3 would answer such a range with the whole object
        if self.is_s3:
            return s3.download(self.path, start, end).data
        return bytes(self.fs.cat_file(self.path, start, end))

    def read_if_there(self) -> bytes | None:
        try:
            return self.read()
        except FileNotFoundError:
            return None

    def read_table(self) -> pa.Table:
        # `pq.read_table` can free the bytes on a thread of its own, which aborts a process that is just ending.
        return pq.ParquetFile(pa.BufferReader(self.read()), pre_buffer=False).read(use_threads=False)

    @contextmanager
    def replacing(self, durable: bool = True) -> Iterator[Path]:
        """Give a local path to fill, which replaces this file only if the block ends without an error.

        `durable` waits for the disk, so that a power cut cannot leave the name with half of the content.
        """
        if not self.is_local:
            # fsspec would commit a half-written object on an exception, so finish the file first.
            with TemporaryDirectory(prefix="octdx-") as folder:
                yield (draft := Path(folder, "draft"))
                limit = {"timeout": s3.upload_timeout(draft.stat().st_size)} if self.is_s3 else {}
                self.fs.put_file(str(draft), self.path, **limit)
            return
        target = Path(self.path)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}.tmp")  # BI tools skip names that start with a dot
        try:
            yield draft
            if durable:
                with draft.open("rb+") as written:
                    os.fsync(written.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def write(self, data: bytes | pa.Buffer, durable: bool = True) -> None:
        if self.is_s3:
            self.fs.pipe_file(self.path, bytes(data), timeout=s3.upload_timeout(len(data)))
            return
        with self.replacing(durable) as draft:
            draft.write_bytes(data)

    def write_table(self, table: pa.Table) -> None:
        with self.replacing() as draft:
            pq.write_table(table, draft)

    def swap(self, old: bytes | None, new: bytes) -> bool:
        """Replace a small file only if it still holds `old`, and return whether it now holds `new`.

        Of two writers at once, one wins and the other is told. `old` is None for a file that must not exist yet.
        """
        if self.is_s3:
            return s3.swap(self.path, old, new)
        with _locked(self.parent):
            if (found := self.read_if_there()) == old:
                self.write(new)
        return found in (old, new)

    def create(self, data: bytes) -> None:
        """Write a new file, or raise FileExistsError if there is one with other content."""
        if not self.swap(None, data):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))

    def copy_from(self, source: Location, size: int | None = None) -> None:
        """Replace this file with another of the same store. Giving its `size` saves a request."""
        if self.is_s3:
            s3.copy(source.path, self.path, size)
            return
        if not self.is_local:
            self.fs.cp_file(source.path, self.path)
            return
        with self.replacing() as draft:
            shutil.copyfile(source.path, draft)

    def remove(self, empty_folders_below: Location | None = None) -> None:
        """Remove the file if it exists, by its exact name: fsspec's `rm` would expand brackets in a path."""
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path)
        if self.is_local and empty_folders_below:
            with suppress(OSError):
                for folder in Path(self.path).relative_to(empty_folders_below.path).parents[:-2]:
                    Path(empty_folders_below.path, folder).rmdir()


@contextmanager
def _locked(folder: Location) -> Iterator[None]:
    """Lock a local folder, if its file system can. The lock ends with its process, so a kill leaves none behind."""
    with ExitStack() as stack:
        if folder.is_local and sys.platform != "win32":
            import fcntl

            Path(folder.path).mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, handle := os.open(folder.path, os.O_RDONLY))
            with suppress(OSError):
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield
