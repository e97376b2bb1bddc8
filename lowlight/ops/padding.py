"""Padding that compiles, and that exports with a dynamic height and width."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lowlight.ops.validation import has_symbolic_size


def pad_to_multiple(images: Tensor, multiple: int) -> Tensor:
    """Pad the bottom and right of (N, C, H, W) `images` until H and W are multiples of `multiple`.

    The padding is a reflection if it is shorter than the image on both axes. Otherwise it repeats the border pixels.
    """
    height, width = images.shape[-2:]
    # In this form a symbolic length is provably divisible by `multiple`.
    padded_height, padded_width = ((length + multiple - 1) // multiple * multiple for length in (height, width))
    if has_symbolic_size(images):
        return _pad_by_indexing(images, padded_height, padded_width)
    bottom = padded_height - height
    right = padded_width - width
    if not (bottom or right):
        return images
    padding = 0, right, 0, bottom
    can_reflect = bottom < height and right < width
    return F.pad(images, padding, "reflect") if can_reflect else pad_replicate(images, padding)


def _pad_by_indexing(images: Tensor, padded_height: int, padded_width: int) -> Tensor:
    """Compute `pad_to_multiple` without a branch on the size, of which a traced graph would keep only one side."""
    last_row, last_column = (length - 1 for length in images.shape[-2:])
    rows, columns = (torch.arange(length, device=images.device) for length in (padded_height, padded_width))
    reflected_rows = last_row - (rows - last_row).abs()
    reflected_columns = last_column - (columns - last_column).abs()
    can_reflect = torch.cat([reflected_rows, reflected_columns]).amin(0) >= 0
    rows = torch.where(can_reflect, reflected_rows, rows.clamp_max(last_row))
    columns = torch.where(can_reflect, reflected_columns, columns.clamp_max(last_column))
    return images.index_select(-2, rows).index_select(-1, columns)


def pad_replicate(images: Tensor, padding: tuple[int, int, int, int]) -> Tensor:
    """Repeat the border pixels of (N, C, H, W) `images`. `padding` is (left, right, top, bottom), as in `F.pad`.

    Under `torch.compile`, the backward pass of `F.pad` fails on channels-last input, so the borders are concatenated.
    Eager mode and export use `F.pad`, which is one kernel instead of two copies.
    """
    if not torch.compiler.is_dynamo_compiling():
        return F.pad(images, padding, "replicate")
    left, right, top, bottom = padding
    for axis, before, after in (-1, left, right), (-2, top, bottom):
        first, last = images.narrow(axis, 0, 1), images.narrow(axis, -1, 1)
        images = torch.cat([*[first] * before, images, *[last] * after], axis)
    return images
