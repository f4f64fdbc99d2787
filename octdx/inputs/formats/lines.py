"""Reads a text file's lines, one at a time or in blocks, within the limits."""

import gzip
import io
from collections.abc import Iterator
from typing import IO, Any

from octdx.inputs.formats.limits import EXPANSION, LINE_CHARACTERS, refuse_past

BLOCK_CHARACTERS = 1 << 24
_IN_CACHE = 1 << 17  # characters, from being read to being split


class Lines:
    """Gives lines without their line breaks. Once the last is read, `unfinished` says whether it lacked one."""

    def __init__(self, stream: IO[bytes], encoding: str, gzipped: bool) -> None:
        self._stream, self._gzipped = stream, gzipped
        unpacked: Any = gzip.GzipFile(fileobj=stream, mode="rb") if gzipped else stream
        self._text = io.TextIOWrapper(unpacked, encoding)
        self._characters, self._ended, self.unfinished = 0, False, False

    def __iter__(self) -> Iterator[str]:
        while lines := self._split(self._rest_of_line()):
            yield lines[0]

    def block(self) -> list[str]:
        """Read whole lines up to about BLOCK_CHARACTERS. The list is empty at the end of the file."""
        lines: list[str] = []
        size = min(_IN_CACHE, BLOCK_CHARACTERS)
        for _ in range(BLOCK_CHARACTERS // size):
            if not (text := "" if self._ended else self._text.read(size)):
                break
            lines += self._split(text, "" if text.endswith("\n") else self._rest_of_line())
        return lines

    def _rest_of_line(self) -> str:
        return "" if self._ended else self._text.readline(LINE_CHARACTERS + 1)

    def _split(self, text: str, rest: str = "") -> list[str]:
        lines = text.split("\n")
        lines[-1:] = (lines[-1] + rest).split("\n")
        way_out = "Check that it is a table, with a line for each row"
        refuse_past(max(map(len, lines)), LINE_CHARACTERS, "characters in a line", way_out)
        if self._gzipped:
            self._characters += len(text)
            expansion = self._characters / max(self._stream.tell(), 1 << 14)
            refuse_past(expansion, EXPANSION, "times its compressed size", "If that is meant, decompress it")
        if not lines[-1]:
            return lines[:-1]
        # Were the file to grow now, the rest of this line would pass for a record. gzip has an end mark of its own.
        self._ended, self.unfinished = True, not self._gzipped
        return lines
