"""One tone for several images.

A model chooses a tone for each image, which flickers in a sequence and erases brightness differences between frames.
A model with `predict_tone` receives the common parameters. The output of any other is corrected to a common curve.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lowlight.errors import InputError
from lowlight.inference.context import enter_inference
from lowlight.models.base import EnhancementModel
from lowlight.ops.batch import create_thumbnail
from lowlight.ops.tiling import apply_tiled

MAX_THUMBNAIL_COUNT = 16
CURVE_QUANTILES = np.linspace(0.01, 0.99, 15)
CURVE_TABLE_SIZE = 2**16


@dataclass(frozen=True)
class Tone:
    """A weighted mean of the `values` of several tones of one model is a valid tone. They are on the CPU."""

    values: Tensor  # a (1, P) row of `predict_tone`, or the (2, 3, Q) input and output levels of each channel's curve
    is_curve: bool


def sample_evenly[T](items: Sequence[T], count: int) -> list[T]:
    """Return the item at the center of each of `count` equal spans of `items`. Items repeat if there are fewer."""
    return [items[(2 * index + 1) * len(items) // (2 * count)] for index in range(count)]


def limit_samples[T](items: Sequence[T]) -> list[T]:
    """Return at most MAX_THUMBNAIL_COUNT of `items`, evenly spaced."""
    return sample_evenly(items, min(len(items), MAX_THUMBNAIL_COUNT))


def estimate_tone(model: EnhancementModel, thumbnails: Sequence[Tensor], precision: str = "auto") -> Tone:
    """Return the common tone of (1, 3, h, w) `thumbnails` from `create_thumbnail`.

    It is the mean of their tone parameters, or else the curve that `model` applies to a mosaic of them.
    """
    with enter_inference(model, precision) as device:
        parameters = model.predict_tone(torch.cat(list(thumbnails)).to(device))
        if parameters is not None:
            tone = Tone(parameters.float().mean(0, keepdim=True).cpu(), is_curve=False)
        else:
            column_count = math.ceil(math.sqrt(len(thumbnails)))
            tiles = torch.cat(sample_evenly(thumbnails, column_count**2), 3)
            mosaic = torch.cat(tiles.chunk(column_count, 3), 2).to(device)
            levels = np.stack([_compute_quantiles(mosaic), _compute_quantiles(model(mosaic).clamp(0, 1))])
            tone = Tone(torch.from_numpy(levels).float(), is_curve=True)
    if not tone.values.isfinite().all():
        raise InputError("The model's output is not finite.")
    return tone


def match_tone_curve(image: Tensor, output: Tensor, tone: Tone) -> Tensor:
    """Correct a model's `output` so that its quantiles are those of `image` under the curve `tone`.

    Both are (1, 3, H, W), from 0 to 1.
    """
    input_levels = _compute_quantiles(create_thumbnail(image.float()))
    output_levels = _compute_quantiles(create_thumbnail(output.float()))
    curve_inputs, curve_outputs = tone.values.numpy()
    channel_tables = []
    for channel in range(3):
        target_levels = _interpolate(input_levels[channel], curve_inputs[channel], curve_outputs[channel])
        channel_tables.append(_interpolate(np.linspace(0, 1, CURVE_TABLE_SIZE), output_levels[channel], target_levels))
    tables = torch.from_numpy(np.stack(channel_tables)).float().to(output.device)
    channels = torch.arange(3, device=output.device)[:, None, None]
    return apply_tiled(
        lambda tile: tables[channels, (tile.float() * (CURVE_TABLE_SIZE - 1)).round().long()],
        output,
        halo=0,
        channels=16,
    )


def _compute_quantiles(image: Tensor) -> np.ndarray:
    """Return the levels of a (1, 3, H, W) `image` at CURVE_QUANTILES, one row for each channel."""
    levels = np.quantile(image[0].float().cpu().numpy(), CURVE_QUANTILES, axis=(1, 2)).T
    # Levels that differ by a rounding error must be one knot; otherwise the curve has a step in a uniform region.
    return np.rint(levels * (CURVE_TABLE_SIZE - 1)) / (CURVE_TABLE_SIZE - 1)


def _interpolate(levels: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """Map `levels` by the piecewise linear curve through black, (`inputs`, `outputs`) and white."""
    knots, groups = np.unique(inputs, return_inverse=True)
    values = np.bincount(groups, outputs) / np.bincount(groups)
    return np.interp(levels, [-1e-6, *knots, 1 + 1e-6], [0, *values, 1])
