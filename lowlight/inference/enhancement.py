"""Enhancement of an array or a tensor of any size."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lowlight import runtime
from lowlight.errors import InputError
from lowlight.inference.context import enter_inference, get_model_device
from lowlight.inference.controls import Controls, apply_controls
from lowlight.inference.graph_cache import run_model
from lowlight.inference.tone import Tone, estimate_tone, limit_samples, match_tone_curve
from lowlight.io.formats import MAX_PIXELS
from lowlight.models import CustomModelAdapter
from lowlight.models.base import EnhancementModel
from lowlight.models.checkpoints import load_model
from lowlight.ops.batch import create_thumbnail
from lowlight.ops.color import rgb_to_grayscale
from lowlight.ops.conversion import to_array, to_tensor
from lowlight.ops.tiling import BYTES_PER_TILE_VALUE, MIN_GPU_TILE_VALUES
from lowlight.ops.validation import validate_image_batch

DEFAULT_MODEL = "gainnet-photo"
MEMORY_SAFETY_FACTOR = 1.25  # the allocator holds more than the tensors do
IMAGE_BYTES_PER_PIXEL = 48  # four float32 RGB images: the input, the output and their copies
OUT_OF_MEMORY_MESSAGE = (
    "Out of memory during enhancement. Lower the image's resolution or the number of images in the batch, "
    "or use the default model or another device."
)


@runtime.translate_out_of_memory(OUT_OF_MEMORY_MESSAGE)
def enhance[ImageT: (np.ndarray, Tensor, list[np.ndarray], list[Tensor])](
    image: ImageT,
    model: nn.Module | str | Path | None = None,
    exposure: float = 0.0,
    precision: str = "auto",
    *,
    strength: float = 1.0,
    shadows: float = 0.0,
    lock_exposure: bool = False,
) -> ImageT:
    """Enhance an HWC array (uint8, uint16, or float from 0 to 1), an NCHW float tensor, or a list of either.

    The result has the same type. `exposure` brightens or darkens it, and `shadows` only its dark pixels, in stops.
    `strength` interpolates from the input, at 0, to the result, at 1. `lock_exposure` gives all images one tone.
    A model given by name or file runs on the default device; a module runs on its own device.
    A grayscale array stays grayscale, and an alpha channel is kept.
    """
    controls = Controls(exposure, strength, shadows)
    resolved_model = resolve_model(model)
    images: list[Any] = image if isinstance(image, list) else [image]
    tone = None
    if lock_exposure and images:
        thumbnails = [thumbnail for item in limit_samples(images) for thumbnail in create_image_thumbnails(item)]
        tone = estimate_tone(resolved_model, limit_samples(thumbnails), precision)
    results = [enhance_image(item, resolved_model, controls, tone, precision) for item in images]
    return results if isinstance(image, list) else results[0]


@runtime.translate_out_of_memory(OUT_OF_MEMORY_MESSAGE)
def enhance_image[ImageT: (np.ndarray, Tensor)](
    image: ImageT, model: EnhancementModel, controls: Controls, tone: Tone | None = None, precision: str = "auto"
) -> ImageT:
    """Enhance one array or tensor, as `enhance` describes. `tone` replaces the one that `model` chooses."""
    _check_available_memory(model, _validate_layout(image), precision)
    images = _convert_to_batch(image)
    if not controls.strength:
        return image.clone() if isinstance(image, Tensor) else image.copy()
    result = _run_inference(model, images, controls, tone, precision)
    if isinstance(image, Tensor):
        return result.to(image.device, image.dtype)
    del images  # the conversion below allocates two more images
    colors, alpha = _split_alpha(image)
    enhanced = to_array(result if colors.shape[2] == 3 else rgb_to_grayscale(result), image.dtype)
    return (np.dstack([enhanced, alpha]) if alpha.size else enhanced).reshape(image.shape)


def create_image_thumbnails(image: np.ndarray | Tensor) -> list[Tensor]:
    """Return the thumbnail of an array, or those of evenly spaced images of a tensor, for `estimate_tone`."""
    _validate_layout(image)
    return [create_thumbnail(item.detach().float()).cpu() for item in limit_samples(_convert_to_batch(image).split(1))]


def resolve_model(model: nn.Module | str | Path | None) -> EnhancementModel:
    """Return `model` as an `EnhancementModel`. A name or a file is loaded on the default device, and cached."""
    if isinstance(model, nn.Module):
        return model if isinstance(model, EnhancementModel) else CustomModelAdapter(model)
    path = Path(model or DEFAULT_MODEL)
    return _load_cached_model(path, path.stat().st_mtime_ns if path.exists() else None)


@lru_cache(4)
def _load_cached_model(name_or_file: Path, modification_time: int | None) -> EnhancementModel:
    """Load a model. `modification_time` is only part of the cache key."""
    return load_model(name_or_file).to(runtime.get_default_device())


def _validate_layout(image: object) -> int:
    """Raise InputError unless `image` has a supported type, shape and size. Return the pixel count of one image."""
    if isinstance(image, Tensor):
        validate_image_batch(image)
        pixel_count = image.shape[2] * image.shape[3]
    elif not isinstance(image, np.ndarray):
        raise InputError(f"Expected a NumPy array or a tensor, got {type(image).__name__}.")
    else:
        has_valid_shape = image.ndim == 2 or (image.ndim == 3 and image.shape[2] <= 4)
        if not (has_valid_shape and (image.dtype.kind == "f" or image.dtype in (np.uint8, np.uint16))):
            raise InputError(
                f"Expected (H, W, 1 to 4 channels) of uint8, uint16 or float, got {image.dtype} {image.shape}."
            )
        pixel_count = image.shape[0] * image.shape[1]
    if 0 in image.shape:
        raise InputError(f"Expected at least one pixel, got shape {tuple(image.shape)}.")
    if pixel_count > MAX_PIXELS:
        raise InputError(f"{pixel_count / 1e6:.0f} megapixels is above the limit of {MAX_PIXELS // 10**6}.")
    return pixel_count


def _split_alpha(image: np.ndarray) -> list[np.ndarray]:
    """Return the 1 or 3 color channels of `image`, and its 0 or 1 alpha channels."""
    pixels = np.atleast_3d(image)
    return np.split(pixels, [3 if pixels.shape[2] >= 3 else 1], axis=2)


def _convert_to_batch(image: np.ndarray | Tensor) -> Tensor:
    """Return the colors of `image` as a (N, 3, H, W) float tensor. Raise InputError unless they are from 0 to 1."""
    images = image if isinstance(image, Tensor) else to_tensor(_split_alpha(image)[0]).expand(-1, 3, -1, -1)
    minimum = images.amin().item()
    maximum = images.amax().item()
    if not -1e-3 <= minimum <= maximum <= 1 + 1e-3:
        raise InputError(f"Float pixels must be from 0 to 1, got {minimum:g} to {maximum:g}.")
    return images


@torch.no_grad()
def _run_inference(
    model: EnhancementModel, images: Tensor, controls: Controls, tone: Tone | None, precision: str
) -> Tensor:
    """Enhance (N, 3, H, W) float `images` one at a time. The result is on the model's device, from 0 to 1."""
    results = []
    for item in images.split(1):
        with enter_inference(model, precision) as device:
            image = item.to(device, torch.float32)
            result = run_model(model, image, None if tone is None or tone.is_curve else tone.values)
        if not result.sum().isfinite():
            raise InputError("The model's output is not finite.")
        result = result.clamp(0, 1) if result.data_ptr() == image.data_ptr() else result.clamp_(0, 1)
        if tone is not None and tone.is_curve:
            result = match_tone_curve(image, result, tone)
        results.append(apply_controls(image, result, controls))
    return results[0] if len(results) == 1 else torch.cat(results)


def estimate_memory(model: EnhancementModel, pixel_count: int, precision: str = "auto") -> float:
    """Return the free bytes that one image of `pixel_count` pixels requires on the device of `model`.

    On a GPU this includes the smallest tile. Larger tiles are used only where more memory is free.
    """
    device = get_model_device(model)
    feature_bytes = model.activations_per_pixel * runtime.resolve_compute_dtype(device, precision).itemsize
    tile_bytes = 0 if device.type == "cpu" else MIN_GPU_TILE_VALUES * BYTES_PER_TILE_VALUE
    return MEMORY_SAFETY_FACTOR * pixel_count * (feature_bytes + IMAGE_BYTES_PER_PIXEL) + tile_bytes


def _check_available_memory(model: EnhancementModel, pixel_count: int, precision: str) -> None:
    if pixel_count < 10**6:
        return
    required_bytes = estimate_memory(model, pixel_count, precision)
    available_bytes = runtime.get_available_memory(get_model_device(model))
    if required_bytes > available_bytes:
        raise InputError(
            f"{pixel_count / 1e6:.0f} megapixels need about {required_bytes / 1e9:.1f} GB with this model, "
            f"and {available_bytes / 1e9:.1f} GB are free. Use a smaller image, or the default model."
        )
