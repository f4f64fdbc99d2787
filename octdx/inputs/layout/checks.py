"""Checks a layout against a condition's columns. A misspelt one would otherwise just be left unread."""

from collections.abc import Collection, Iterable
from fnmatch import filter as matching

from octdx.conditions import Condition
from octdx.errors import ConfigurationError, suggest
from octdx.inputs.layout import Layout, TableLayout
from octdx.inputs.layout.units import factors_for
from octdx.schema.columns import AGE, Category, Date, Number


def check_layout(layout: Layout, condition: Condition) -> None:
    _check_table(layout, condition, "The layout's")
    for name, table in layout.covariates.items():
        _check_table(table, condition, f"Side table {name}'s")
    per_eye = [each.name for each in condition.own_columns if isinstance(each, Number) and each.name != AGE.name]
    _check_names("The layout's `fellow_eye`", layout.fellow_eye, per_eye)
    names = [*(column.name for column in condition.columns), *layout.covariates]
    _check_names("The layout's `may_be_empty`", layout.may_be_empty, names)


def _check_table(layout: TableLayout, condition: Condition, whose: str) -> None:
    columns = {column.name: column for column in condition.columns}
    series = [condition.series.name] if condition.series else []
    readable = [*columns, *series]
    numbers = [*(name for name, column in columns.items() if isinstance(column, Number)), *series]
    categories = {name: column for name, column in columns.items() if isinstance(column, Category)}
    dates = [name for name, column in columns.items() if isinstance(column, Date)]
    with_units = [name for name in numbers if factors_for(name)]
    for key, names, valid in (
        ("columns", layout.columns, readable),
        ("ignore", layout.ignore, readable),
        ("constants", layout.constants, columns),
        ("codes", layout.codes, columns),
        ("as_measured", layout.as_measured, [*numbers, *dates]),
        ("negate", layout.negate, numbers),
        ("missing", [glob for glob in layout.missing if not matching(readable, glob)], readable),
        ("units", [glob for glob in layout.units if not matching(with_units, glob)], with_units),
    ):
        _check_names(f"{whose} `{key}`", names, valid)
    for source in (source for name in numbers for source in layout.names_of(name)):
        condition.check_feature(source)
    for name, codes in layout.codes.items():
        for meaning in codes.values():
            if meaning and name in categories and categories[name].value_of(meaning) is None:
                raise ConfigurationError(
                    f"{whose} `codes` gives {name} the value {meaning!r}. Use {categories[name].choices}."
                )
    for name in with_units:
        if (unit := layout.unit_for(name)) is not None:
            _check_names(f"{whose} `units`, for {name},", [unit], factors_for(name))


def _check_names(where: str, names: Iterable[str], valid: Collection[str]) -> None:
    for name in names:
        if name not in valid:
            raise ConfigurationError(f"{where} cannot take {name!r}. {suggest(name, valid)}")
