"""Checkpoints: one safetensors file, whose metadata holds the model's configuration and its training settings."""

import json
import subprocess
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save

from lowlight.config.imports import ARCHITECTURES
from lowlight.config.paths import PRETRAINED_DIRECTORY, resolve_dependency
from lowlight.errors import InputError, validate_choice
from lowlight.files import write_file_atomically
from lowlight.models import build_model, conversion
from lowlight.models.base import EnhancementModel

CHECKPOINT_FORMAT_VERSION = 1
# A study writes these while it runs. A checkpoint holds its own recipe, so params.yaml does not count either.
STUDY_STATE_PATHS = ("results", "dvc.lock", "params.yaml")


def list_pretrained_weights() -> dict[str, Path]:
    """Return the paths of the checkpoints in the package, by name."""
    return {path.stem: path for path in sorted(PRETRAINED_DIRECTORY.glob("*.safetensors"))}


def resolve_checkpoint_path(name_or_file: str | Path, root: Path = Path()) -> Path:
    """Return the file of pretrained weights by name, or else the path `name_or_file` relative to `root`."""
    path = resolve_dependency(root, str(name_or_file))
    if not (path.suffix or path.exists()):
        validate_choice("model", str(name_or_file), list_pretrained_weights())
    return path


def save_model(model: EnhancementModel, path: Path, metadata: dict[str, Any], half: bool = False) -> dict[str, Any]:
    """Write the checkpoint atomically and return its full metadata. If `half` is true, store float16 weights."""
    metadata = {
        "format": CHECKPOINT_FORMAT_VERSION,
        "model": model.model_config,
        "commit": _get_git_revision(),
    } | metadata
    weights = {
        name: (tensor.half() if half and tensor.is_floating_point() else tensor).cpu().contiguous().clone()
        for name, tensor in model.state_dict().items()
    }
    with write_file_atomically(path) as temporary_path:
        temporary_path.write_bytes(save(weights, {"lowlight": json.dumps(metadata)}))
    return metadata


def read_metadata(path: Path) -> dict[str, Any]:
    """Return a checkpoint's metadata, or an empty dictionary for a file that this package did not write."""
    if path.suffix != ".safetensors":
        return {}
    with safe_open(path, "pt") as file:
        return json.loads((file.metadata() or {}).get("lowlight", "{}"))


def load_model(name_or_file: str | Path, own_model: str | None = None) -> EnhancementModel:
    """Load pretrained weights by name, a checkpoint of this package, or an official CIDNet or Retinexformer file.

    A checkpoint of a custom model names a class to import. It is imported only if `own_model` equals that name.
    The model is returned on the CPU, in evaluation mode.
    """
    path = resolve_checkpoint_path(name_or_file)
    try:
        metadata = read_metadata(path)
        weights = load_file(path) if path.suffix == ".safetensors" else torch.load(path, "cpu", weights_only=True)
        if metadata.get("format", CHECKPOINT_FORMAT_VERSION) > CHECKPOINT_FORMAT_VERSION:
            raise ValueError(
                f"its format is {metadata['format']}, and this version reads up to {CHECKPOINT_FORMAT_VERSION}"
            )
        model_config, weights = (
            (metadata["model"], weights) if metadata else conversion.convert_official_checkpoint(weights)
        )
        if model_config["name"] not in (*ARCHITECTURES, own_model):
            raise ValueError(f"it would import {model_config['name']!r}; if you trust that, give it as the own model")
        with torch.random.fork_rng(devices=[]):
            model = build_model(model_config["name"], **model_config["options"])
        model.load_state_dict(weights)
    except Exception as error:  # the two loaders raise many exception types on an invalid file
        raise InputError(f"Cannot load {path}: {error}") from error
    return model.eval()


def _get_git_revision() -> str | None:
    """Return the current commit, with "-dirty" if a tracked file outside `STUDY_STATE_PATHS` differs from it."""
    exclusions = [f":(exclude){path}" for path in STUDY_STATE_PATHS]
    try:
        revision = subprocess.run(["git", "describe", "--always"], capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return None
    if not revision:
        return None
    diff_process = subprocess.run(["git", "diff", "--quiet", "HEAD", "--", ":/", *exclusions], capture_output=True)
    return f"{revision}-dirty" if diff_process.returncode else revision
