"""Finding the files that a user's model and losses depend on, by tracing their import and a forward pass."""

import os
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lowlight.config.paths import resolve_dependency
from lowlight.config.recipe import Recipe
from lowlight.errors import InputError
from lowlight.study.provenance import hash_dependency, list_files
from lowlight.study.tracing import hash_user_files, trace_user_files


def hash_model_files(root: Path, own_code: str, recipe: Recipe) -> dict[str, str]:
    """Hash the recipe's initial checkpoint, and the files of a user's model or losses, by path relative to `root`."""
    has_user_code = ":" in recipe.model or recipe.loss_config.custom_weights
    hashes = _hash_user_code(root.resolve(), own_code, recipe) if has_user_code else {}
    if name := recipe.init_checkpoint:
        if not (path := resolve_dependency(root, name)).is_file():
            raise InputError(f"Parameter 'init_checkpoint' ({name!r}) is neither pretrained weights nor a file.")
        hashes[name] = hash_dependency(path)
    return hashes


def _hash_user_code(root: Path, own_code: str, recipe: Recipe) -> dict[str, str]:
    """Hash all of `own_code`, each path among the model's options, and each file that the code imports or opens."""
    # Native readers, such as those of safetensors and OpenCV, raise no audit event.
    named_paths = [root / text for text in _iterate_strings(recipe.options) if os.path.exists(root / text)]  # noqa: PTH110
    files = {
        file
        for path in (root / own_code, *named_paths)
        if not root.is_relative_to(path.resolve()) or path == root / own_code
        for file in list_files(path)
    }
    files |= trace_user_files(root, _run_model, asdict(recipe), f"model {recipe.model!r} or its losses")
    return hash_user_files(root, files)


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(child)


def _run_model(recipe_values: dict[str, Any]) -> None:
    import torch

    from lowlight.losses.custom import validate_custom_losses
    from lowlight.models import build_model
    from lowlight.runtime import get_default_device

    device = get_default_device()
    recipe = Recipe.from_dict(recipe_values)
    model = build_model(recipe.model, **recipe.options).to(device)
    with torch.no_grad():
        for is_training in True, False:
            model.train(is_training)(torch.rand(min(recipe.batch, 2), 3, recipe.crop, recipe.crop, device=device))
    validate_custom_losses(recipe.loss_config.custom_weights, recipe.batch, recipe.crop)
