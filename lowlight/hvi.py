"""The HVI color space (Yan et al., 2025), as Eqs. 1 to 4 of the HVI-FourNet paper state it.

    I = max(R, G, B)      C = (sin(π I / 2) + ε)^(1/k)      (H, V) = C · saturation · (cos hue, sin hue)

Both directions take (..., 3, height, width) and compute in at least float32, also under autocast.
"""

import math

import torch
from torch import Tensor

DEFAULT_K = 5.0
EPSILON = 1e-8


def compute_chroma_radius(intensity: Tensor, k: Tensor | float) -> Tensor:
    """Return the radius C of the color plane at `intensity` from 0 to 1, elementwise."""
    base = torch.sin(intensity * (math.pi / 2)) + EPSILON
    # The floor keeps 1 / C² finite for small k. Both directions share it, so the round trip holds.
    return torch.exp(base.log() / k).clamp_min(1e-12)


def rgb_to_hvi(rgb: Tensor, k: Tensor | float = DEFAULT_K) -> Tensor:
    """Convert `rgb`, clipped to the range 0 to 1, to H and V from −1 to 1 and I from 0 to 1."""
    red, green, blue = (plane.clamp(0, 1) for plane in _split_channels(rgb))
    intensity = red.maximum(green).maximum(blue)
    chroma = intensity - red.minimum(green).minimum(blue)
    # Hue in sixths of a turn, times chroma. It needs no wrap: only its cosine and sine are used.
    scaled_hue = torch.where(
        red == intensity,
        green - blue,
        torch.where(green == intensity, blue - red + 2 * chroma, red - green + 4 * chroma),
    )
    angle = scaled_hue / chroma.clamp_min(EPSILON) * (math.pi / 3)
    radius = compute_chroma_radius(intensity, k) * chroma / intensity.clamp_min(EPSILON)
    return torch.stack([radius * angle.cos(), radius * angle.sin(), intensity], dim=-3)


def hvi_to_rgb(hvi: Tensor, k: Tensor | float = DEFAULT_K) -> Tensor:
    """Invert `rgb_to_hvi`. A point outside the solid is clipped as CIDNet clips it."""
    horizontal, vertical, intensity = _split_channels(hvi)
    intensity = intensity.clamp(0, 1)
    radius = compute_chroma_radius(intensity, k)
    x = (horizontal / radius).clamp(-1, 1)
    y = (vertical / radius).clamp(-1, 1)
    squared_length = x * x + y * y
    # Neither the angle nor the length has a derivative on the gray axis.
    is_gray = squared_length < 1e-14
    hue = torch.atan2(y, x.masked_fill(is_gray, 1)) * (3 / math.pi)
    chroma = intensity * squared_length.clamp(1e-14, 1.0).sqrt().masked_fill(is_gray, 0)
    # A primary is full within one sixth of a turn of its own hue, and absent beyond two.
    distances = hue.abs(), 3 - (hue + 1).abs(), 3 - (hue - 1).abs()
    return torch.stack([intensity - chroma * (distance.abs() - 1).clamp(0, 1) for distance in distances], dim=-3)


def _split_channels(image: Tensor) -> tuple[Tensor, ...]:
    if image.ndim < 3 or image.shape[-3] != 3 or not image.is_floating_point():
        raise ValueError(f"Expected floats of shape (..., 3, height, width), got {image.dtype} {tuple(image.shape)}.")
    return image.to(torch.promote_types(image.dtype, torch.float32)).contiguous().unbind(-3)
