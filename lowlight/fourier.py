"""Amplitude and phase of real images, under the orthonormal FFT of the HVI-FourNet paper's Eq. 8."""

import torch
from torch import Tensor


def compute_spectrum(images: Tensor) -> Tensor:
    """Return the complex (..., height, width // 2 + 1) half spectrum of real (..., height, width) `images`."""
    height, width = images.shape[-2:]
    bins = torch.fft.rfft2(images.to(torch.promote_types(images.dtype, torch.float32)), norm="ortho")
    # These bins are real in exact arithmetic. Rounding would flip their phase between π and −π.
    bins.imag[..., _select_dc_and_nyquist(height), _select_dc_and_nyquist(width)] = 0
    return bins


def spectrum_to_image(bins: Tensor, size: tuple[int, ...]) -> Tensor:
    """Invert `compute_spectrum`. Only the Hermitian part of the DC and Nyquist columns of `bins` contributes.

    The CPU kernel discards the other part itself. cuFFT's result is undefined unless that part is zero.
    """
    if bins.device.type != "cpu":
        bins = symmetrize_spectrum(bins, size[-1])
    return torch.fft.irfft2(bins, s=size, norm="ortho")


def symmetrize_spectrum(bins: Tensor, width: int) -> Tensor:
    """Return the half spectrum of an image of this `width` with Hermitian DC and Nyquist columns.

    In those columns, row r becomes the mean of row r and the conjugate of row −r.
    """
    columns = _select_dc_and_nyquist(width)
    edges = bins[..., columns]
    symmetric_bins = bins.clone()
    # `conj` only sets a flag, which is ignored inside a custom operator during a compiled graph's first call.
    symmetric_bins[..., columns] = (edges + edges.flip(-2).roll(1, -2).conj_physical()) / 2
    return symmetric_bins


def _select_dc_and_nyquist(length: int) -> slice:
    """Return the frequencies of an axis that equal their own negative: 0, and `length / 2` if `length` is even."""
    return slice(None, None, length if length % 2 else length // 2)


def cartesian_to_polar(real: Tensor, imaginary: Tensor) -> tuple[Tensor, Tensor]:
    """Return the amplitude and the phase from −π to π, with finite gradients. A bin near zero has phase 0."""
    squared_amplitude = real * real + imaginary * imaginary
    is_zero = squared_amplitude < 1e-12
    phase = torch.atan2(imaginary.masked_fill(is_zero, 0), real.masked_fill(is_zero, 1))
    return squared_amplitude.clamp_min(1e-20).sqrt(), phase


def combine_amplitude_phase(amplitude_source: Tensor, phase_source: Tensor) -> Tensor:
    """Return the (..., H, W) image with the amplitude of `amplitude_source` and the phase of `phase_source`."""
    return spectrum_to_image(
        torch.polar(compute_spectrum(amplitude_source).abs(), compute_spectrum(phase_source).angle()),
        phase_source.shape[-2:],
    )
