"""Recipe layers: partial mappings of `Recipe` fields, of which a later one overrides an earlier one."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, get_origin

from lowlight.config.recipe import Recipe
from lowlight.config.schema import validate_mapping
from lowlight.errors import InputError

type Layer = Mapping[str, Any]

MAPPING_KEYS = tuple(field.name for field in fields(Recipe) if get_origin(field.type) is dict)
DURATION_KEYS = ("steps", "epochs")


def validate_layer(layer: Any) -> None:
    """Validate each entry of `layer`. Constraints between parameters apply only to the merged layers."""
    if "seed" in validate_mapping(layer):
        raise InputError("Parameter 'seed' belongs in the list 'seeds'.")
    Recipe.parse_fields(layer)


def merge_layers(*layers: Layer) -> dict[str, Any]:
    """Merge valid `layers`. Each of `MAPPING_KEYS` merges entry by entry, and either duration key overrides both."""
    merged: dict[str, Any] = {}
    for layer in layers:
        if any(key in layer for key in DURATION_KEYS):
            merged = omit_keys(merged, DURATION_KEYS)
        merged |= {key: merged.get(key, {}) | value if key in MAPPING_KEYS else value for key, value in layer.items()}
    return merged


def omit_keys(values: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}
