"""The entries of `profiles`: a selection of runs, and the recipe layers that set their budget."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from lowlight.config.inheritance import list_inheritance_chain
from lowlight.config.layers import Layer, merge_layers, validate_layer
from lowlight.config.schema import ValidatedConfig, prefix_errors, validate_mapping
from lowlight.errors import validate_choice


@dataclass(frozen=True)
class Profile(ValidatedConfig):
    extends: str | None = None
    dataset: str = "quick"
    seeds: list[int] = field(default_factory=lambda: [0])
    selected: list[str] | str = "all"
    skipped_metrics: list[str] = field(default_factory=list)
    train: dict[str, Any] = field(default_factory=dict)
    by_model: dict[str, Any] = field(default_factory=dict)
    by_dataset: dict[str, Any] = field(default_factory=dict)

    def list_layers(self, model: str, dataset: str) -> list[Layer]:
        """Return the layers that apply to `model` on `dataset`, in increasing order of precedence."""
        return [self.train, self.by_model.get(model, {}), self.by_dataset.get(dataset, {}).get(model, {})]


def validate_profiles(profiles: Mapping[str, Any], model_names: Collection[str]) -> None:
    """Validate every entry of `profiles`, including the layers that no selected run uses."""
    for name, entry in profiles.items():
        list_inheritance_chain("profile", profiles, name)
        with prefix_errors(f"profiles.{name}"):
            profile = Profile.from_dict(entry)
        with prefix_errors(f"profiles.{name}.train"):
            validate_layer(profile.train)
        validate_model_layers(f"profiles.{name}.by_model", profile.by_model, model_names)
        for dataset, layers in profile.by_dataset.items():
            validate_model_layers(f"profiles.{name}.by_dataset.{dataset}", layers, model_names)


def validate_model_layers(key_path: str, layers: Any, model_names: Collection[str]) -> None:
    """Validate `layers`, the mapping at `key_path` from a model's name to its layer."""
    with prefix_errors(key_path):
        validate_mapping(layers)
    for model, layer in layers.items():
        with prefix_errors(f"{key_path}.{model}"):
            validate_choice("model", model, model_names)
            validate_layer(layer)


def resolve_profile(profiles: Mapping[str, Any], name: str) -> Profile:
    """Merge the profile `name` over its ancestors. `profiles` must have passed `validate_profiles`."""
    profile = Profile()
    for ancestor in list_inheritance_chain("profile", profiles, name):
        entry = profiles[ancestor]
        merged_layers = {
            "train": merge_layers(profile.train, entry.get("train", {})),
            "by_model": _merge_model_layers(profile.by_model, entry.get("by_model", {})),
            "by_dataset": profile.by_dataset
            | {
                dataset: _merge_model_layers(profile.by_dataset.get(dataset, {}), layers)
                for dataset, layers in entry.get("by_dataset", {}).items()
            },
        }
        profile = Profile.from_dict(vars(profile) | entry | merged_layers)
    return profile


def _merge_model_layers(base: dict[str, Layer], overrides: dict[str, Layer]) -> dict[str, Layer]:
    return base | {model: merge_layers(base.get(model, {}), layer) for model, layer in overrides.items()}
