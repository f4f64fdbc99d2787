"""Which input columns `keep` may carry into the results."""

from collections.abc import Sequence

from octdx.conditions import Condition
from octdx.errors import ConfigurationError
from octdx.schema.columns import UNDATED_TIMES
from octdx.schema.fields import SOURCE
from octdx.schema.names import plain
from octdx.schema.stratifiers import ALL
from octdx.schema.tables import QUALITY


def replaceable_by_keep(condition: Condition) -> set[str]:
    """Name the results' columns that give way to a kept one of the same name, which is the input's text."""
    copied = {field.name for field in condition.own_fields} & {column.name for column in condition.columns}
    return {*UNDATED_TIMES, SOURCE.name, QUALITY.name, *(copied - set(condition.traits))}


def check_keep(keep: Sequence[str], condition: Condition) -> None:
    # SQL engines ignore case, so names that differ only in that would collide too.
    taken = set(map(plain, set(condition.results_table().names) - replaceable_by_keep(condition)))
    taken |= {plain(each.name) for each in (ALL, *condition.stratifiers)}
    for name in keep:
        if plain(name) in taken or not plain(name):
            raise ConfigurationError(f"The results already have a column like {name!r}. Remove it from `keep`.")
        taken.add(plain(name))
