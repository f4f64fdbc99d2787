"""Reads a text file as UTF-8, a line or a block of whole lines at a time, within the limits."""

import codecs
import gzip
from collections.abc import Iterator
from typing import IO, Any

from octdx.inputs.formats.limits import EXPANSION, LINE_CHARACTERS, refuse_past

BLOCK_BYTES = 1 << 24
_LINE_BYTES = 1 << 16  # read at a time, to find the end of a line


class Lines:
    """Gives lines that each end in a line feed. At the end, `unfinished` says whether the file's last did not."""

    def __init__(self, stream: IO[bytes], encoding: str, gzipped: bool) -> None:
        self._stream, self._gzipped = stream, gzipped
        self._unpacked: Any = gzip.GzipFile(fileobj=stream, mode="rb") if gzipped else stream
        self._decoder = codecs.getincrementaldecoder(encoding)()
        self._keeps_ascii = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig", "cp1252", "iso8859-1")
        self._held, self._bytes_read = b"", 0
        self._ended = self._after_return = self.unfinished = False

    def __iter__(self) -> Iterator[str]:
        while line := self.take(1):
            yield line[:-1].decode()

    def take(self, size: int) -> bytes:
        """Read `size` bytes and the rest of their last line. The result is empty at the end of the file."""
        parts, length = [self._held], len(self._held)
        while (end := parts[-1].find(b"\n", max(0, size - 1 - length + len(parts[-1]))) + 1) == 0 and not self._ended:
            refuse_long_line(length - size)
            parts.append(self._read(max(size - length, 0) + _LINE_BYTES))
            length += len(parts[-1])
        if end:
            self._held = parts[-1][end:]
            return b"".join([*parts[:-1], memoryview(parts[-1])[:end]])
        text, self._held = b"".join(parts), b""
        if not text or text.endswith(b"\n"):
            return text
        self.unfinished = not self._gzipped  # which has an end mark of its own
        return text + b"\n"

    def put_back(self, lines: list[str]) -> None:
        """Make these lines the next to be read."""
        self._held = "".join(f"{line}\n" for line in lines).encode() + self._held

    @property
    def is_at_end(self) -> bool:
        return self._ended and not self._held

    def _read(self, size: int) -> bytes:
        # The file is never read past its first end. Were it to grow, the rest of a line would pass for a record.
        data: bytes = self._unpacked.read(size)
        is_plain = self._keeps_ascii and self._bytes_read and data.isascii() and not self._decoder.getstate()[0]
        self._ended, self._bytes_read = not data, self._bytes_read + len(data)
        if self._gzipped:
            expansion = self._bytes_read / max(self._stream.tell(), 1 << 14)
            refuse_past(expansion, EXPANSION, "times its compressed size", "If that is meant, decompress it")
        text = data if is_plain else self._decoder.decode(data, self._ended).encode()
        if self._after_return:
            text = text.removeprefix(b"\n")
        self._after_return = text.endswith(b"\r")
        return text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in text else text


def refuse_long_line(length: int) -> None:
    refuse_past(length, LINE_CHARACTERS, "characters in a line", "Check that it is a table, with a line for each row")
