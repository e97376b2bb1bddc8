"""Pixel-reordering subsampling: an image becomes a same-sized mosaic of its four half-size sub-images."""

import numpy as np
from torch import Tensor


def compute_permutation(length: int) -> np.ndarray:
    """Return the source index of each row (or column) of the mosaic: the even indices, then the odd ones."""
    return np.concatenate([np.arange(0, length, 2), np.arange(1, length, 2)])


def reorder(images: Tensor) -> Tensor:
    """Return the mosaic of (..., height, width) `images`. A sub-image's quadrant is its position in the 2×2 cell."""
    height, width = images.shape[-2:]
    return images[..., compute_permutation(height), :][..., compute_permutation(width)]
