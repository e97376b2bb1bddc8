"""Validation of settings: typed dataclass fields, names and mappings."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import Field, dataclass, field, fields
from types import NoneType, UnionType
from typing import Any, Literal, Self, get_args, get_origin

from lowlight.errors import InputError, validate_choice


@contextmanager
def prefix_errors(key_path: str) -> Iterator[None]:
    """Prepend `key_path` to the message of an `InputError` raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{key_path}: {error}") from error


def validate_name(kind: str, name: object) -> None:
    """Raise `InputError` unless `name` is safe as a directory name and as a command-line argument."""
    if not (isinstance(name, str) and re.fullmatch(r"\w([\w.+-]*\w)?", name)):
        raise InputError(f"The {kind} name {name!r} must be a string of letters and digits, with . _ + - between them.")


def validate_mapping(value: Any) -> Mapping[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"Expected a mapping, got {value!r}.")
    return value


def create_bounded_field(default: float | None, minimum: float, maximum: float = math.inf) -> Any:
    """Return a dataclass field whose value must be finite and in [`minimum`, `maximum`]."""
    return field(default=default, metadata={"range": (minimum, maximum)})


@dataclass(frozen=True)
class ValidatedConfig:
    """Rejects an unknown field and a value of the wrong type or range, with an `InputError` that names the field."""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        return cls(**cls.parse_fields(values))

    @classmethod
    def parse_fields(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Validate each entry of `values` by itself, and return it converted to its field's type."""
        definitions = {definition.name: definition for definition in fields(cls)}
        for name in values:
            validate_choice("parameter", name, definitions)
        return {name: _parse_value(definitions[name], value) for name, value in values.items()}

    def __post_init__(self) -> None:
        for name, value in self.parse_fields(vars(self)).items():
            object.__setattr__(self, name, value)


def _parse_value(definition: Field[Any], value: Any) -> Any:
    if get_origin(definition.type) is Literal:
        validate_choice(definition.name, value, get_args(definition.type))
        return value
    annotations = get_args(definition.type) if isinstance(definition.type, UnionType) else (definition.type,)
    types: list[Any] = [get_origin(annotation) or annotation for annotation in annotations]
    if NoneType in types and value in (None, "none", "None"):
        return None
    if type(value) is int and float in types:  # 1 and 1.0 are the same recipe
        value = float(value)
    elif type(value) is float and int in types and value.is_integer():  # YAML reads 1e3 as a float
        value = int(value)
    if type(value) not in types:
        hint = " (true or false)" if bool in types else ""
        raise InputError(f"Parameter {definition.name!r} must be of type {types[0].__name__}{hint}, got {value!r}.")
    if "range" in definition.metadata:
        minimum, maximum = definition.metadata["range"]
        if not (minimum <= value <= maximum and math.isfinite(value)):
            expected = f"at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
            raise InputError(f"Parameter {definition.name!r} must be {expected}, got {value!r}.")
    return value
