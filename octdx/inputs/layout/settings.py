"""Loads the TOML files that users write, strictly and with errors in plain words."""

import tomllib
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from octdx.errors import ConfigurationError, suggest
from octdx.storage import Location, explaining_store_errors


def _as_list(given: Any) -> Any:
    return [given] if isinstance(given, str | int | float) else given


ONE_OR_MANY = BeforeValidator(_as_list)
Texts = Annotated[tuple[str, ...], ONE_OR_MANY]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return given

    @classmethod
    def parse(cls, given: Mapping[str, Any], origin: str) -> Self:
        """Validate the keys. `origin` says in an error where they came from."""
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            # Never pydantic's own text: it quotes the value, which might be a misplaced credential.
            problems = [
                f"{'.'.join(map(str, problem['loc']))}: {problem['msg'].removeprefix('Value error, ')}".lstrip(": ")
                for problem in error.errors()
            ]
            raise ConfigurationError(f"In {origin}: {'; '.join(problems)}") from None

    @classmethod
    def load(cls, file: Location) -> Self:
        with explaining_store_errors():
            try:
                return cls.parse(tomllib.loads(file.read().decode("utf-8-sig")), str(file))
            except FileNotFoundError, IsADirectoryError:
                raise ConfigurationError(f"There is no file {file}.") from None
            except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
                raise ConfigurationError(f"{file} is not TOML in UTF-8: {error}") from None
