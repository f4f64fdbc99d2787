"""How a cohort is to be summarised. The manifest keeps it, so that a run can be summarised again without a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from octdx.conditions import Condition
from octdx.errors import ConfigurationError, suggest
from octdx.models import Bundle
from octdx.programme import Stratum
from octdx.schema.fields import FLOAT, INT32, SOURCE, TEXT, Table
from octdx.schema.stratifiers import ALL, Categories, Crossed, Deciles, Edges, Percentiles, Stratifier, TopDeciles
from octdx.stats.rates import Cell
from octdx.stats.reference import Reference

_NO_STRATA = ("cohort", "run_id", "model_id", "person_id", "source_file", "source_row")
_TO_KEEP = "To use an input column, add it to `keep`."


class ModelSummary(NamedTuple):
    """What a report or a study says of a model, which may by then have been moved."""

    model_id: str
    method: str
    device: str | None
    adapted_from: str | None
    description: str
    threshold: float | None
    false_alarms: float
    measurements: tuple[str, ...]
    covariates: tuple[str, ...]

    @classmethod
    def of(cls, bundle: Bundle) -> ModelSummary:
        scorer = bundle.scorer
        identity = bundle.model_id, bundle.method, bundle.device, bundle.adapted_from
        columns = tuple(scorer.measurements), tuple(scorer.covariates)
        return cls(*identity, scorer.describe_method(), scorer.threshold, scorer.false_alarms, *columns)


@dataclass(frozen=True, repr=False)
class Analysis:
    """The strata that the user asked for, and what the cohort is compared with."""

    strata: Sequence[str | Stratum] | None = None
    decimal: str = "."
    standard: Sequence[Cell] = ()
    references: Mapping[str, Reference | None] = field(default_factory=dict)  # of each source's model
    models: Sequence[ModelSummary] = ()  # a run of format 1 has none

    def stratifiers(self, condition: Condition, keep: Sequence[str] = ()) -> tuple[Stratifier, ...]:
        """Resolve the entries of `strata`, after `all`. A mistake in one raises a ConfigurationError."""
        table = condition.results_table(keep)
        unusable = {*_NO_STRATA, *(each.name for each in condition.stratifiers if isinstance(each, Deciles))}
        types = {each.name: each.type for each in table.fields if each.name not in unusable}
        known: dict[str, Stratifier] = {
            name: Categories(name, table.column_of(name)) for name in types if types[name] != FLOAT
        }
        known |= {each.name: each for each in (ALL, *condition.stratifiers)}
        chosen = {ALL.name: known[ALL.name]}
        usual = [each.name for each in condition.stratifiers]
        usual += [SOURCE.name] if len(self.references) > 1 and SOURCE in table.fields else []
        for given in usual if self.strata is None else self.strata:
            if isinstance(given, str):
                stratifier = _known(given, known, types)
            elif (stratifier := self._defined(given, known, types, table)).name in known:
                raise ConfigurationError(f"There is already a stratifier {stratifier.name!r}. Give this one a `name`.")
            chosen[stratifier.name] = known[stratifier.name] = stratifier
        return tuple(chosen.values())

    def _defined(
        self, given: Stratum, known: dict[str, Stratifier], types: dict[str, pa.DataType], table: Table
    ) -> Stratifier:
        if given.cross:
            parts = tuple(_known(name, known, types) for name in given.cross)
            for part in (part for part in parts if isinstance(part, TopDeciles) or part == ALL):
                raise ConfigurationError(f"Stratifier {part.name} does not divide the cohort, so it cannot be crossed.")
            return Crossed(given.name or "_by_".join(given.cross), parts[0].column, parts)
        numeric = [name for name, type_ in types.items() if type_ in (FLOAT, INT32, SOURCE, TEXT)]
        if (column := str(given.column)) not in numeric:
            raise ConfigurationError(
                f"The results have no column {column!r} to put in bands. {suggest(column, numeric)} {_TO_KEEP}"
            )
        if given.edges:
            return Edges(given.name or f"{column}_band", table.column_of(column), given.edges, self.decimal)
        return Percentiles(
            given.name or f"{column}_percentile", table.column_of(column), given.percentiles, self.decimal
        )


def _known(name: str, known: dict[str, Stratifier], types: dict[str, pa.DataType]) -> Stratifier:
    if name in known:
        return known[name]
    if name in types:
        raise ConfigurationError(
            f'{name} holds numbers. Give it bands, like: {{ column = "{name}", edges = [10, 20] }}'
        )
    raise ConfigurationError(f"There is no stratifier {name!r}. {suggest(name, known)} {_TO_KEEP}")
