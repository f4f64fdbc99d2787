"""The programme file: which cohorts to score, with which models, and where the tables go."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, WrapValidator, model_validator

from octdx.errors import ConfigurationError, suggest
from octdx.inputs.layout import Layout
from octdx.inputs.layout.inheritance import inherit_layout
from octdx.inputs.layout.settings import ONE_OR_MANY, Settings
from octdx.storage import STORE_ERRORS, Location


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_]([\w .-]{0,98}\w)?", name):
        raise ValueError(
            "a name is also a file's, or a stratum's: use letters and digits, with . _ - or spaces between"
        )
    return name


def _check_distinct(names: Any) -> Any:
    # Some file systems, and most SQL engines, would take them for one.
    if len({name.casefold() for name in names}) < len(names):
        raise ValueError("two names are the same, or differ only in case")
    return names


def _check_ascending(numbers: tuple[float, ...]) -> tuple[float, ...]:
    if any(low >= high for low, high in pairwise(numbers)) or len(numbers) > 1000:
        raise ValueError("give up to 1,000 numbers, each larger than the one before")
    return numbers


Name = Annotated[str, AfterValidator(_check_name)]
Where = Annotated[str, Field(min_length=1)]
# A file's name need not be UTF-8, which Pydantic demands of a text that it checks.
_AS_TYPED = WrapValidator(lambda given, check: given if isinstance(given, str) and given.strip() else check(given))
Places = Annotated[list[Annotated[Where, _AS_TYPED]], ONE_OR_MANY]


class Stratum(Settings):
    """A stratifier that the user defines: bands of a column, or other stratifiers crossed."""

    name: Annotated[str, Field(min_length=1, max_length=100)] | None = None
    column: str | None = None
    edges: Annotated[tuple[float, ...], AfterValidator(_check_ascending)] = ()
    percentiles: Annotated[tuple[Annotated[float, Field(gt=0, lt=100)], ...], AfterValidator(_check_ascending)] = ()
    cross: Annotated[tuple[str, ...], AfterValidator(_check_distinct)] = ()

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        kinds = sum(map(bool, (self.edges, self.percentiles, self.cross)))
        if kinds != 1 or bool(self.column) == bool(self.cross) or len(self.cross) not in (0, 2, 3, 4):
            raise ValueError("give a `column` with `edges` or `percentiles`, or two to four stratifiers to `cross`")
        return self


def _name_or_stratum(given: Any) -> Any:
    # By hand, since a union would also complain that a faulty table is no text.
    return given if isinstance(given, str) else Stratum.model_validate(given)


Keep = Annotated[tuple[str, ...], ONE_OR_MANY, AfterValidator(_check_distinct)]
Strata = Annotated[list[Annotated[str | Stratum, BeforeValidator(_name_or_stratum)]] | None, ONE_OR_MANY]


class Summarising(Settings):
    """The keys that `model.score` takes from a programme."""

    keep: Keep = ()
    strata: Strata = None


class SourceSettings(Settings):
    """One source of a cohort. Its layout and its model already include what it inherits."""

    input: Annotated[Places, Field(min_length=1)]
    exclude: Places = []
    model: Where
    layout: Layout = Layout()


class Cohort(Settings):
    input: Places = []
    exclude: Places = []
    model: Where | None = None
    strata: Strata = None
    standard_population: Where | None = None
    layout: Layout = Layout()
    sources: Annotated[dict[Name, SourceSettings], AfterValidator(_check_distinct)] = {}

    def all_sources(self, name: str) -> dict[str, SourceSettings]:
        """List the sources. The cohort's own `input` is the first, and has the cohort's `name`."""
        if not self.input:  # and so the cohort's `exclude` can only be meant for its sources
            return {
                own: source.model_copy(update={"exclude": [*self.exclude, *source.exclude]})
                for own, source in self.sources.items()
            }
        keys = {key: getattr(self, key) for key in SourceSettings.model_fields}
        return {name: SourceSettings.model_construct(**keys), **self.sources}

    @property
    def id_layout(self) -> Layout:
        """The layout that gives a list of people the ids that they have in this cohort's tables."""
        return _id_layout([source.layout for source in self.all_sources("").values()] or [self.layout])

    @model_validator(mode="before")
    @classmethod
    def _hand_down(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or not isinstance(given.get("sources"), Mapping):
            return given
        return {**given, "sources": {name: _inherit(given, source) for name, source in given["sources"].items()}}

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        if not self.input and not self.sources:
            raise ValueError("give the cohort an `input`, or `sources`")
        if self.input and not self.model:
            raise ValueError("give the cohort a `model`")
        if len({source.layout.ids_per_site for source in self.all_sources("").values()}) > 1:
            raise ValueError(
                "only some sources have `ids_per_site`. Set it in the cohort's layout, and give each source without "
                'a site column its own site, like: layout.constants.site = "Leipzig"'
            )
        return self


def _inherit(cohort: Mapping[str, Any], source: Any) -> Any:
    """Give a source, as it was written, its cohort's model and layout. A mistake is left for validation to report."""
    if not isinstance(source, Mapping):
        return source
    inherited = {key: cohort[key] for key in ("model", "layout") if key in cohort}
    of_cohort, own = cohort.get("layout"), source.get("layout")
    if isinstance(of_cohort, Mapping) and isinstance(own, Mapping):
        return {**inherited, **source, "layout": inherit_layout(of_cohort, own)}
    return {**inherited, **source}


def _id_layout(layouts: Sequence[Layout]) -> Layout:
    """Keep the keys that shape ids. A constant site stands for a list's missing one only if every source has it."""
    sites = {layout.constants.get("site") for layout in layouts}
    constants = {"site": sites.pop()} if len(sites) == 1 and None not in sites else {}
    return Layout.model_validate({"ids_per_site": any(each.ids_per_site for each in layouts), "constants": constants})


class Programme(Settings):
    output: Where
    keep: Keep = ()
    withdrawn: Where | None = None
    seen: Where | None = None
    cohorts: Annotated[dict[Name, Cohort], Field(min_length=1), AfterValidator(_check_distinct)]

    @model_validator(mode="after")
    def _check_source_names(self) -> Self:
        for name, cohort in self.cohorts.items():
            if cohort.input and name.casefold() in map(str.casefold, cohort.sources):
                raise ValueError(f"cohorts.{name}: its own `input` is the source {name}. Give the other another name")
        return self

    def chosen(self, only: str | Sequence[str] | None) -> list[str]:
        names = [only] if isinstance(only, str) else list(self.cohorts if only is None else only)
        for name in (name for name in names if name not in self.cohorts):
            raise ConfigurationError(f"The programme has no cohort {name!r}. {suggest(name, self.cohorts)}")
        return names


def load_programme(where: str | os.PathLike[str]) -> Programme:
    """Read a programme file. Relative paths in it start at the file."""
    file = Location.of(where)
    programme = Programme.load(file)

    def resolve(path: str) -> str:
        return Location.of(path, file.parent).url

    def paths_of(source: Cohort | SourceSettings) -> dict[str, Any]:
        return {
            "input": list(map(resolve, source.input)),
            "exclude": list(map(resolve, source.exclude)),
            "model": source.model and resolve(source.model),
            "layout": source.layout.starting_at(file.parent),
        }

    cohorts = {
        name: cohort.model_copy(
            update={
                **paths_of(cohort),
                "standard_population": cohort.standard_population and resolve(cohort.standard_population),
                "sources": {own: source.model_copy(update=paths_of(source)) for own, source in cohort.sources.items()},
            }
        )
        for name, cohort in programme.cohorts.items()
    }
    places = {key: resolve(path) for key in ("output", "withdrawn", "seen") if (path := getattr(programme, key))}
    return programme.model_copy(update={**places, "cohorts": cohorts})


def salvage_programme(where: str | os.PathLike[str]) -> Programme | None:
    """Read what a withdrawal needs from a file with a mistake: the output, the list, and cohorts' names and sites."""
    file = Location.of(where)
    with suppress(*STORE_ERRORS, ValueError, KeyError, TypeError, AttributeError, ConfigurationError):
        given = tomllib.loads(file.read().decode("utf-8-sig"))
        cohorts = {}
        for name, cohort in given["cohorts"].items():
            with suppress(ValueError, AttributeError):
                cohorts[_check_name(name)] = Cohort.model_construct()
                sources = [_inherit(cohort, source) for source in cohort.get("sources", {}).values()]
                sources += [cohort] if "input" in cohort or not sources else []
                cohorts[name] = Cohort.model_construct(layout=_id_layout(list(map(_salvage_layout, sources))))
        places = {key: Location.of(given[key], file.parent).url for key in ("output", "withdrawn") if given.get(key)}
        return Programme.model_construct(output=places["output"], withdrawn=places.get("withdrawn"), cohorts=cohorts)
    return None


def _salvage_layout(source: Mapping[str, Any]) -> Layout:
    keys = source.get("layout", {})
    return Layout.model_validate({key: keys[key] for key in ("ids_per_site", "constants") if key in keys})
