"""A study directory: its settings, its datasets, and the paths of its results."""

import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from lowlight.config.settings import Settings
from lowlight.errors import InputError
from lowlight.files import write_file_atomically
from lowlight.study.provenance import PACKAGE_DIRECTORY, hash_package
from lowlight.study.records import CHECKPOINT_FILENAME

if TYPE_CHECKING:
    from lowlight.data.dataset import Dataset
    from lowlight.models.base import EnhancementModel


def find_study_root() -> Path:
    for directory in Path.cwd(), *Path.cwd().parents:
        if (directory / "params.yaml").exists():
            return directory
    raise InputError("There is no params.yaml in or above the current directory. `lowlight new DIR` creates a study.")


def find_other_package(root: Path) -> Path | None:
    """Return the study's own copy of the package, if it has one and that is not the imported one."""
    package = root / "lowlight"
    return package if (package / "__main__.py").exists() and not package.samefile(PACKAGE_DIRECTORY) else None


@dataclass(frozen=True)
class Study:
    root: Path
    settings: Settings

    @classmethod
    def open(cls, profile: str | None = None, dataset: str | None = None) -> Self:
        """Open the study in or above the current directory."""
        root = find_study_root()
        if (package := find_other_package(root)) and hash_package(package) != hash_package():
            raise InputError(
                f"This study's code in {package} differs from the imported {PACKAGE_DIRECTORY}. "
                "Use `make lab`, or run `pip install -e .` in the study."
            )
        if str(root) not in sys.path:  # a user's models must be importable from the notebooks directory
            sys.path.append(str(root))
        return cls(root, Settings.from_file(root / "params.yaml", profile, dataset))

    def validate_paths(self) -> None:
        """Raise InputError if a dataset name or an `external` path in the settings does not exist."""
        from lowlight.data.specs import DATASETS

        self.settings.validate_paths(self.root, DATASETS)

    def select_profile(self, profile: str | None, dataset: str | None) -> Self:
        """Write `profile` and `dataset` to params.yaml, preserving its comments and other keys."""
        from ruamel.yaml import YAML

        path, yaml = self.root / "params.yaml", YAML()
        selection: dict[str, Any] = {"selected": self.settings.selected}  # with each sweep expanded, for DVC
        if profile:
            selection |= self.settings.get_profile_selection(profile)
        if dataset:
            selection["dataset"] = dataset
        updated_study = replace(self, settings=replace(self.settings, **selection))
        yaml.width, yaml.default_flow_style = 4096, None
        values = yaml.load(path)
        if changes := {name: value for name, value in selection.items() if values[name] != value}:
            values.update(changes)
            with write_file_atomically(path) as temporary_path:
                yaml.dump(values, temporary_path)
        return updated_study

    @property
    def selection(self) -> dict[str, str]:
        """The arguments of `open` that give this study's profile and dataset."""
        return {"profile": self.settings.profile, "dataset": self.settings.dataset}

    @property
    def results_directory(self) -> Path:
        """The directory of small files, which git tracks."""
        return self.root / "results" / self.settings.profile / self.settings.dataset

    @property
    def outputs_directory(self) -> Path:
        """The directory of large files and dataset images, which DVC tracks."""
        return self.root / "outputs" / self.settings.profile / self.settings.dataset

    @property
    def cache_directory(self) -> Path:
        """The directory of files that can be recomputed."""
        return self.root / ".cache"

    @property
    def pixel_cache_directory(self) -> Path:
        """The directory of decoded images. Its parent is keyed by the code, so that a code change invalidates it."""
        return self.cache_directory / "images" / hash_package() / "pixels"

    @property
    def data_directory(self) -> Path:
        return self.root / "data" / self.settings.dataset

    @property
    def data_note(self) -> str:
        from lowlight.data.specs import get_dataset_spec

        is_synthetic = get_dataset_spec(self.settings.dataset).is_synthetic
        return "The pairs are synthetic: what follows is a demonstration, not evidence." if is_synthetic else ""

    def get_dataset_settings(self, name: str | None = None) -> dict[str, Any]:
        """Return the settings of the dataset `name`, by default the selected one, as plans and records store them."""
        settings = self.settings if name is None else replace(self.settings, dataset=name)
        return settings.dataset_config.to_dict()

    def get_run_results_directory(self, run: str, seed: int) -> Path:
        return self.results_directory / "runs" / run / f"seed-{seed}"

    def get_run_outputs_directory(self, run: str, seed: int) -> Path:
        return self.outputs_directory / "runs" / run / f"seed-{seed}"

    def get_reference_directory(self, name: str) -> Path:
        """Return the results directory of a baseline or an `external` method."""
        return self.results_directory / "references" / name

    @property
    def cross_dataset_retrieval_directory(self) -> Path:
        """The parent of the retrieval baseline's `on-<dataset>/`. DVC allows no output inside its own directory."""
        return self.get_reference_directory("retrieval.elsewhere")

    def list_checkpoints(self) -> dict[str, Path]:
        """Return every checkpoint by name: the default model, the other pretrained ones, then the trained ones."""
        from lowlight.inference.enhancement import DEFAULT_MODEL
        from lowlight.models.checkpoints import list_pretrained_weights

        outputs_root = self.root / "outputs"
        pretrained = dict(sorted(list_pretrained_weights().items(), key=lambda item: item[0] != DEFAULT_MODEL))
        trained_paths = sorted(outputs_root.rglob(CHECKPOINT_FILENAME))
        return pretrained | {
            path.parent.relative_to(outputs_root).as_posix().replace("/runs/", "/"): path for path in trained_paths
        }

    def load_model(self, checkpoint: Path) -> "EnhancementModel":
        """Load a checkpoint of a built-in model, or of a custom model that params.yaml names."""
        from safetensors import SafetensorError

        from lowlight.models.checkpoints import load_model, read_metadata

        name = None
        with suppress(SafetensorError, ValueError):  # `load_model` reports an invalid file
            name = read_metadata(checkpoint).get("model", {}).get("name")
        return load_model(
            checkpoint, name if any(run["model"] == name for run in self.settings.runs.values()) else None
        )

    def scan_dataset(self, directory: Path | None = None) -> "Dataset":
        """Validate and split the pairs in `directory`. The default is `data_directory`, downloaded if absent."""
        from lowlight.data.dataset import Dataset
        from lowlight.data.downloads import ensure_dataset

        name, data = self.settings.dataset, self.settings.dataset_config
        if directory is None:
            ensure_dataset(name, directory := self.data_directory)
        directory_names = (data.folders[0], data.folders[1]) if data.folders else None
        return Dataset.from_directory(
            name,
            directory,
            self.pixel_cache_directory,
            directory_names,
            data.validation_share,
            data.test_share,
            data.fold_count,
        )

    def load_dataset_index(self) -> "Dataset":
        """Load the pairs that the pipeline's `data` stage indexed."""
        from lowlight.data.dataset import Dataset
        from lowlight.data.downloads import ensure_dataset

        ensure_dataset(self.settings.dataset, self.data_directory)
        return Dataset.from_index(
            self.results_directory / "pairs.json", self.data_directory, self.pixel_cache_directory
        )
