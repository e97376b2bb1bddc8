"""Construction of a model by name or import path."""

import inspect
from typing import Any

import torch
from torch import Tensor, nn

from lowlight.config.imports import ARCHITECTURES, import_object
from lowlight.errors import InputError, validate_choice
from lowlight.models.base import EnhancementModel
from lowlight.ops.compilation import compile_region


class CustomModelAdapter(EnhancementModel):
    """Wrap any `nn.Module` with the input validation, padding and cropping of the built-in models."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        self.size_multiple = getattr(module, "size_multiple", 32)

    @compile_region
    def forward_padded(self, images: Tensor) -> Tensor:
        outputs = self.module(images)
        if not isinstance(outputs, Tensor) or outputs.shape != images.shape:
            actual = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
            raise InputError(f"{type(self.module).__name__} must return shape {tuple(images.shape)}, got {actual}.")
        return outputs.float()


def resolve_model_class(name: str) -> type[nn.Module]:
    """Import the class for `name`, a key of `ARCHITECTURES` or `package.module:Class`."""
    if ":" not in name:
        validate_choice("model", name, ARCHITECTURES)
    model_class = import_object("model", ARCHITECTURES.get(name, name))
    if not (isinstance(model_class, type) and issubclass(model_class, nn.Module)):
        raise InputError(f"Model {name!r} is not a torch.nn.Module class.")
    return model_class


def build_model(name: str, /, **options: Any) -> EnhancementModel:
    """Build an untrained model. `name` is a key of `ARCHITECTURES`, or `package.module:Class`."""
    architecture = resolve_model_class(name)
    try:
        inspect.signature(architecture).bind(**options)
    except TypeError as error:
        option_names = ", ".join(inspect.signature(architecture).parameters) or "none"
        raise InputError(f"Model {name!r}: {error}. Its options: {option_names}.") from error
    module = architecture(**options)
    model = module if isinstance(module, EnhancementModel) else CustomModelAdapter(module)
    model.model_config = {"name": name, "options": options}
    for parameter in model.parameters():
        if parameter.ndim == 4 and model is module:  # a custom model's `view` calls may need the default layout
            parameter.data = parameter.data.to(memory_format=torch.channels_last)
    return model
