"""Declares the layout: what a user tells octdx about their files, where the files cannot say it themselves."""

import io
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from octdx.inputs.layout.presets import Preset, keys_of
from octdx.inputs.layout.settings import Settings, Texts
from octdx.inputs.layout.units import factors_for
from octdx.storage import Location

LayoutLike = Mapping[str, Any] | str | os.PathLike[str] | None
UTF_8 = "utf-8-sig"
ANY_VISIT = "{visit}"  # in a column's name, where the visit's number is
# For dates that are held as numbers of days: what `date_format` calls each system, and its day 0.
DAY_ZERO = {
    "excel": date(1899, 12, 30),
    "excel-1904": date(1904, 1, 1),
    "stata": date(1960, 1, 1),
    "sas": date(1960, 1, 1),
    "r": date(1970, 1, 1),
}
Corrections = Literal["by_time", "by_name", "none"]
DecimalMark = Literal[".", ","]


class TableLayout(Settings):
    """Says how to read one kind of file: the scans', or a side table's. docs/reference/layouts.md explains each key."""

    preset: Preset | None = None
    columns: dict[str, str | dict[Literal["OD", "OS"], str]] = {}  # octdx's name -> the file's, or each eye's
    constants: dict[str, str | int | float | bool | date] = {}
    codes: dict[str, dict[str, str]] = {}  # column -> the file's code -> its meaning, as octdx reads it
    missing: dict[str, Texts] = {}  # column or glob -> codes
    as_measured: Texts = ()  # columns in which no number is taken for a code, unless `missing` lists it
    units: dict[str, str] = {}  # column or glob -> the file's unit
    negate: Texts = ()
    ignore: Texts = ()
    date_format: str | None = None
    decimal: DecimalMark | dict[str, DecimalMark] = "."  # for all columns, or by column or glob
    encoding: str = UTF_8
    sheet: Annotated[int, Field(ge=1, strict=True)] | str | None = None
    header_row: Annotated[int, Field(ge=1)] | None = None
    header_rows: Annotated[int, Field(ge=1, le=5)] = 1
    min_quality: float | None = None
    max_quality: float | None = None
    quality_ok: dict[str, Texts] = {}  # the file's column -> its values for a sound scan
    device: str | None = None

    @property
    def accepted_values(self) -> dict[str, tuple[str, ...]]:
        return (self.preset.quality_ok if self.preset else {}) | self.quality_ok

    def names_of(self, name: str) -> list[str]:
        """Return the names that `columns` gives for one of octdx's columns."""
        given = self.columns.get(name, {})
        return [given] if isinstance(given, str) else list(given.values())

    def columns_for(self, eye: str | None, visit: str | None = None) -> dict[str, str]:
        """Return `columns` with one name for each, as one eye and visit has it."""
        named = {
            name: given if isinstance(given, str) else next((own for of, own in given.items() if of == eye), None)
            for name, given in self.columns.items()
        }
        return {name: own.replace(ANY_VISIT, visit or ANY_VISIT) for name, own in named.items() if own is not None}

    def decimal_for(self, name: str) -> str:
        """Return a column's decimal mark. The column's own entry comes first, and then the longest glob."""
        if isinstance(self.decimal, str):
            return self.decimal
        glob = max((glob for glob in self.decimal if fnmatchcase(name, glob)), key=len, default=name)
        return self.decimal.get(name) or self.decimal.get(glob, ".")

    def missing_in(self, name: str) -> tuple[str, ...]:
        """Return the codes that stand for no value in a column."""
        own = (code for glob, codes in self.missing.items() if fnmatchcase(name, glob) for code in codes)
        return (*own, *(self.preset.missing if self.preset else ()))

    def unit_for(self, name: str) -> str | None:
        """Return the file's unit for a column. The column's own entry comes before a glob."""
        globbed = (unit for glob, unit in self.units.items() if fnmatchcase(name, glob))
        return self.units.get(name) or next(globbed, None)

    def factor_for(self, name: str) -> float:
        """Return what to multiply a column by, for octdx's unit and sign."""
        return factors_for(name).get(self.unit_for(name) or "", 1) * (-1 if name in self.negate else 1)

    @model_validator(mode="before")
    @classmethod
    def _expand_preset(cls, given: Any) -> Any:
        if isinstance(given, Mapping) and isinstance(given.get("preset"), str):
            return keys_of(given["preset"]) | {key: value for key, value in given.items() if key != "preset"}
        return given

    @field_validator("missing", mode="before")
    @classmethod
    def _in_every_column(cls, missing: Any) -> Any:
        return missing if isinstance(missing, Mapping) else {"*": missing}

    @field_validator("units")
    @classmethod
    def _spell_units(cls, units: dict[str, str]) -> dict[str, str]:
        return {name: unit.casefold().translate(str.maketrans("μ²³", "u23")) for name, unit in units.items()}

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        readers: dict[str, str] = {}
        for name, source in ((ours, theirs) for ours in self.columns for theirs in self.names_of(ours)):
            if source in readers:
                whose = f"both eyes' {name}" if readers[source] == name else f"{readers[source]} and {name}"
                raise ValueError(f"columns: {whose} are read from the same column")
            readers[source] = name
        return self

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
        if pattern is None or pattern in DAY_ZERO:
            return pattern
        # strptime fills in what a pattern leaves out: with %M, the minutes, for %m, every date is in January.
        probe = datetime(2013, 11, 25, tzinfo=UTC)
        with suppress(ValueError, re.error):
            if datetime.strptime(probe.strftime(pattern), pattern).date() == probe.date():
                return pattern
        raise ValueError(
            'write the day, month and year with strptime\'s codes, such as "%d/%m/%Y". '
            f"For numbers of days, write one of: {', '.join(DAY_ZERO)}"
        )


_Days = Annotated[int, Field(ge=0, le=100_000)]


class SideTable(TableLayout):
    """Says which files add columns to the scans, and how to read them."""

    input: Annotated[Texts, Field(min_length=1)]
    exclude: Texts = ()
    within_days: _Days | None = None  # without it, biometry may be of any visit, and the rest of one within a year


class Layout(TableLayout):
    """Says how to read the scans, and what to join to them."""

    ids_per_site: bool = False
    covariates: dict[Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")], SideTable] = {}  # the name goes into notes
    fellow_eye: Texts = ()
    may_be_empty: Texts = ()
    corrections: Corrections | None = None  # whether later files correct earlier ones, and which are later
    rolling_days: Annotated[int, Field(ge=1, le=36_500, strict=True)] | None = None  # older scans may leave the input
    within_days: _Days | None = None  # how far biometry may be carried from the other scans of an eye

    @classmethod
    def of(cls, given: LayoutLike) -> Layout:
        """Load a layout from a file's path or URL, or make one from its keys."""
        if given is None or isinstance(given, Mapping):
            return cls.parse(given or {}, "the layout").starting_at(None)
        file = Location.of(given)
        return cls.load(file).starting_at(file.parent)

    def starting_at(self, folder: Location | None) -> Layout:
        """Return the layout with its relative paths made absolute."""

        def resolve(table: SideTable) -> SideTable:
            paths = {"input": table.input, "exclude": table.exclude}
            resolved = {key: tuple(Location.of(path, folder).url for path in each) for key, each in paths.items()}
            return table.model_copy(update=resolved)

        return self.model_copy(update={"covariates": {name: resolve(each) for name, each in self.covariates.items()}})

    @property
    def side_inputs(self) -> list[str]:
        """The side tables' paths. They may lie among the scans' files."""
        return [path for table in self.covariates.values() for path in table.input]
