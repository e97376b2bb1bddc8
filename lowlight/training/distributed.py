"""Ranks and collectives. Without a process group, each function behaves as in a group of one process."""

import torch.distributed as dist
from torch import Tensor


def is_distributed() -> bool:
    return dist.is_initialized()


def get_rank() -> int:
    return dist.get_rank() if is_distributed() else 0


def get_world_size() -> int:
    return dist.get_world_size() if is_distributed() else 1


def is_main_process() -> bool:
    return get_rank() == 0


def broadcast_object[T](value: T) -> T:
    """Return the main process's `value` in every process."""
    values = [value]
    if is_distributed():
        dist.broadcast_object_list(values)
    return values[0]


def all_reduce_mean(tensor: Tensor) -> None:
    """Replace `tensor` in place with its mean over all processes."""
    if is_distributed():
        dist.all_reduce(tensor)
        tensor /= get_world_size()
