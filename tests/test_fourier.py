"""Amplitude and phase of images."""

import numpy as np
import pytest
import torch

from lowlight import fourier


@pytest.mark.parametrize("size", [(8, 12), (7, 9), (6, 5)])
def test_amplitude_swap_agrees_with_numpy(size):
    x, y = torch.rand(2, 3, *size, dtype=torch.float64)
    expected = np.fft.ifft2(np.abs(np.fft.fft2(y.numpy())) * np.exp(1j * np.angle(np.fft.fft2(x.numpy())))).real
    np.testing.assert_allclose(fourier.combine_amplitude_phase(y, x).numpy(), expected, atol=1e-9)
