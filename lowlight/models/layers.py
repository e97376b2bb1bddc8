"""Layers that the architectures share. Features are NCHW tensors stored channels-last."""

import math
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lowlight.errors import InputError
from lowlight.ops import compilation
from lowlight.ops.convolution import Conv2d
from lowlight.ops.precision import disable_autocast
from lowlight.ops.tiling import get_tile_pixel_count
from lowlight.ops.validation import has_symbolic_size
from lowlight.runtime import cpu_has_bfloat16


def create_conv(
    in_channels: int, out_channels: int, kernel_size: int = 1, groups: int = 1, bias: bool = False
) -> nn.Conv2d:
    return Conv2d(in_channels, out_channels, kernel_size, padding=kernel_size // 2, groups=groups, bias=bias)


def create_depthwise_conv(channels: int, kernel_size: int = 3, bias: bool = False) -> nn.Conv2d:
    return create_conv(channels, channels, kernel_size, groups=channels, bias=bias)


def to_channels_last(features: Tensor) -> Tensor:
    # `contiguous` would leave one-channel tensors ambiguous, and convolutions would then return NCHW order.
    return features.to(memory_format=torch.channels_last)


def apply_conv_activation(layer: nn.Conv2d, features: Tensor, activation: Literal["gelu", "tanh"]) -> Tensor:
    """Apply `layer` and `activation` to (N, C, H, W) `features`, in one oneDNN kernel for inference on a CPU."""
    if has_symbolic_size(features):  # in an exported graph the permutations below would be copies
        return getattr(F, activation)(layer(features))
    if features.device.type == "cpu" and not torch.is_grad_enabled() and _is_fusable(features.dtype):
        weight = layer.weight.to(features.dtype)
        bias = None if layer.bias is None else layer.bias.to(features.dtype)
        geometry = layer.padding, layer.stride, layer.dilation, layer.groups
        convolve_fused = torch.ops.mkldnn._convolution_pointwise
        if activation == "tanh" and features.dtype == torch.float32 and bias is None:
            # tanh(x) = 2·sigmoid(2x) − 1. With AVX2, oneDNN's tanh takes five times as long as its sigmoid.
            result = convolve_fused(features, 2 * weight, None, *geometry, "sigmoid", [], "none")
            return torch.add(result.new_tensor(-1), result, alpha=2, out=result)
        return convolve_fused(features, weight, bias, *geometry, activation, [], "none")
    # Viewed as NHWC the result is contiguous, which selects the faster kernel.
    return getattr(F, activation)(layer(features).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def _is_fusable(dtype: torch.dtype) -> bool:
    has_onednn = torch.backends.mkldnn.is_available() and bool(torch.backends.mkldnn.enabled)
    return has_onednn and (dtype == torch.float32 or (dtype == torch.bfloat16 and cpu_has_bfloat16()))


class ResidualSequential(nn.Sequential):
    """Apply the layers in order and add the input to their output."""

    def forward(self, input: Tensor) -> Tensor:
        output = super().forward(input)
        return output.add_(input) if output.dtype == input.dtype else output + input


class ChannelNorm(nn.LayerNorm):
    """Apply layer normalization to each pixel's channels in float32, which is more precise and faster on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input.permute(0, 2, 3, 1).float()).to(input.dtype).permute(0, 3, 1, 2)


def flatten_spatial(features: Tensor) -> Tensor:
    """View (N, C, H, W) `features` as (N, H·W, C), without a copy."""
    return features.permute(0, 2, 3, 1).flatten(1, 2)


def _split_pixels(pixels: Tensor) -> Tensor:
    """View (N, pixels, C) as (N, segments, pixels, C). A batched product does not parallelize its inner dimension."""
    max_segment_count = 32 if pixels.is_cuda else 16 if len(pixels) == 1 else 1
    return pixels.unflatten(1, (math.gcd(pixels.shape[1], max_segment_count), -1))


def compute_gram_matrix(features: Tensor, dtype: torch.dtype) -> Tensor:
    """Return Σ x xᵀ over the pixels x of (N, C, H, W) `features`, as float32 (N, C, C).

    It is the only global statistic that channel attention needs. Partial sums are rounded to `dtype`.
    """
    if has_symbolic_size(features):  # rows are the only segments that divide every size
        return _sum_outer_products(features.permute(0, 2, 3, 1).to(dtype))
    channels = features.shape[1]
    chunk_length = -(-get_tile_pixel_count(features, 2 * channels) // 16) * 16  # rounded up to a multiple of 16
    chunks = flatten_spatial(features).split(chunk_length, 1)
    return torch.stack([_sum_outer_products(_split_pixels(chunk.to(dtype))) for chunk in chunks]).sum(0)


def _sum_outer_products(segments: Tensor) -> Tensor:
    """Return Σ x xᵀ over the pixels x of (N, segments, pixels, C) `segments`, as float32 (N, C, C)."""
    with disable_autocast(segments.device):
        return (segments.mT @ segments).float().sum(1)


def compute_attention_matrix(gram_matrix: Tensor, temperature: Tensor, projection: Tensor) -> Tensor:
    """Fold channel attention and its output projection into one (N, C, C) matrix to apply to the values.

    `gram_matrix` is (N, 2C, 2C), of two stacked C-channel maps. The softmax runs over the second, within each
    head.
    """
    head_count = len(temperature)
    channels = gram_matrix.shape[1] // 2
    with disable_autocast(gram_matrix.device):
        norms = gram_matrix.diagonal(dim1=1, dim2=2).clamp_min(1e-24).sqrt()
        cosines = gram_matrix[:, :channels, channels:] / norms[:, :channels, None] / norms[:, None, channels:]
        head_cosines = (
            cosines.unflatten(2, (head_count, -1)).unflatten(1, (head_count, -1)).diagonal(dim1=1, dim2=3).movedim(3, 1)
        )
        weights = (head_cosines * temperature).softmax(-1)
        return torch.einsum("ohi,nhij->nohj", projection.reshape(channels, head_count, -1), weights).flatten(2)


def mix_channels(matrix: Tensor, features: Tensor) -> Tensor:
    """Multiply each pixel of (N, C, H, W) `features` by its image's matrix in the (N, C, C) `matrix`."""
    pixels = flatten_spatial(features)
    if compilation.is_compiling_for_gpu(features):  # the gradient of `matrix` sums over all pixels
        mixed = (_split_pixels(pixels) @ matrix.mT[:, None]).flatten(1, 2)
    else:
        mixed = pixels @ matrix.mT
    return mixed.unflatten(1, features.shape[2:]).permute(0, 3, 1, 2)


def validate_positive_integers(multiple: int = 1, **options: Any) -> None:
    """Raise InputError unless each of `options` is a positive integer multiple of `multiple`."""
    for name, value in options.items():
        if type(value) is not int or value < 1 or value % multiple:
            expected = "integer" if multiple == 1 else f"multiple of {multiple}"
            raise InputError(f"Model option {name!r} must be a positive {expected}, got {value!r}.")
