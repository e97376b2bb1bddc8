"""The validated contents of params.yaml."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from lowlight.config.datasets import DatasetConfig
from lowlight.config.imports import ARCHITECTURES
from lowlight.config.layers import merge_layers
from lowlight.config.loader import load_yaml
from lowlight.config.profiles import resolve_profile, validate_model_layers, validate_profiles
from lowlight.config.recipe import Recipe
from lowlight.config.references import BASELINES, validate_external_paths, validate_external_values
from lowlight.config.runs import add_inherited_keys, merge_run_layers, validate_labels, validate_run_entry
from lowlight.config.schema import ValidatedConfig, prefix_errors, validate_mapping, validate_name
from lowlight.config.sweeps import Sweep, add_sweep_runs, expand_selection
from lowlight.errors import InputError, validate_choice


@dataclass(frozen=True)
class Settings(ValidatedConfig):
    """`runs` and `selected` include the runs that `sweeps` generate, and every entry of `runs` has a `model`."""

    profile: str = ""
    dataset: str = ""
    seeds: list[int] = field(default_factory=list)
    selected: list[str] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)
    external: dict[str, str] = field(default_factory=dict)
    elsewhere: list[str] = field(default_factory=list)
    own_code: str = "my_models"
    benchmark: str = "small"
    datasets: dict[str, Any] = field(default_factory=dict)
    runs: dict[str, Any] = field(default_factory=dict)
    sweeps: dict[str, Sweep] = field(default_factory=dict)
    models: dict[str, Any] = field(default_factory=dict)
    profiles: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Parse the contents of params.yaml, expanding its sweeps."""
        values = cls.parse_fields(values)
        sweeps = {name: Sweep.from_entry(name, entry) for name, entry in values.get("sweeps", {}).items()}
        runs = add_inherited_keys(add_sweep_runs(values.get("runs", {}), sweeps.values()))
        selected = expand_selection(values.get("selected", []), runs, sweeps.values())
        return super().from_dict(values | {"sweeps": sweeps, "runs": runs, "selected": selected})

    @classmethod
    def from_file(cls, file: Path, profile: str | None = None, dataset: str | None = None) -> Self:
        """Read `file`. A `profile` other than the file's also replaces `dataset`, `seeds` and `selected`."""
        with prefix_errors(file.name):
            values = dict(validate_mapping(load_yaml(file)))
            settings = cls.from_dict(values)
            if profile not in (None, settings.profile):
                values |= settings.get_profile_selection(profile)
            return cls.from_dict(values | ({"dataset": dataset} if dataset else {}))

    def get_profile_selection(self, name: Any) -> dict[str, Any]:
        """Return the values of the top-level keys that select the profile `name`."""
        profile = resolve_profile(self.profiles, name)
        if isinstance(profile.selected, str) and profile.selected != "all":
            raise InputError(f"profiles.{name}.selected must be a list or 'all', got {profile.selected!r}.")
        names = self.runs if profile.selected == "all" else profile.selected
        selected = expand_selection(names, self.runs, self.sweeps.values())
        return {"profile": name, "dataset": profile.dataset, "seeds": profile.seeds, "selected": selected}

    @property
    def scored_metrics(self) -> list[str]:
        """The entries of `metrics` that the selected profile does not skip."""
        skipped_metrics = resolve_profile(self.profiles, self.profile).skipped_metrics
        return [name for name in self.metrics if name not in skipped_metrics]

    @property
    def dataset_config(self) -> DatasetConfig:
        return self._parse_dataset_config(self.dataset)

    def validate_paths(self, root: Path, builtin_datasets: Collection[str]) -> None:
        """Validate the settings that depend on the files of the study in `root`: `external` and dataset names."""
        file = root / "params.yaml"
        profiles = {name: resolve_profile(self.profiles, name) for name in self.profiles}
        known_datasets = {*builtin_datasets, self.dataset, self.from_file(file).dataset, *self.elsewhere}
        known_datasets |= {profile.dataset for profile in profiles.values()}
        known_datasets |= {path.name for path in (root / "data").glob("*")}
        sections = {f"profiles.{name}.by_dataset": profile.by_dataset for name, profile in profiles.items()}
        for key_path, section in ({"datasets": self.datasets} | sections).items():
            for name in section:
                with prefix_errors(f"{file.name}: {key_path}.{name} is neither built in nor in {root / 'data'}"):
                    validate_choice("dataset", name, sorted(known_datasets))
        with prefix_errors(file.name):
            validate_external_paths(self.external, root)

    def validate_pipeline_selection(self, root: Path) -> None:
        """Require that `selected` in `root`'s params.yaml, which DVC reads literally, has each sweep expanded."""
        file = root / "params.yaml"
        listed = load_yaml(file)["selected"]
        expected = expand_selection(listed, self.runs, self.sweeps.values())
        if sorted(listed) != sorted(expected):
            raise InputError(
                f"{file.name}: 'selected' must list exactly the runs of each sweep in it: expected {expected}, "
                f"got {listed}. Run `lowlight use` or `make study`, which update it."
            )

    def get_label(self, name: str) -> str:
        return str(self.runs.get(name, {}).get("label", name))

    def resolve_recipe(self, run: str, seed: int = 0) -> Recipe:
        """Merge `models`, the profile's layers, the run's ancestors and the run; later layers override."""
        profile = resolve_profile(self.profiles, self.profile)
        values = merge_run_layers(
            self.runs,
            run,
            lambda model: merge_layers(self.models.get(model, {}), *profile.list_layers(model, self.dataset)),
        )
        with self._prefix_run_errors(run):
            return Recipe.from_dict(values | {"seed": seed})

    def __post_init__(self) -> None:
        super().__post_init__()
        for kind, names in ("profile", self.profiles), ("run", self.runs), ("row", self.external):
            for name in names:
                validate_name(kind, name)
        for name in self.dataset, *self.elsewhere:
            validate_name("dataset", name)
        validate_external_values(self.external)
        if not all(type(seed) is int for seed in self.seeds):  # DVC interpolates each seed into paths
            raise InputError(f"Parameter 'seeds' must be a list of integers, got {self.seeds}.")
        rows = [*BASELINES, *self.runs, *self.external]
        for name, values in (
            ("seeds", self.seeds),
            ("selected", self.selected),
            ("metrics", self.metrics),
            ("rows", rows),
        ):
            if not values or len({str(value).casefold() for value in values}) < len(values):
                raise InputError(f"The {name} list must be non-empty and have no duplicates, got {values}.")
        for run in self.selected:
            validate_choice("run", run, self.runs)
        self._validate_recipes()
        if not self.scored_metrics:
            raise InputError(f"profiles.{self.profile}.skipped_metrics leaves none of the metrics {self.metrics}.")
        for run, entry in self.runs.items():
            if entry.get("against") is not None:
                validate_choice(f"'against' of {run}:", entry["against"], rows)
        validate_labels(self.runs, rows)
        validate_choice("benchmark", self.benchmark, ("tiny", "small", "full"))
        for name in self.datasets:
            self._parse_dataset_config(name)

    def _validate_recipes(self) -> None:
        """Validate every layer by itself, and then each run's recipe in the selected profile."""
        for run, entry in self.runs.items():
            with self._prefix_run_errors(run):
                validate_run_entry(entry)
                if "model" not in entry:
                    raise InputError("Parameter 'extends' or 'model' is required.")
        model_names = sorted({*ARCHITECTURES, *(entry["model"] for entry in self.runs.values())})
        validate_model_layers("models", self.models, model_names)
        validate_profiles(self.profiles, model_names)
        for run in self.runs:
            for seed in self.seeds:
                self.resolve_recipe(run, seed)

    def _prefix_run_errors(self, run: str) -> AbstractContextManager[None]:
        return prefix_errors(f"Run {run!r} in profile {self.profile!r}")

    def _parse_dataset_config(self, name: str) -> DatasetConfig:
        with prefix_errors(f"datasets.{name}"):
            return DatasetConfig.from_dict(validate_mapping(self.datasets.get(name, {})))
