"""The programme file: which cohorts to score, with which models, and where the tables go."""

import os
import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from octdx.errors import ConfigurationError, suggest
from octdx.inputs.layout import Layout
from octdx.inputs.settings import Settings
from octdx.storage import Location


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_]([\w .-]{0,98}\w)?", name):
        raise ValueError("a cohort's name is also a file's: use letters and digits, with . _ - or spaces between")
    return name


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


Where = Annotated[str, Field(min_length=1)]
Places = Annotated[list[Where], BeforeValidator(_as_list)]


class Cohort(Settings):
    input: Annotated[Places, Field(min_length=1)]
    exclude: Places = []
    model: Where
    strata: list[str] | None = None
    layout: Layout = Layout()


class Programme(Settings):
    output: Where
    keep: tuple[str, ...] = ()
    cohorts: Annotated[dict[Annotated[str, AfterValidator(_check_name)], Cohort], Field(min_length=1)]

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
            }
        )
        for name, cohort in programme.cohorts.items()
    }
    return programme.model_copy(update={"output": resolve(programme.output), "cohorts": cohorts})
