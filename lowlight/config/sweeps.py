"""The entries of `sweeps`, each of which generates one run for each value of one setting."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from lowlight.config.layers import MAPPING_KEYS, merge_layers, omit_keys, validate_layer
from lowlight.config.runs import validate_label, validate_run_entry
from lowlight.config.schema import prefix_errors, validate_mapping, validate_name
from lowlight.errors import InputError, validate_choice
from lowlight.files import hash_json

NAME_SEPARATOR = "__"
MAX_VALUE_NAME_LENGTH = 32


@dataclass(frozen=True)
class Sweep:
    name: str
    setting: str  # a recipe key, or KEY.ENTRY for an entry of a mapping
    values: list[Any]
    run_entry: dict[str, Any]  # the keys that its runs share

    @classmethod
    def from_entry(cls, name: str, entry: Any) -> Self:
        """Parse and validate `entry`, the value of `sweeps.<name>`."""
        validate_name("sweep", name)
        with prefix_errors(f"sweeps.{name}"):
            run_entry = omit_keys(validate_mapping(entry), ("setting", "values"))
            setting, values = entry.get("setting"), entry.get("values")
            if not isinstance(setting, str):
                raise InputError(f"Parameter 'setting' is required and must be a recipe key, got {setting!r}.")
            if not isinstance(values, list) or not values:
                raise InputError(f"Parameter 'values' is required and must be a non-empty list, got {values!r}.")
            validate_run_entry(run_entry)
            sweep = cls(name, setting, values, run_entry)
            sweep._validate_setting()
            sweep._validate_values()
        validate_label(f"sweeps.{name}", run_entry.get("label", name))
        return sweep

    @property
    def label(self) -> str:
        return str(self.run_entry.get("label", self.name))

    @property
    def value_by_run(self) -> dict[str, Any]:
        """The value of each generated run, by its name. A name depends on the sweep's name and that value only."""
        return {f"{self.name}{NAME_SEPARATOR}{_encode_value(value)}": value for value in self.values}

    def generate_runs(self) -> dict[str, dict[str, Any]]:
        """Return an entry of `runs` for each value."""
        return {
            run: merge_layers(
                self.run_entry, self._create_layer(value), {"label": f"{self.label} ({format_value(value)})"}
            )
            for run, value in self.value_by_run.items()
        }

    def _create_layer(self, value: Any) -> dict[str, Any]:
        key, _, entry_name = self.setting.partition(".")
        return {key: {entry_name: value} if entry_name else value}

    def _validate_setting(self) -> None:
        key, separator, entry_name = self.setting.partition(".")
        if separator and not (key in MAPPING_KEYS and entry_name):
            patterns = " or ".join(f"{mapping_key}.NAME" for mapping_key in MAPPING_KEYS)
            raise InputError(f"Parameter 'setting' must be a recipe key or {patterns}, got {self.setting!r}.")
        fixed_values = self.run_entry.get(key, {}) if entry_name else self.run_entry
        if (name := entry_name or key) in fixed_values:
            raise InputError(f"The swept setting {self.setting!r} also has the fixed value {fixed_values[name]!r}.")

    def _validate_values(self) -> None:
        value_by_name: dict[str, Any] = {}
        for value in self.values:
            validate_layer(self._create_layer(value))
            name = _encode_value(value).casefold()  # file systems can be case-insensitive
            if name in value_by_name:
                raise InputError(f"Parameter 'values' has the duplicates {value_by_name[name]!r} and {value!r}.")
            value_by_name[name] = value


def add_sweep_runs(runs: Mapping[str, Any], sweeps: Collection[Sweep]) -> dict[str, Any]:
    """Return `runs` followed by the runs that `sweeps` generate."""
    all_runs = dict(runs)
    for sweep in sweeps:
        generated_runs = sweep.generate_runs()
        for name in sweep.name, *generated_runs:
            if name in all_runs:
                raise InputError(f"sweeps.{sweep.name}: {name!r} is already the name of a run.")
        all_runs |= generated_runs
    for sweep in sweeps:
        if "extends" in sweep.run_entry:
            with prefix_errors(f"sweeps.{sweep.name}.extends"):
                validate_choice("run", sweep.run_entry["extends"], all_runs)
    return all_runs


def expand_selection(selected: Iterable[Any], runs: Mapping[str, Any], sweeps: Iterable[Sweep]) -> list[Any]:
    """Replace the first reference to each sweep in `selected` by all its runs, and drop the other references.

    A reference is the sweep's name, or a name that it generates or generated for a value that has been removed.
    """
    sweeps = sorted(sweeps, key=lambda sweep: -len(sweep.name))  # the longest matching prefix wins
    sweep_by_name = {name: sweep for sweep in sweeps for name in (sweep.name, *sweep.value_by_run)}
    expanded = []
    for name in selected:
        sweep = sweep_by_name.get(str(name))
        if sweep is None and str(name) not in runs:
            sweep = next((sweep for sweep in sweeps if str(name).startswith(sweep.name + NAME_SEPARATOR)), None)
        expanded += [run for run in sweep.value_by_run if run not in expanded] if sweep else [name]
    return expanded


def format_value(value: Any) -> str:
    """Return the text of a swept value. Equal numbers, such as 1 and 1.0, have the same text."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "none" if value is None else json.dumps(value, ensure_ascii=False, sort_keys=True)


def _encode_value(value: Any) -> str:
    """Return the part of a run's name for `value`: its text if that is safe, else its words and a hash."""
    text = format_value(value)
    if len(text) <= MAX_VALUE_NAME_LENGTH and re.fullmatch(r"[\w.+-]*\w", text, re.ASCII):
        return text
    words = "-".join(re.findall(r"\w+", text, re.ASCII))
    return f"{words[:MAX_VALUE_NAME_LENGTH]}-{hash_json(value)[:8]}"
