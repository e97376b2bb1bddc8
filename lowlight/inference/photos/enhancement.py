"""Enhancing a decoded photo: in sRGB, from its visible pixels, and with one tone for all its frames."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from lowlight.inference.controls import Controls
from lowlight.inference.enhancement import create_image_thumbnails, enhance_image, resolve_model
from lowlight.inference.tone import Tone, estimate_tone, limit_samples
from lowlight.io.icc import apply_in_srgb, to_srgb
from lowlight.io.photo import Frame, Photo

type Transform = Callable[[np.ndarray], np.ndarray]


def enhance_photo(
    photo: Photo,
    model: nn.Module | str | Path | None = None,
    controls: Controls | None = None,
    tone: Tone | None = None,
) -> Photo:
    """Enhance all frames of `photo`. `tone` replaces the one that `model` chooses for them."""
    resolved_model = resolve_model(model)
    if tone is None and len(photo.frames) > 1:
        tone = estimate_tone(resolved_model, create_photo_thumbnails(photo))
    transform: Transform = partial(enhance_image, model=resolved_model, controls=controls or Controls(), tone=tone)
    return replace(photo, frames=[_enhance_frame(frame, transform) for frame in photo.frames])


def create_photo_thumbnails(photo: Photo) -> list[Tensor]:
    """Return the thumbnails of evenly spaced frames of `photo`, for `estimate_tone`."""
    return [
        thumbnail
        for frame in limit_samples(photo.frames)
        for thumbnail in create_image_thumbnails(to_srgb(_crop_to_visible(frame)[1], frame.icc_profile))
    ]


def _enhance_frame(frame: Frame, transform: Transform) -> Frame:
    region, pixels = _crop_to_visible(frame)
    enhanced = apply_in_srgb(transform, pixels, frame.icc_profile)
    if frame.alpha is None or not frame.alpha.any():
        return replace(frame, pixels=enhanced)
    result = frame.pixels.copy()
    np.copyto(result[region], enhanced, where=frame.alpha[region] > 0)
    return replace(frame, pixels=result)


def _crop_to_visible(frame: Frame) -> tuple[tuple[slice, ...], np.ndarray]:
    """Return the bounding box of nonzero alpha and its pixels, in which transparent ones have the visible mean."""
    if frame.alpha is None or frame.alpha.all() or not frame.alpha.any():
        return (slice(None),), frame.pixels
    is_visible = frame.alpha > 0
    rows, columns = (np.flatnonzero(is_visible.any(axes)) for axes in ((1, 2), (0, 2)))
    region = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    mean_color = np.rint(frame.pixels.mean((0, 1), where=is_visible)).astype(frame.pixels.dtype)
    return region, np.where(is_visible[region], frame.pixels[region], mean_color)
