"""PSNR, SSIM and the decomposition of the MSE. Each takes two (1, 3, H, W) float tensors from 0 to 1."""

import math

import torch
from torch import Tensor

from lowlight import runtime
from lowlight.errors import InputError
from lowlight.ops.color import rgb_to_grayscale
from lowlight.ops.ssim import SSIM_WINDOW_SIZE, compute_ssim_map

MAX_PSNR_DB = 100.0  # for identical images; infinity would make every mean infinite


def compute_psnr(output: Tensor, target: Tensor) -> float:
    """Return the PSNR in dB, at most `MAX_PSNR_DB`."""
    mse = (output - target).square_().mean().item()
    return min(MAX_PSNR_DB, -10 * math.log10(mse)) if mse else MAX_PSNR_DB


def compute_psnr_gt_mean(output: Tensor, target: Tensor) -> float:
    """Return the PSNR in dB after `match_mean_luma`."""
    return compute_psnr(match_mean_luma(output, target), target)


@runtime.disable_tf32()
def compute_ssim(output: Tensor, target: Tensor) -> float:
    """Return the mean SSIM over the channels and the valid region, from −1 to 1."""
    height, width = output.shape[-2:]
    if min(height, width) < SSIM_WINDOW_SIZE:
        raise InputError(f"SSIM needs at least {SSIM_WINDOW_SIZE}×{SSIM_WINDOW_SIZE} pixels, got {width}×{height}")
    band_height = max(1, 2**17 // width)  # in bands, to bound the memory
    bands = (
        slice(top, top + band_height + SSIM_WINDOW_SIZE - 1)
        for top in range(0, height - SSIM_WINDOW_SIZE + 1, band_height)
    )
    total = sum(compute_ssim_map(output[..., band, :], target[..., band, :]).sum().item() for band in bands)
    return total / (output.shape[1] * (height - SSIM_WINDOW_SIZE + 1) * (width - SSIM_WINDOW_SIZE + 1))


def compute_ssim_gt_mean(output: Tensor, target: Tensor) -> float:
    """Return the SSIM after `match_mean_luma`."""
    return compute_ssim(match_mean_luma(output, target), target)


def match_mean_luma(output: Tensor, target: Tensor) -> Tensor:
    """Scale `output` to the mean luma of `target`, which deployment cannot do, and clip it to the range 0 to 1."""
    gain = rgb_to_grayscale(target).mean() / rgb_to_grayscale(output).mean().clamp_min(1e-8)
    return (output * gain).clamp_(0, 1)


def decompose_mse(output: Tensor, target: Tensor) -> dict[str, float]:
    """Split the MSE into the part that one gain removes, the further part that per-channel gains remove, and the
    rest.
    """
    x = output[0].flatten(1).double()
    y = target[0].flatten(1).double()
    xx = (x * x).mean(1)
    xy = (x * y).mean(1)
    yy = (y * y).mean(1)
    tiny = torch.finfo(xx.dtype).tiny
    total_mse = (xx - 2 * xy + yy).mean()
    mse_after_gain = yy.mean() - xy.mean() ** 2 / xx.mean().clamp_min(tiny)
    mse_after_channel_gains = (yy - xy**2 / xx.clamp_min(tiny)).mean()
    components = {
        "mse_exposure": total_mse - mse_after_gain,
        "mse_colour": mse_after_gain - mse_after_channel_gains,
        "mse_rest": mse_after_channel_gains,
    }
    return {name: max(component.item(), 0) for name, component in components.items()}
