"""A user's loss terms: functions of (outputs, targets), named as `module:function` in the recipe's `losses`."""

from collections.abc import Iterable

import torch
from torch import Tensor

from lowlight import runtime
from lowlight.config.imports import import_function
from lowlight.config.schema import prefix_errors
from lowlight.errors import InputError


class CustomLoss:
    def __init__(self, import_path: str) -> None:
        self.import_path = import_path
        self.function = import_function("loss", import_path, "outputs", "targets")

    def __call__(self, outputs: Tensor, targets: Tensor) -> Tensor:
        value = self.function(outputs.clone(), targets.clone())  # an in-place edit must not reach the other terms
        if not isinstance(value, Tensor) or value.ndim:
            actual = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
            raise InputError(f"The loss {self.import_path!r} must return a scalar tensor, got {actual}.")
        return value.float()


def validate_custom_losses(import_paths: Iterable[str], batch_size: int, crop_size: int) -> None:
    """Run each loss on random images. Raise `InputError` unless it returns a scalar that depends on the outputs."""
    for import_path in import_paths:
        with prefix_errors("Parameter 'losses'"):
            loss = CustomLoss(import_path)
            shape = 2, min(batch_size, 2), 3, crop_size, crop_size
            outputs, targets = torch.rand(shape, device=runtime.get_default_device()).unbind()
            try:
                value = loss(outputs.requires_grad_(), targets)
                has_gradient = value.requires_grad and torch.autograd.grad(value, outputs)
            except InputError:
                raise
            except Exception as error:  # the user's code can raise any type
                raise InputError(f"The loss {import_path!r} failed on a random batch: {error!r}.") from error
            if not has_gradient:
                raise InputError(f"The loss {import_path!r} has no gradient with respect to the outputs.")
