"""Grayscale, and conversion between sRGB and linear light."""

import torch
from torch import Tensor

LUMA_WEIGHTS = (0.299, 0.587, 0.114)


def rgb_to_grayscale(images: Tensor) -> Tensor:
    """Return the BT.601 luma of (..., 3, H, W) `images`, as (..., 1, H, W)."""
    red, green, blue = images.split(1, -3)
    return LUMA_WEIGHTS[0] * red + LUMA_WEIGHTS[1] * green + LUMA_WEIGHTS[2] * blue


def srgb_to_linear(srgb: Tensor) -> Tensor:
    """Decode sRGB values from 0 to 1 to linear light, elementwise."""
    return torch.where(srgb <= 0.04045, srgb / 12.92, ((srgb.clamp_min(0) + 0.055) / 1.055) ** 2.4)


def linear_to_srgb(linear: Tensor) -> Tensor:
    """Clip linear light to the range 0 to 1 and encode it as sRGB, elementwise."""
    linear = linear.clamp(0, 1)
    return torch.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def adjust_exposure(images: Tensor, stops: float) -> Tensor:
    """Multiply the linear light of sRGB `images` by 2^`stops`. The result is clipped to the range 0 to 1."""
    return linear_to_srgb(srgb_to_linear(images) * 2**stops)
