"""The programme file: which cohorts to score, with which models, and where the tables go."""

import os
import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from octdx.errors import ConfigurationError, suggest
from octdx.inputs.layout import Layout
from octdx.inputs.settings import ONE_OR_MANY, Settings
from octdx.storage import Location


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_]([\w .-]{0,98}\w)?", name):
        raise ValueError("a cohort's name is also a file's: use letters and digits, with . _ - or spaces between")
    return name


def _check_distinct(names: Any) -> Any:
    # Some file systems, and most SQL engines, would take them for one.
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError("two names are the same, or differ only in case")
    return names


Name = Annotated[str, AfterValidator(_check_name)]
Where = Annotated[str, Field(min_length=1)]
Places = Annotated[list[Where], ONE_OR_MANY]


class Cohort(Settings):
    input: Annotated[Places, Field(min_length=1)]
    exclude: Places = []
    model: Where
    strata: Annotated[list[str] | None, ONE_OR_MANY] = None
    layout: Layout = Layout()

    @model_validator(mode="after")
    def _exclude_side_tables(self) -> Self:
        self.exclude.extend(path for path in self.layout.side_inputs if path not in self.exclude)
        return self


class Programme(Settings):
    output: Where
    keep: Annotated[tuple[str, ...], ONE_OR_MANY, AfterValidator(_check_distinct)] = ()
    withdrawn: Where | None = None
    cohorts: Annotated[dict[Name, Cohort], Field(min_length=1), AfterValidator(_check_distinct)]

    def chosen(self, name: str | None) -> list[str]:
        if name is not None and name not in self.cohorts:
            raise ConfigurationError(f"The programme has no cohort {name!r}. {suggest(name, self.cohorts)}")
        return list(self.cohorts) if name is None else [name]


def load_programme(where: str | os.PathLike[str]) -> Programme:
    """Relative paths in it start at the file."""
    file = Location.of(where)
    programme = Programme.load(file)

    def resolve(path: str) -> str:
        return Location.of(path, file.parent).url

    cohorts = {
        name: cohort.model_copy(
            update={
                "input": list(map(resolve, cohort.input)),
                "exclude": list(map(resolve, cohort.exclude)),
                "model": resolve(cohort.model),
                "layout": cohort.layout.starting_at(file.parent),
            }
        )
        for name, cohort in programme.cohorts.items()
    }
    withdrawn = programme.withdrawn and resolve(programme.withdrawn)
    return programme.model_copy(
        update={"output": resolve(programme.output), "withdrawn": withdrawn, "cohorts": cohorts}
    )
