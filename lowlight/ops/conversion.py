"""Conversion between HWC arrays and the package's NCHW float tensors."""

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor


def to_tensor(pixels: np.ndarray) -> Tensor:
    """Convert (H, W, C) unsigned integers, or floats from 0 to 1, to a float32 (1, C, H, W) tensor from 0 to 1."""
    tensor = torch.from_numpy(pixels.astype(np.float32, order="C"))
    if pixels.dtype.kind == "u":
        tensor /= np.iinfo(pixels.dtype).max
    return tensor[None].permute(0, 3, 1, 2)


def to_array(image: Tensor, dtype: DTypeLike = np.uint8) -> np.ndarray:
    """Convert the first image of a (N, C, H, W) tensor to (H, W, C) `dtype`. Clip to 0 to 1, and round integers."""
    pixels = image[0].detach().permute(1, 2, 0).float().clamp(0, 1).cpu()
    if np.dtype(dtype).kind == "u":
        pixels.mul_(2 ** (8 * np.dtype(dtype).itemsize) - 1).round_()
    return pixels.numpy().astype(dtype, order="C", copy=False)
