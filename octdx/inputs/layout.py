"""What a user tells octdx about their files, where the files cannot say it themselves."""

import io
import os
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import field_validator

from octdx.conditions import Condition
from octdx.errors import ConfigurationError, suggest
from octdx.inputs.settings import Settings
from octdx.schema.columns import Category
from octdx.storage import Location

LayoutLike = Mapping[str, Any] | str | os.PathLike[str] | None


class Layout(Settings):
    columns: dict[str, str] = {}  # octdx's name -> the file's
    constants: dict[str, str | float | bool] = {}
    codes: dict[str, dict[str, str]] = {}  # column -> the file's code -> a spelling that octdx knows
    ignore: tuple[str, ...] = ()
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
        if pattern is not None and not ("%d" in pattern and "%y" in pattern.lower()):
            raise ValueError('write it with strptime\'s codes, such as "%d/%m/%Y"')
        return pattern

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
