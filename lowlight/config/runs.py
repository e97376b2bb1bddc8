"""The entries of `runs`: their inherited keys, their labels and the merging of their recipes."""

from collections.abc import Callable, Mapping
from typing import Any

from lowlight.config.inheritance import list_inheritance_chain
from lowlight.config.layers import Layer, merge_layers, omit_keys, validate_layer
from lowlight.config.recipe import Recipe
from lowlight.errors import InputError, validate_choice

NON_RECIPE_KEYS = ("extends", "against", "label")
MODEL_SPECIFIC_KEYS = ("options", "init_checkpoint")  # their values are valid for one architecture only


def validate_run_entry(entry: Mapping[str, Any]) -> None:
    """Validate the keys of a run's entry, and the values of its recipe keys."""
    for key in entry:
        validate_choice("parameter", key, [*NON_RECIPE_KEYS, *Recipe.__dataclass_fields__])
    validate_layer(omit_keys(entry, NON_RECIPE_KEYS))


def add_inherited_keys(runs: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """Return `runs` with each inherited `model`, and with `against` defaulting to the value of `extends`."""
    completed_runs = {}
    for name, entry in runs.items():
        ancestors = [runs[ancestor] for ancestor in list_inheritance_chain("run", runs, name)]
        models = [ancestor["model"] for ancestor in ancestors if "model" in ancestor]
        defaults = {"model": models[-1]} if models else {}
        if "extends" in entry:
            defaults["against"] = entry["extends"]
        completed_runs[name] = defaults | entry
    return completed_runs


def merge_run_layers(runs: Mapping[str, Any], name: str, get_model_layer: Callable[[str], Layer]) -> dict[str, Any]:
    """Return the recipe fields of the run `name`. `get_model_layer` returns the layer below the runs of a model.

    A run that extends a run of another model inherits every field except `MODEL_SPECIFIC_KEYS`, which come from the
    layer of its own model.
    """
    chain = [runs[ancestor] for ancestor in list_inheritance_chain("run", runs, name)]
    model = chain[0]["model"]
    values = dict(get_model_layer(model))
    for entry in chain:
        if entry["model"] != model:
            model = entry["model"]
            model_values = {key: value for key, value in get_model_layer(model).items() if key in MODEL_SPECIFIC_KEYS}
            values = omit_keys(values, MODEL_SPECIFIC_KEYS) | model_values
        values = merge_layers(values, omit_keys(entry, NON_RECIPE_KEYS))
    return values


def validate_label(key_path: str, label: Any) -> None:
    if type(label) not in (str, int) or not str(label).strip():
        raise InputError(f"{key_path}.label must be a non-empty string, got {label!r}.")


def validate_labels(runs: Mapping[str, Any], rows: list[str]) -> None:
    """Require that no two of the tables' `rows` share a label or a name."""
    row_by_text = {row: row for row in rows}
    for run, entry in runs.items():
        label = entry.get("label", run)
        validate_label(f"runs.{run}", label)
        other_row = row_by_text.setdefault(str(label).strip(), run)
        if other_row != run:
            raise InputError(f"runs.{run}.label {label!r} is already the label or the name of {other_row!r}.")
