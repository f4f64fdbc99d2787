"""Turns a file, folder or glob into the files that it names."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from glob import has_magic
from pathlib import Path
from typing import Any

from fsspec.utils import glob_translate

from octdx.storage.location import Location

_HIDDEN = (".", "~$")  # the second marks Excel's lock files


@dataclass(frozen=True, order=True, repr=False)
class StoredFile:
    location: Location
    size: int
    version: str  # changes whenever the content does

    @classmethod
    def at(cls, location: Location, info: dict[str, Any] | None = None) -> "StoredFile":
        if location.is_local:
            # `cp -p` and rsync keep the modification time, but cannot keep the change time.
            stat = Path(location.path).stat()
            return cls(location, stat.st_size, f"{stat.st_mtime_ns}-{stat.st_ctime_ns}")
        info = info or location.fs.info(location.path)
        return cls(location, info["size"], info.get("ETag") or location.fs.ukey(location.path))

    def has_changed(self) -> bool:
        try:
            return StoredFile.at(self.location) != self
        except FileNotFoundError:
            return True


def list_files(pattern: Location) -> list[StoredFile]:
    """The files at or under a path or glob, without hidden ones. A path that exists is never a glob."""
    root = pattern
    while has_magic(root.path) and not root.exists():
        root = root.parent
    if _is_file(root):
        return [StoredFile.at(root)]
    wanted = re.compile(glob_translate(pattern.url.removeprefix(root.url).strip("/") or "*"))
    return sorted(
        StoredFile.at(root / "/".join(parts), info)
        for parts, info in _walk(root)
        if not any(part.startswith(_HIDDEN) for part in parts)
        # A glob that matches a folder names everything in it.
        and any(wanted.match("/".join(parts[:depth])) for depth in range(1, len(parts) + 1))
    )


def list_all(folder: Location) -> list[StoredFile]:
    """The files under one of octdx's own folders, drafts too, while other processes write and remove them."""
    files = []
    for parts, info in _walk(folder, onerror=_fail_unless_gone):
        with suppress(FileNotFoundError):
            files.append(StoredFile.at(folder / "/".join(parts), info))
    return sorted(files)


def _is_file(location: Location) -> bool:
    """fsspec's own `isfile` takes a failing store's silence for a no."""
    try:
        return bool(location.fs.info(location.path)["type"] == "file")
    except (FileNotFoundError, NotADirectoryError):
        return False


def _fail(error: OSError) -> None:
    raise error


def _fail_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


def _walk(
    root: Location, onerror: Callable[[OSError], None] = _fail
) -> Iterator[tuple[list[str], dict[str, Any] | None]]:
    """Each file's path below `root`, in parts, and what the listing said of it."""
    if not root.is_local:
        try:
            found = root.fs.find(root.path, detail=True)
        except FileNotFoundError:  # no such bucket
            return
        for path, info in found.items():
            if not path.endswith("/"):  # the marker of an empty folder
                yield path.removeprefix(root.path).strip("/").split("/"), info
    elif root.exists():
        # fsspec passes over linked and unreadable folders, which would silently lose their scans.
        for folder, folders, names in os.walk(root.path, onerror=onerror, followlinks=True):
            folders[:] = [name for name in folders if not name.startswith(_HIDDEN)]  # often unreadable, like .Trash
            yield from ((Path(folder, name).relative_to(root.path).as_posix().split("/"), None) for name in names)
