"""The device, mode and precision in which a model runs at inference."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from lowlight import runtime


def get_model_device(model: nn.Module) -> torch.device:
    return next((parameter.device for parameter in model.parameters()), torch.device("cpu"))


@contextmanager
def enter_inference(model: nn.Module, precision: str) -> Iterator[torch.device]:
    """Put `model` in evaluation mode, without gradients or TF32, and yield its device. Restore its mode on exit."""
    device = get_model_device(model)
    autocast = runtime.create_autocast_context(device, runtime.resolve_compute_dtype(device, precision))
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad(), runtime.disable_tf32(), autocast:
            yield device
    finally:
        model.train(was_training)
