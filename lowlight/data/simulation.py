"""Simulated lighting and cameras, which turn a well-exposed photo into a pair.

Images are (1, 3, H, W). A scene is linear light at the exposure of the input, and may exceed 1.
"""

import io
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from lowlight.ops.color import linear_to_srgb, srgb_to_linear
from lowlight.ops.conversion import to_array, to_tensor


class Scene(NamedTuple):
    light: Tensor
    stops: float  # by which its shadows are underexposed
    highlight_share: float = 0  # of the target's range, in which what the gain would clip keeps its detail

    def render_target(self) -> Tensor:
        exposed = self.light * 2**self.stops
        exposed = exposed / exposed.amax(1, keepdim=True).clamp_min(1)
        return torch.lerp(linear_to_srgb(exposed), linear_to_srgb(self.light), self.highlight_share)


def create_underexposed_scene(photo: Tensor, rng: Generator) -> Scene:
    stops = rng.uniform(1.5, 8)
    return Scene(srgb_to_linear(photo) / 2**stops, stops)


def create_plain_scene(photo: Tensor, rng: Generator) -> Scene:
    """Simulate underexposed fog or a wall, in which nearly all variation is noise."""
    return create_underexposed_scene(reduce_contrast(photo, rng.uniform(0.38, 0.55), rng), rng)


def reduce_contrast(photo: Tensor, level: float, rng: Generator) -> Tensor:
    """Blend `photo` with a pale color near `level`. At most 40% of its contrast remains, and often none."""
    color = level * _create_color(1 + rng.uniform(0, 0.1) * rng.uniform(-1, 1, 3))
    return torch.lerp(color, photo, max(0, rng.uniform(-0.2, 0.4)))


def create_night_scene(photo: Tensor, rng: Generator) -> Scene:
    """Simulate tinted local illumination, glowing lamps, and unlit regions that stay black."""
    x, y = _create_coordinates(photo)
    illumination = 1 - _sample_sky_mask(photo, rng) if rng.random() < 0.7 else torch.ones(())
    illumination = illumination * torch.sigmoid(1.5 + 2 * _sample_smooth_noise(photo, 4, rng))
    tint = _create_color([1, rng.uniform(0.6, 1), rng.uniform(0.3, 1.1)])
    ambient_light = 10 ** rng.uniform(-4, -2) * _create_color(rng.uniform(0.5, 1, 3))
    stops = rng.uniform(1.5, 4.5)
    light = (srgb_to_linear(photo) * illumination * tint + ambient_light) / 2**stops
    for _ in range(rng.integers(1, 14)):
        offsets = (y - rng.random()) * rng.uniform(0.5, 2), x - rng.random() * x[-1]
        squared_distance = (offsets[0] ** 2 + offsets[1] ** 2) / 10 ** rng.uniform(-4.8, -2.8)
        core = 10 ** rng.uniform(-0.2, 0.8) * torch.exp(-(squared_distance.clamp_max(5) ** 2))
        glow = 0.1 / (1 + squared_distance) ** 2
        light = light + _create_color(rng.uniform((0.6, 0.4, 0.15), 1)) * (core + glow)
    return Scene(light, stops, 0.15)


def create_backlit_scene(photo: Tensor, rng: Generator) -> Scene:
    """Put a bright sky, from gray to blue, above the underexposed photo."""
    stops = rng.uniform(2, 8)
    blueness = rng.uniform(-0.1, 0.35) * (1 + 0.3 * _sample_smooth_noise(photo, 6, rng))
    level = rng.uniform(0.65, 1.05) + rng.uniform(0, 0.12) * _sample_smooth_noise(photo, 5, rng)
    sky = level * (1 - blueness * _create_color([1, 0.55, 0]))
    light = torch.lerp(srgb_to_linear(photo) / 2**stops, srgb_to_linear(sky), _sample_sky_mask(photo, rng))
    return Scene(light, stops + 1, 0.3)  # the extra gain offsets the share that the sky takes


def create_window_scene(photo: Tensor, rng: Generator) -> Scene:
    """Show a brightened and mirrored part of the photo in a rectangle of the underexposed one."""
    light, stops, _ = create_underexposed_scene(photo, rng)
    height, width = (int(rng.uniform(0.1, 0.45) * length) for length in photo.shape[2:])
    top, left = rng.integers(photo.shape[2] - height), rng.integers(photo.shape[3] - width)
    window = np.s_[..., top : top + height, left : left + width]
    light[window] = srgb_to_linear(photo.flip(3)[window] ** rng.uniform(0.3, 0.7))
    return Scene(light, stops, 0.2)


def add_white_shapes(images: Tensor, rng: Generator) -> Tensor:
    """Draw white discs or a white border on all (N, 3, H, W) `images`. They must not change the exposure."""
    x, y = _create_coordinates(images)
    if rng.random() < 0.3:
        is_white = torch.minimum(x.minimum(x[-1] - x), y.minimum(1 - y)) < 10 ** rng.uniform(-2.3, -1)
    else:
        discs = [
            (x - rng.random() * x[-1]).hypot(y - rng.random()) < 10 ** rng.uniform(-2.3, -1.1)
            for _ in range(rng.integers(1, 4))
        ]
        is_white = torch.stack(discs).any(0)
    return images.masked_fill(is_white, 1)


def simulate_camera(light: Tensor, grain_size: float, rng: Generator) -> Tensor:
    """Encode `light` as 8-bit sRGB, usually as JPEG, with shot and read noise of about `grain_size` pixels."""
    light = light.clamp(0, 1)
    full_well, read_noise = 10 ** rng.uniform(3.1, 5.1), rng.uniform(1, 4)  # in electrons
    # In-camera processing leaves a coarse grain that is coarser in color, and some white noise.
    noise = (
        _sample_grain(light, 3, grain_size, rng)
        + rng.uniform(0, 1) * _sample_grain(light, 1, grain_size * rng.uniform(0.3, 1), rng)
        + rng.uniform(0, 0.5) * _sample_grain(light, 3, 0, rng)
    )
    noise = torch.lerp(noise, noise.mean(1, keepdim=True), rng.choice([0, rng.random()]))
    deviation = (light * full_well + read_noise**2).sqrt() / full_well
    image = Image.fromarray(to_array(linear_to_srgb(light + deviation * noise)))
    if rng.random() < 0.6:
        jpeg_buffer = io.BytesIO()
        image.save(jpeg_buffer, "JPEG", quality=int(rng.integers(70, 99)))
        image = Image.open(jpeg_buffer)
    return to_tensor(np.asarray(image))


def _sample_grain(reference_tensor: Tensor, channel_count: int, sigma: float, rng: Generator) -> Tensor:
    """Return (1, `channel_count`, H, W) Gaussian noise of variance 1, filtered by a Gaussian of `sigma` pixels."""
    noise = rng.standard_normal((*reference_tensor.shape[2:], channel_count), np.float32)
    if sigma:
        noise = np.atleast_3d(cv2.GaussianBlur(noise, (0, 0), sigma))
    return torch.from_numpy(noise / noise.std()).permute(2, 0, 1)[None]


def _sample_sky_mask(photo: Tensor, rng: Generator) -> Tensor:
    """Return (1, 1, H, W) weights that fall from 1 to 0 at an uneven horizon."""
    horizon = rng.uniform(0.1, 0.6) + 0.1 * _sample_smooth_noise(photo, 12, rng)[..., :1, :]
    return torch.sigmoid((horizon - _create_coordinates(photo)[1]) * 10 ** rng.uniform(1.8, 3.3))


def _sample_smooth_noise(reference_tensor: Tensor, grid_size: int, rng: Generator) -> Tensor:
    """Return (1, 1, H, W) Gaussian noise, upsampled from `grid_size`² values to the size of `reference_tensor`."""
    coarse_noise = torch.from_numpy(rng.standard_normal((1, 1, grid_size, grid_size), np.float32))
    return F.interpolate(coarse_noise, reference_tensor.shape[2:], mode="bicubic")


def _create_coordinates(images: Tensor) -> tuple[Tensor, Tensor]:
    """Return x as (W,) and y as (H, 1), in units of the height."""
    height, width = images.shape[2:]
    return torch.linspace(0, width / height, width), torch.linspace(0, 1, height)[:, None]


def _create_color(values: np.ndarray | list[float]) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)[:, None, None]
