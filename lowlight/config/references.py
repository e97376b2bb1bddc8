"""The rows of the tables that the study does not train: baselines and `external` methods."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lowlight.config.paths import resolve_dependency
from lowlight.errors import InputError

# The import path of each baseline that is a function of the input image alone.
IMAGE_BASELINES = {
    "unchanged": "lowlight.inference.baselines:apply_identity",
    "gamma": "lowlight.inference.baselines:apply_gamma",
    "auto-exposure": "lowlight.inference.baselines:apply_auto_exposure",
    "clahe": "lowlight.inference.baselines:apply_clahe",
}
RETRIEVAL_BASELINE = "retrieval"  # also depends on the training pairs
BASELINES = (*IMAGE_BASELINES, RETRIEVAL_BASELINE)


def resolve_external_path(root: Path, location: str) -> Path:
    """Return the directory or the checkpoint that a value of `external` denotes. A directory takes precedence."""
    return root / location if (root / location).is_dir() else resolve_dependency(root, location)


def validate_external_values(external: Mapping[str, Any]) -> None:
    for name, location in external.items():
        if not (isinstance(location, str) and location):
            raise InputError(f"external.{name} must be the path of a directory or of a checkpoint, got {location!r}.")


def validate_external_paths(external: Mapping[str, str], root: Path) -> None:
    for name, location in external.items():
        if not (path := resolve_external_path(root, location)).exists():
            raise InputError(
                f"external.{name}: {path} is not a directory or a checkpoint, "
                f"and {location!r} is not the name of pretrained weights."
            )
