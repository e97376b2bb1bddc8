"""Frozen 3×3 convolutions by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016), for float32 on a CPU.

A 4×4 tile of output takes 36 products per channel pair instead of 144: Y = Aᵀ [(G g Gᵀ) ⊙ (Bᵀ d B)] A.
"""

from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

INTERPOLATION_POINTS = (0, 1, -1, 0.5, -2)  # and infinity; they round less than the usual ±2
MIN_CHANNELS = 64  # below it the transforms cost more than they save
CHUNK_VALUES = 2**20  # of the transformed tiles, so that they stay in the processor's cache
MIN_CHUNK_TILES = 128  # each chunk reads all filters


@cache
def _compute_transforms() -> tuple[Tensor, Tensor, Tensor]:
    """Return the transforms of a flattened 6×6 input tile, a 3×3 filter and the 36 products."""

    def create_vandermonde(term_count: int) -> Tensor:
        points = torch.tensor(INTERPOLATION_POINTS, dtype=torch.float64)
        return torch.cat([torch.linalg.vander(points, N=term_count), torch.eye(term_count)[-1:]])

    matrices = create_vandermonde(6).inverse().T, create_vandermonde(3), create_vandermonde(4).T
    input_transform, filter_transform, output_transform = (
        torch.kron(matrix.contiguous(), matrix.contiguous()).float() for matrix in matrices
    )
    return input_transform, filter_transform, output_transform


def transform_filters(weight: Tensor) -> Tensor:
    """Map an (out, in, 3, 3) `weight` to (36, in, out)."""
    return (_compute_transforms()[1] @ weight.permute(2, 3, 1, 0).reshape(9, -1)).unflatten(1, (weight.shape[1], -1))


def convolve_winograd(features: Tensor, filters: Tensor, bias: Tensor) -> Tensor:
    """Convolve (N, C, H, W) `features`, zero-padded by 1, with transformed `filters`. The result is channels-last."""
    input_transform, _, output_transform = _compute_transforms()
    batch_size, in_channels, height, width = features.shape
    row_count, column_count, out_channels = -(-height // 4), -(-width // 4), filters.shape[2]
    padded = F.pad(features.permute(0, 2, 3, 1), (0, 0, 1, 4 * column_count - width + 1, 1, 4 * row_count - height + 1))
    tiles = padded.unfold(1, 6, 4).unfold(2, 6, 4).permute(4, 5, 0, 1, 2, 3)
    result = features.new_empty(batch_size, row_count, 4, column_count, 4, out_channels)
    result_tiles = result.permute(2, 4, 0, 1, 3, 5)
    rows_per_chunk = max(max(CHUNK_VALUES // (36 * in_channels), MIN_CHUNK_TILES) // column_count, 1)
    for image_slice in _list_slices(batch_size, max(rows_per_chunk // row_count, 1)):
        for row_slice in _list_slices(row_count, rows_per_chunk):
            transformed = input_transform @ tiles[:, :, image_slice, row_slice].reshape(36, -1)
            products = transformed.view(36, -1, in_channels) @ filters
            destination = result_tiles[:, :, image_slice, row_slice]
            torch.add((output_transform @ products.flatten(1)).view(destination.shape), bias, out=destination)
    pixels = result.view(batch_size, 4 * row_count, 4 * column_count, out_channels)[:, :height, :width]
    return pixels.contiguous().permute(0, 3, 1, 2).detach()  # not a view, so that an activation can run in place


def _list_slices(length: int, max_length: int) -> list[slice]:
    return [slice(start, start + max_length) for start in range(0, length, max_length)]


class _WinogradFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, features: Tensor, layer: "FrozenConv2d") -> Tensor:
        context.layer = layer
        return convolve_winograd(features, layer.forward_filters, layer.get_parameter("bias"))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        filters = context.layer.backward_filters
        return convolve_winograd(gradient, filters, filters.new_zeros(filters.shape[2])), None


class FrozenConv2d(nn.Conv2d):
    """A 3×3 convolution with zero padding, whose weights never change after its first call."""

    def __init__(self, in_channels: int, out_channels: int, device: str | None = None) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1, device=device)

    @cached_property
    def forward_filters(self) -> Tensor:
        return transform_filters(self.weight.detach())

    @cached_property
    def backward_filters(self) -> Tensor:
        return transform_filters(self.weight.detach().transpose(0, 1).flip(2, 3))

    def forward(self, input: Tensor) -> Tensor:
        is_float32 = input.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if input.is_cpu and is_float32 and self.in_channels >= MIN_CHANNELS and not torch.compiler.is_compiling():
            return _WinogradFunction.apply(input, self)
        return super().forward(input)
