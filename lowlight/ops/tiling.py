"""Tiled evaluation of the local parts of a model.

Tiles overlap by the part's receptive field, so the result equals that of the whole image. Temporaries with many
channels then fit the processor's cache, and memory stays bounded. Global operations are never tiled.
"""

import math
from collections.abc import Callable
from itertools import pairwise, product

import torch
from torch import Tensor

from lowlight import runtime

CPU_TILE_VALUES = 2**22
MIN_GPU_TILE_VALUES = 2**22
MAX_GPU_TILE_VALUES = 2**26
# Upper bound on the size of all of a tile's temporaries, halo included, divided by its pixels times `channels`.
BYTES_PER_TILE_VALUE = 64
MAX_TILE_MEMORY_FRACTION = 0.25  # of the free memory; the rest is for the tensors that span the whole image


def get_tile_pixel_count(features: Tensor, channels: int) -> int:
    """Return the pixels per image in one tile of (N, C, H, W) `features`, for temporaries with `channels` channels."""
    if torch.is_grad_enabled() or torch.compiler.is_compiling():  # a backward pass keeps every temporary anyway
        return features.shape[-2] * features.shape[-1]
    return max(_get_tile_element_count(features) // (channels * len(features)), 16 * 16)


def apply_tiled(
    function: Callable[..., Tensor],
    *inputs: Tensor,
    halo: int,
    channels: int,
    out: Tensor | None = None,
    multiple: int = 1,
) -> Tensor:
    """Compute `function(*inputs)` tile by tile. All `inputs` are (N, C, H, W) with the same N, H and W.

    `function` preserves H and W, has a receptive field of radius `halo`, and has temporaries of `channels`
    channels. If `halo` is 0, `out` may be an input that can be overwritten; use the return value, because a
    single tile leaves `out` unchanged. Tiles start at a `multiple` of pixels.
    """
    height, width = inputs[0].shape[-2:]
    tile_pixel_count = get_tile_pixel_count(inputs[0], channels)
    if height * width <= tile_pixel_count:
        return function(*inputs)
    tile_width = width if halo == 0 else min(width, max(math.isqrt(tile_pixel_count), tile_pixel_count // height))
    for (top, bottom), (left, right) in product(
        _split_range(height, tile_pixel_count // tile_width, multiple), _split_range(width, tile_width, multiple)
    ):
        window_top = max(top - halo, 0)
        window_left = max(left - halo, 0)
        window = (..., slice(window_top, bottom + halo), slice(window_left, right + halo))
        result = function(*(tensor[window].contiguous(memory_format=torch.channels_last) for tensor in inputs))
        if out is None:
            out = result.new_empty(len(result), height, width, result.shape[1]).permute(0, 3, 1, 2)
        out[..., top:bottom, left:right] = result[
            ..., top - window_top : bottom - window_top, left - window_left : right - window_left
        ]
    assert out is not None
    return out


def apply_chunked(
    function: Callable[[Tensor], Tensor], tensor: Tensor, axis: int, elements_per_index: int, out: Tensor
) -> Tensor:
    """Compute `function(tensor)` in chunks along `axis`, whose indices are independent.

    Each index needs `elements_per_index` temporary elements per image. If there are several chunks, the result is
    written to `out`, which may share its memory with `tensor` index by index.
    """
    if torch.is_grad_enabled():
        return function(tensor)
    spans = _split_range(
        tensor.shape[axis], _get_tile_element_count(tensor) // max(elements_per_index * len(tensor), 1)
    )
    if len(spans) == 1:
        return function(tensor)
    for start, end in spans:
        out.narrow(axis, start, end - start).copy_(function(tensor.narrow(axis, start, end - start)))
    return out


def _get_tile_element_count(features: Tensor) -> int:
    """Return the number of values in a tile: a constant on a CPU, and what fits the free memory on a GPU."""
    if features.device.type == "cpu":
        return CPU_TILE_VALUES
    available_values = int(
        MAX_TILE_MEMORY_FRACTION * runtime.get_available_memory(features.device) / BYTES_PER_TILE_VALUE
    )
    tile_values = min(max(available_values, MIN_GPU_TILE_VALUES), MAX_GPU_TILE_VALUES)
    # A power of two, so that a small change in free memory rarely changes the tiles, and with them the rounding.
    return 2 ** (tile_values.bit_length() - 1)


def _split_range(length: int, max_length: int, multiple: int = 1) -> list[tuple[int, int]]:
    """Split 0 to `length` into (start, end) spans of about `max_length` at most, each starting at a `multiple`."""
    span_count = math.ceil(length / max(max_length, multiple))
    starts = {length * index // span_count // multiple * multiple for index in range(span_count)}
    return list(pairwise([*sorted(starts), length]))
