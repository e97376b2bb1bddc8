"""SSIM (Wang et al., 2004), for both the loss and the score: 11×11 Gaussian, σ 1.5, valid region, mean over RGB."""

from functools import reduce

import torch
from torch import Tensor
from torch.nn import functional as F

SSIM_WINDOW_SIZE = 11


def apply_separable_filter(images: Tensor, taps: Tensor) -> Tensor:
    """Filter each channel of (N, C, H, W) `images` with the 1-D `taps` along both axes, without padding."""
    if torch.compiler.is_compiling():  # shifted sums fuse with their neighbors, which a convolution cannot
        for axis in -1, -2:
            length = images.shape[axis] - len(taps) + 1
            images = reduce(torch.add, [taps[index] * images.narrow(axis, index, length) for index in range(len(taps))])
        return images
    channels = images.shape[1]
    kernel = taps.expand(channels, 1, 1, -1)
    images = F.conv2d(images.to(memory_format=torch.channels_last), kernel, groups=channels)
    return F.conv2d(images, kernel.mT, groups=channels)


def compute_ssim_map(x: Tensor, y: Tensor) -> Tensor:
    """Return the (N, C, H − 10, W − 10) SSIM of two (N, C, H, W) float tensors from 0 to 1."""
    offsets = torch.arange(SSIM_WINDOW_SIZE, dtype=x.dtype, device=x.device) - SSIM_WINDOW_SIZE // 2
    taps = (-(offsets**2) / (2 * 1.5**2)).softmax(0)
    mean_x, mean_y, squares, products = (
        apply_separable_filter(torch.cat([x, y, x * x + y * y, x * y], 1), taps).contiguous().chunk(4, 1)
    )
    mean_product = mean_x * mean_y
    mean_squares = mean_x * mean_x + mean_y * mean_y
    luminance = (2 * mean_product + 0.01**2) / (mean_squares + 0.01**2)
    return luminance * (2 * (products - mean_product) + 0.03**2) / (squares - mean_squares + 0.03**2)
