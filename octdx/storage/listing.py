"""Turns a file, folder or glob into the files that it names."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from glob import has_magic
from pathlib import Path
from typing import Any

from fsspec.utils import glob_translate

from octdx.storage import s3
from octdx.storage.concurrency import concurrently
from octdx.storage.location import Location

_HIDDEN = (".", "~$")  # the second marks Excel's lock files


@dataclass(frozen=True, order=True, repr=False)
class StoredFile:
    """One version of a file, as it was listed."""

    location: Location
    size: int
    version: str  # changes whenever the content does
    modified: float = field(default=0, compare=False)  # seconds since 1970; 0 where the store does not say

    @classmethod
    def at(cls, location: Location, info: dict[str, Any] | None = None) -> StoredFile:
        """Describe the file as it is now, or as `info` from a listing has it."""
        if location.is_local:
            # `cp -p` and rsync keep the modification time, but cannot keep the change time.
            stat = Path(location.path).stat()
            return cls(location, stat.st_size, f"{stat.st_mtime_ns}-{stat.st_ctime_ns}", stat.st_mtime)
        info = info or location.fs.info(location.path)
        modified = info["LastModified"].timestamp() if info.get("LastModified") else 0
        return cls(location, info["size"], info.get("ETag") or location.fs.ukey(location.path), modified)

    def has_changed(self) -> bool:
        return _file_at(self.location) != self

    def fetch(self) -> Location | None:
        """Read the whole file in one request, and return a location that serves it from memory.

        The result is None if the file has changed or gone since it was listed.
        """
        try:
            if self.location.is_s3:
                data, etag, _ = s3.download(self.location.path)
                is_same = etag.strip('"') == self.version.strip('"') if etag else not self.has_changed()
            else:
                data = self.location.read()
                is_same = not self.has_changed()
        except FileNotFoundError:
            return None
        return Location(self.location.url, data) if is_same else None


def list_files(pattern: Location) -> list[StoredFile]:
    """List the files at or under a path or glob, without hidden ones. A path that exists is never a glob."""
    root = _root_of(pattern)
    # Ask first for whichever the name makes likelier, a file or a folder, so that one request is enough.
    is_likely_file = root.is_local or (root == pattern and "." in root.name)
    if is_likely_file and (file := _file_at(root)):
        return [file]
    found = list(_walk(root))
    if not found and not is_likely_file and (file := _file_at(root)):
        return [file]
    wanted = re.compile(glob_translate(_in_any_case(pattern.url.removeprefix(root.url).strip("/")) or "*"))
    return sorted(
        StoredFile.at(root / "/".join(parts), info)
        for parts, info in found
        if not any(part.startswith(_HIDDEN) for part in parts)
        # A glob that matches a folder names everything in it.
        and any(wanted.match("/".join(parts[:depth])) for depth in range(1, len(parts) + 1))
    )


def list_all(folder: Location) -> list[StoredFile]:
    """List the files under one of octdx's own folders, drafts too, while other processes write and remove them."""
    files = []
    for parts, info in _walk(folder, onerror=_fail_unless_gone):
        with suppress(FileNotFoundError):
            files.append(StoredFile.at(folder / "/".join(parts), info))
    return sorted(files)


def _in_any_case(glob: str) -> str:
    """Let a glob's suffix match in either case, as it does on the systems that write UP.CSV."""
    return re.sub(
        r"(\.[A-Za-z0-9]+)+$",
        lambda suffix: "".join(f"[{each.lower()}{each.upper()}]" if each.isalpha() else each for each in suffix[0]),
        glob,
    )


def _root_of(pattern: Location) -> Location:
    """Return the longest start of the pattern that has no wildcards, or that exists under that very name."""
    with_wildcards = []
    while has_magic(pattern.path):
        with_wildcards.append(pattern)
        pattern = pattern.parent
    exists = concurrently(Location.exists, with_wildcards)
    return with_wildcards[exists.index(True)] if any(exists) else pattern


def _file_at(location: Location) -> StoredFile | None:
    if location.is_s3:
        return StoredFile.at(location, info) if (info := s3.head(location.path)) else None
    try:  # fsspec's own `isfile` takes a failing store's silence for a no
        info = location.fs.info(location.path)
        return StoredFile.at(location, info) if info["type"] == "file" else None
    except FileNotFoundError, NotADirectoryError:
        return None


def _fail(error: OSError) -> None:
    raise error


def _fail_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _walk(
    root: Location, onerror: Callable[[OSError], None] = _fail
) -> Iterator[tuple[list[str], dict[str, Any] | None]]:
    """Yield each file's path below `root`, in parts, and what the listing said of it."""
    if not root.is_local:
        with suppress(FileNotFoundError):  # no such bucket
            for path, info in s3.list_objects(root.path) if root.is_s3 else _find(root):
                if path and not path.endswith("/"):  # the marker of an empty folder
                    yield path.strip("/").split("/"), info
    elif root.exists():
        # fsspec passes over linked and unreadable folders, which would silently lose their scans.
        for folder, folders, names in os.walk(root.path, onerror=onerror, followlinks=True):
            folders[:] = [name for name in folders if not name.startswith(_HIDDEN)]  # often unreadable, like .Trash
            yield from ((Path(folder, name).relative_to(root.path).as_posix().split("/"), None) for name in names)


def _find(root: Location) -> Iterator[tuple[str, dict[str, Any]]]:
    return ((path.removeprefix(root.path), info) for path, info in root.fs.find(root.path, detail=True).items())
