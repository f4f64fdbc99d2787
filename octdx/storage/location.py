"""One file or folder, wherever it is stored. Every write replaces a whole object or nothing."""

import filecmp
import os
import posixpath
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

from octdx.errors import ConfigurationError
from octdx.storage.concurrency import MAX_REQUESTS
from octdx.storage.patience import teach_patience, upload_seconds


@dataclass(frozen=True, order=True, repr=False)
class Location:
    url: str  # an absolute local path, or an fsspec URL

    @classmethod
    def of(cls, where: str | os.PathLike[str], base: "Location | None" = None) -> "Location":
        """Relative paths start at `base`, or else at the working directory."""
        text = os.fspath(where).removeprefix("file://")
        if "://" in text:
            return cls(text.rstrip("/"))
        path = Path(text).expanduser()
        if base and not base.is_local and not path.is_absolute():
            return cls(f"{base.protocol}://{posixpath.normpath(f'{base.path}/{text}')}")
        return cls(Path(os.path.normpath(Path(base.url if base else "").absolute() / path)).as_posix())

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> "Location":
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
        return self.url.split("://", 1)[-1]

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.url.rpartition("/")[0] or "/")

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        options = {"config_kwargs": {"max_pool_connections": MAX_REQUESTS}} if self.is_s3 else {}
        try:
            # A cached listing would hide what another process has just written.
            fs = fsspec.filesystem(self.protocol, use_listings_cache=False, **options)
        except (ValueError, ImportError) as error:
            raise ConfigurationError(f"Cannot open {self.protocol}:// URLs: {error}") from None
        if self.is_s3:
            teach_patience(fs.s3)
        return fs

    def exists(self) -> bool:
        return bool(self.fs.exists(self.path))

    def open(self, read_ahead: bool = True) -> IO[bytes]:
        """Read ahead through text. Parquet and Arrow ask for exactly the bytes that they need."""
        if self.is_local:
            return pa.OSFile(self.path)  # which Arrow reads without holding the GIL
        return self.fs.open(self.path, "rb", cache_type="readahead" if read_ahead else "none")

    def read(self) -> bytes:
        options = {"max_concurrency": 1} if self.is_s3 else {}  # or else s3fs first asks for the size
        return bytes(self.fs.cat_file(self.path, **options))

    def read_if_there(self) -> bytes | None:
        try:
            return self.read()
        except FileNotFoundError:
            return None

    def read_table(self) -> pa.Table:
        return pq.read_table(pa.BufferReader(self.read()))

    @contextmanager
    def replacing(self, durable: bool = True) -> Iterator[Path]:
        """A local path to fill. It becomes this object only if the block ends without an error.

        `durable` waits for the disk, so that a power cut cannot leave the name with half of the content.
        """
        if not self.is_local:
            # fsspec would commit a half-written object on an exception, so finish the file first.
            with TemporaryDirectory(prefix="octdx-") as folder:
                yield (draft := Path(folder, "draft"))
                limit = {"timeout": upload_seconds(draft.stat().st_size)} if self.is_s3 else {}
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
        with self.replacing(durable) as draft:
            draft.write_bytes(data)

    def write_table(self, table: pa.Table) -> None:
        with self.replacing() as draft:
            pq.write_table(table, draft)

    def create(self, data: bytes) -> None:
        """Write a new object, or raise FileExistsError."""
        # Some stores ignore the condition on a write, so ask as well.
        if self.exists():
            raise FileExistsError
        self.fs.pipe_file(self.path, data, mode="create")

    def copy_from(self, source: "Location") -> None:
        """Replace this object with another of the same store."""
        if not self.is_local:
            self.fs.cp_file(source.path, self.path)
            return
        with self.replacing() as draft:
            shutil.copyfile(source.path, draft)

    def is_copy_of(self, source: "Location") -> bool:
        """False also when the store cannot tell without a download."""
        try:
            if self.is_local:
                filecmp.clear_cache()
                return filecmp.cmp(source.path, self.path, shallow=False)
            tag = self.fs.info(self.path).get("ETag")
            return bool(tag and tag == self.fs.info(source.path).get("ETag"))
        except FileNotFoundError:
            return False

    def remove(self, empty_folders_below: "Location | None" = None) -> None:
        """By its exact name: fsspec's `rm` would expand brackets in a path."""
        with suppress(FileNotFoundError):
            self.fs.rm_file(self.path)
        if self.is_local and empty_folders_below:
            with suppress(OSError):
                for folder in Path(self.path).relative_to(empty_folders_below.path).parents[:-2]:
                    Path(empty_folders_below.path, folder).rmdir()

    def remove_folder(self) -> None:
        """Remove a flat folder, by its files' exact names."""
        for path in self.fs.find(self.path):
            self.fs.rm_file(path)
        if self.is_local:
            with suppress(FileNotFoundError):
                self.fs.rmdir(self.path)
