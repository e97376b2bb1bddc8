"""The user's adjustments of a model's output: shadows, exposure and strength.

Each is a function of one pixel, so none creates a halo. Shadows and exposure work in linear light, keep the hue, and
leave black unchanged.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from lowlight.errors import InputError
from lowlight.ops.color import linear_to_srgb, rgb_to_grayscale, srgb_to_linear
from lowlight.ops.tiling import apply_tiled

LUMINANCE_WEIGHTS = (0.2126, 0.7152, 0.0722)  # BT.709
MAX_EXPOSURE_STOPS = 10
MAX_SHADOW_STOPS = 2  # the curve is monotonic up to 3.4
SHADOW_END_LEVEL = 0.75  # in sRGB; `shadows` does not change brighter pixels
BRIGHTENING_KNEE = 0.6  # the linear output at which a positive exposure starts to roll off
DARKENING_KNEE = 0.4  # the input luminance at which a negative exposure starts to fade out
WHITE_STOP_FRACTION = 0.15  # the fraction of a negative exposure that applies to white


@dataclass(frozen=True)
class Controls:
    """`exposure` and `shadows` are in stops. `strength` interpolates from the input, at 0, to the result, at 1."""

    exposure: float = 0.0
    strength: float = 1.0
    shadows: float = 0.0

    def __post_init__(self) -> None:
        for name, stops, limit in (
            ("Exposure", self.exposure, MAX_EXPOSURE_STOPS),
            ("Shadows", self.shadows, MAX_SHADOW_STOPS),
        ):
            if not abs(stops) <= limit:
                raise InputError(f"{name} must be from -{limit} to {limit} stops, got {stops}.")
        if not 0 <= self.strength <= 1:
            raise InputError(f"Strength must be from 0 to 1, got {self.strength}.")


def apply_controls(inputs: Tensor, outputs: Tensor, controls: Controls) -> Tensor:
    """Adjust a model's `outputs` for `inputs`. Both are (N, 3, H, W) sRGB from 0 to 1, on one device."""

    def adjust_tile(input_tile: Tensor, output_tile: Tensor) -> Tensor:
        result = output_tile.float()
        if controls.shadows:
            result = _adjust_shadows(result, controls.shadows)
        if controls.exposure:
            result = (_brighten_images if controls.exposure > 0 else _darken_images)(result, controls.exposure)
        return torch.lerp(input_tile.float(), result, controls.strength).clamp_(0, 1)

    return outputs if controls == Controls() else apply_tiled(adjust_tile, inputs, outputs, halo=0, channels=16)


def _adjust_shadows(images: Tensor, stops: float) -> Tensor:
    """Multiply the light of sRGB `images` by a gain that goes from 2^`stops` at black to 1 at SHADOW_END_LEVEL."""
    fade = _compute_smoothstep(images.amax(1, keepdim=True), 0, SHADOW_END_LEVEL)
    return linear_to_srgb(srgb_to_linear(images) * torch.exp2(stops * (1 - fade)))


def _darken_images(images: Tensor, stops: float) -> Tensor:
    """Multiply the light of sRGB `images` by 2^`stops`, fading out above a knee so that a lamp does not turn gray."""
    light = srgb_to_linear(images)
    luminance = (light * light.new_tensor(LUMINANCE_WEIGHTS)[:, None, None]).sum(1, keepdim=True)
    fade = _compute_smoothstep(luminance, DARKENING_KNEE, 1)
    return linear_to_srgb(light * torch.exp2(stops * (1 - (1 - WHITE_STOP_FRACTION) * fade)))


def _brighten_images(images: Tensor, stops: float) -> Tensor:
    """Multiply the light of sRGB `images` by 2^`stops`, and roll off the highlights.

    A curve on each channel alone would turn orange to yellow. The result has the luma and the largest channel that
    the curve gives, and the HSV hue of `images`; its saturation follows from those.
    """
    curved = linear_to_srgb(_apply_shoulder_curve(srgb_to_linear(images), 2**stops))
    old_max, new_max = (pixels.amax(1, keepdim=True) for pixels in (images, curved))
    old_offsets = old_max - images
    scale = rgb_to_grayscale(new_max - curved) / rgb_to_grayscale(old_offsets).clamp_min(1e-9)
    return new_max - scale * old_offsets


def _apply_shoulder_curve(light: Tensor, gain: float) -> Tensor:
    """Multiply by `gain` up to a knee, then follow the rational curve that has the same slope there and ends at 1."""
    input_knee = BRIGHTENING_KNEE / gain
    position = ((light - input_knee) / (1 - input_knee)).clamp_min(0)
    slope = gain * (1 - input_knee) / (1 - BRIGHTENING_KNEE)
    shoulder = slope * position / (1 + (slope - 1) * position)
    return gain * light.clamp_max(input_knee) + (1 - BRIGHTENING_KNEE) * shoulder


def _compute_smoothstep(values: Tensor, start: float, end: float) -> Tensor:
    position = ((values - start) / (end - start)).clamp(0, 1)
    return position * position * (3 - 2 * position)
