"""Stride-1 convolution, in the forms that are fastest in a compiled GPU step."""

from torch import Tensor, nn
from torch.nn import functional as F

from lowlight.ops import compilation

TENSOR_CORE_ALIGNMENT = 8  # channels


def convolve(features: Tensor, weight: Tensor, bias: Tensor | None = None, padding: int = 0) -> Tensor:
    """Compute `F.conv2d` of (N, C, H, W) `features`. The number of groups follows from the shape of `weight`."""
    out_channels, in_channels, kernel_size, _ = weight.shape
    groups = features.shape[1] // in_channels
    if not compilation.is_compiling_for_gpu(features):
        return F.conv2d(features, weight, bias, padding=padding, groups=groups)
    pixels = features.permute(0, 2, 3, 1)
    if groups == 1 and kernel_size == 1:
        result = F.linear(pixels, weight.flatten(1))
    elif groups == 1:
        pixels = pad_channels(pixels, 3).contiguous()
        weight = pad_channels(pad_channels(weight.permute(0, 2, 3, 1), 3), 0).contiguous()
        result = F.conv2d(pixels.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), padding=padding)
        result = result.permute(0, 2, 3, 1)[..., :out_channels]
    else:
        result = F.conv2d(features, weight, padding=padding, groups=groups).permute(0, 2, 3, 1)
    return (result if bias is None else result + bias.to(result.dtype)).permute(0, 3, 1, 2)


def pad_channels(tensor: Tensor, axis: int) -> Tensor:
    """Append zeros along `axis` up to a multiple of `TENSOR_CORE_ALIGNMENT`."""
    return F.pad(tensor, (0, 0) * (tensor.ndim - 1 - axis) + (0, -tensor.shape[axis] % TENSOR_CORE_ALIGNMENT))


class Conv2d(nn.Conv2d):
    """A stride-1 convolution with a square kernel and zero padding."""

    def forward(self, input: Tensor) -> Tensor:
        return convolve(input, self.weight, self.bias, int(self.padding[0]))
