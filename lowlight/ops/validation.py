"""Validation of the package's tensor format."""

from torch import SymInt, Tensor

from lowlight.errors import InputError


def validate_image_batch(images: Tensor) -> None:
    """Raise InputError unless `images` is a floating-point tensor of shape (N, 3, H, W)."""
    if images.ndim != 4 or images.shape[1] != 3 or not images.is_floating_point():
        raise InputError(f"Expected floats of shape (N, 3, H, W), got {images.dtype} {tuple(images.shape)}.")


def has_symbolic_size(images: Tensor) -> bool:
    """Return whether (..., H, W) `images` are being traced for a graph that accepts any H or W."""
    return isinstance(images.shape[-2], SymInt) or isinstance(images.shape[-1], SymInt)
