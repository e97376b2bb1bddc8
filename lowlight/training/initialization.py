"""The model with which a recipe starts, and the checks of a recipe that need its model or the user's code."""

from pathlib import Path

import torch

from lowlight.config.recipe import Recipe
from lowlight.config.schema import prefix_errors
from lowlight.errors import InputError, validate_choice
from lowlight.losses.clip_lla import validate_clip_config
from lowlight.losses.custom import validate_custom_losses
from lowlight.metrics import METRICS
from lowlight.models import build_model
from lowlight.models.base import EnhancementModel
from lowlight.models.checkpoints import load_model, resolve_checkpoint_path


def build_initial_model(recipe: Recipe, root: Path = Path()) -> EnhancementModel:
    """Return the recipe's model on the CPU, with seeded weights or those of `init_checkpoint`, a path below `root`."""
    for name in recipe.validation_metrics:
        validate_choice("validation_metrics", str(name), METRICS)
    torch.manual_seed(recipe.seed)
    model = build_model(recipe.model, **recipe.options)
    if recipe.mixup and not model.supports_mixup:
        raise InputError(
            f"Parameter 'mixup' must be 0, got {recipe.mixup}: model {recipe.model!r} does not support it."
        )
    if recipe.init_checkpoint is not None:
        with prefix_errors(f"Parameter 'init_checkpoint' ({recipe.init_checkpoint!r})"):
            _copy_weights(load_model(resolve_checkpoint_path(recipe.init_checkpoint, root), recipe.model), model)
    return model


def validate_recipe(recipe: Recipe, root: Path = Path()) -> None:
    """Raise `InputError` if the recipe's model, initial checkpoint, CLIP settings, losses or metrics are unusable."""
    build_initial_model(recipe, root)
    if recipe.loss_config.has_clip_term:
        validate_clip_config(recipe.clip_model, recipe.clip_size, recipe.clip_prompts)
    validate_custom_losses(recipe.loss_config.custom_weights, recipe.batch, recipe.crop)


def _copy_weights(source: EnhancementModel, destination: EnhancementModel) -> None:
    source_layout, destination_layout = (
        (model.model_config["name"], {name: tensor.shape for name, tensor in model.state_dict().items()})
        for model in (source, destination)
    )
    if source_layout != destination_layout:
        raise InputError(
            "It holds model {name!r} with options {options}".format_map(source.model_config)
            + ", whose weights do not fit model {name!r} with options {options}.".format_map(destination.model_config)
        )
    destination.load_state_dict(source.state_dict())
