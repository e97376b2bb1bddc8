"""Control of mixed precision inside a forward pass."""

from contextlib import AbstractContextManager, nullcontext

import torch


def disable_autocast(device: torch.device) -> AbstractContextManager[object]:
    """Return a context in which operations on `device` run in the dtype of their inputs."""
    if not torch.compiler.is_dynamo_compiling() and torch.compiler.is_exporting():
        return nullcontext()  # export runs in float32, and would trace each autocast region as a subgraph
    return torch.autocast(device.type, enabled=False)
