"""Antialiased resizing by any scale factor, on any device."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional as F

from lowlight.ops.precision import disable_autocast

type ResizeMode = Literal["bilinear", "bicubic"]


def resize_antialiased(images: Tensor, size: tuple[int, int], mode: ResizeMode) -> Tensor:
    """Resize (N, C, H, W) `images` to `size`, which is (height, width), as `F.interpolate(antialias=True)` does.

    PyTorch's CUDA kernel holds the filter in shared memory, which a scale factor of about 100 exceeds.
    """
    if images.device.type == "cpu":
        return F.interpolate(images, size, mode=mode, antialias=True)
    return resize_by_matmul(images, size, mode)


def resize_by_matmul(images: Tensor, size: tuple[int, int], mode: ResizeMode) -> Tensor:
    """Apply the antialiasing filter as one matrix product for each axis. Channels-last `images` are not copied."""
    _, channel_count, height, width = images.shape
    row_weights = _compute_filter_matrix(height, size[0], mode, images.device).to(images.dtype)
    column_weights = _compute_filter_matrix(width, size[1], mode, images.device).to(images.dtype)
    with disable_autocast(images.device):
        rows = row_weights.expand(len(images), -1, -1) @ images.permute(0, 2, 3, 1).flatten(2)
        return rows.unflatten(2, (width, channel_count)).permute(0, 3, 1, 2) @ column_weights.T


def _compute_filter_matrix(input_length: int, output_length: int, mode: ResizeMode, device: torch.device) -> Tensor:
    """Return float32 weights of shape (output_length, input_length). Each row sums to 1."""
    scale = input_length / output_length
    input_centers = torch.arange(input_length, device=device) + 0.5
    output_centers = (torch.arange(output_length, device=device) + 0.5) * scale
    distances = (input_centers - output_centers[:, None]).abs() / max(scale, 1)
    if mode == "bilinear":
        weights = (1 - distances).clamp_min(0)
    else:  # Keys' cubic with a = −0.5
        inner_lobe = (1.5 * distances - 2.5) * distances**2 + 1
        outer_lobe = -0.5 * (distances - 1) * (2 - distances).clamp_min(0) ** 2
        weights = torch.where(distances < 1, inner_lobe, outer_lobe)
    return weights / weights.sum(1, keepdim=True)
