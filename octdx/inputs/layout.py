"""What a user tells octdx about their files, where the files cannot say it themselves."""

import io
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Annotated, Any, Literal

from pydantic import field_validator

from octdx.conditions import Condition
from octdx.errors import ConfigurationError, suggest
from octdx.inputs.settings import ONE_OR_MANY, Settings
from octdx.schema.columns import Category
from octdx.storage import Location

LayoutLike = Mapping[str, Any] | str | os.PathLike[str] | None


class Layout(Settings):
    columns: dict[str, str] = {}  # octdx's name -> the file's
    constants: dict[str, str | int | float | bool | date] = {}
    codes: dict[str, dict[str, str]] = {}  # column -> the file's code -> a spelling that octdx knows
    ignore: Annotated[tuple[str, ...], ONE_OR_MANY] = ()
    date_format: str | None = None
    decimal: Literal[".", ","] = "."
    encoding: str = "utf-8-sig"
    min_quality: float | None = None
    device: str | None = None

    @classmethod
    def of(cls, given: LayoutLike) -> "Layout":
        """From a file's path or URL, or from its keys."""
        if given is None or isinstance(given, Mapping):
            return cls.parse(given or {}, "the layout")
        return cls.load(Location.of(given))

    @field_validator("columns")
    @classmethod
    def _check_columns(cls, columns: dict[str, str]) -> dict[str, str]:
        readers: dict[str, str] = {}
        for name, source in columns.items():
            if readers.setdefault(source, name) != name:
                raise ValueError(f"{readers[source]} and {name} are read from the same column")
        return columns

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ValueError('unknown encoding. Common ones are "cp1252", "latin-1" and "utf-16"') from None
        return encoding

    @field_validator("date_format")
    @classmethod
    def _check_date_format(cls, pattern: str | None) -> str | None:
        # strptime fills in what a pattern leaves out: with %M, the minutes, for %m, every date is in January.
        probe = datetime(2013, 11, 25, tzinfo=UTC)
        with suppress(ValueError, re.error):
            if pattern is None or datetime.strptime(probe.strftime(pattern), pattern).date() == probe.date():
                return pattern
        raise ValueError('write the day, month and year with strptime\'s codes, such as "%d/%m/%Y"')

    def check_against(self, condition: Condition) -> None:
        """A misspelt column would otherwise just be left unread."""
        columns = {column.name: column for column in condition.columns}
        readable = [*columns, *([condition.series.name] if condition.series else [])]
        categories = {name: column for name, column in columns.items() if isinstance(column, Category)}
        for key, names, valid in (
            ("columns", self.columns, readable),
            ("ignore", self.ignore, readable),
            ("constants", self.constants, columns),
            ("codes", self.codes, categories),
        ):
            for name in names:
                if name not in valid:
                    raise ConfigurationError(f"The layout's `{key}` cannot take {name!r}. {suggest(name, valid)}")
        for name, codes in self.codes.items():
            for meaning in codes.values():
                if meaning and categories[name].value_of(meaning) is None:
                    raise ConfigurationError(
                        f"The layout's `codes` gives {name} the value {meaning!r}. Use {categories[name].choices}."
                    )
