"""FourBlock against an independent float64 NumPy implementation."""

import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view

from lowlight.models.fournet import FourBlock
from lowlight.models.layers import to_channels_last
from lowlight.ops import tiling


def apply_convolution(features, weights, name):
    kernel = weights[f"{name}.weight"]
    radius = kernel.shape[-1] // 2
    padded = np.pad(features, [(0, 0), (0, 0), (radius, radius), (radius, radius)])
    windows = sliding_window_view(padded, kernel.shape[2:], axis=(2, 3))
    return np.einsum("nihwyx,oiyx->nohw", windows, kernel) + weights[f"{name}.bias"][:, None, None]


def apply_residual_block(features, weights, name):
    hidden = apply_convolution(features, weights, f"{name}.0")
    return features + apply_convolution(np.where(hidden > 0, hidden, 0.1 * hidden), weights, f"{name}.2")


def apply_four_block(features, weights):
    base_features = apply_residual_block(features, weights, "base")
    spectrum = np.fft.rfft2(apply_convolution(base_features, weights, "before"), norm="ortho")
    # A negative real bin has phase π. Rounding must not turn that into −π.
    spectrum = np.where(np.abs(spectrum.imag) < 1e-12, spectrum.real + 0j, spectrum)
    amplitude = apply_residual_block(np.abs(spectrum), weights, "amplitude")
    phase = apply_residual_block(np.angle(spectrum), weights, "phase")
    correction = np.fft.irfft2(amplitude * np.exp(1j * phase), features.shape[2:], norm="ortho")
    return features + base_features + correction


@pytest.mark.parametrize("mode", ["training", "inference", "tiled inference"])
@pytest.mark.parametrize("size", [(20, 24), (19, 24), (20, 23), (19, 23)])
def test_four_block_matches_numpy(size, mode, monkeypatch):
    if mode == "tiled inference":
        monkeypatch.setattr(tiling, "CPU_TILE_VALUES", 2**12)
    block = FourBlock(4)
    features = torch.randn(2, 4, *size)
    weights = {name: tensor.double().numpy() for name, tensor in block.state_dict().items()}
    expected = apply_four_block(features.double().numpy(), weights)
    with torch.set_grad_enabled(mode == "training"):
        actual = block(to_channels_last(features))
    np.testing.assert_allclose(actual.detach().numpy(), expected, atol=2e-5, rtol=0)  # float32 rounding
