"""NIQE (Mittal, Soundararajan and Bovik, 2013): the distance of an image's statistics from those of pristine photos.

Each 96×96 block gives 18 features at full resolution and 18 at half resolution. With μ and Σ the mean and covariance
of the features over the blocks, and μ₀ and Σ₀ those of the pristine model,

    NIQE = √((μ − μ₀)ᵀ ((Σ + Σ₀) / 2)⁻¹ (μ − μ₀))

Where the paper is silent, this follows the authors' MATLAB release, with two deviations:

- A pixel that equals its local mean has a coefficient of exactly 0. In the release, its sign is that of a rounding
  error, which depends on the order of summation.
- The score is at most `MAX_NIQE`, which is also the score of an image with too few textured blocks for a covariance.
"""

import math
from functools import cache
from pathlib import Path

import numpy as np
from torch import Tensor

from lowlight.errors import InputError
from lowlight.files import read_json
from lowlight.ops.conversion import to_array

MODEL_FILE = Path(__file__).with_name("niqe_model.json")
MAX_NIQE = 100.0  # NaN would drop out of a mean, so that a method would gain by returning black frames
BLOCK_SIZE = 96
MIN_BLOCK_COUNT = 2  # for a sample covariance
WINDOW_RADIUS = 3
WINDOW_SIGMA = 7 / 6
ROUNDING_TOLERANCE = 1e-10  # in gray levels; the rounding error of a local mean is about 1e-13
GRAY_WEIGHTS = np.array([0.298936021293775, 0.587043074451121, 0.114020904255103])  # MATLAB's rgb2gray
HALVING_TAPS = np.array([-3, -9, 29, 111, 111, 29, -9, -3]) / 256  # antialiased bicubic, as in MATLAB's imresize
NEIGHBOR_OFFSETS = ((0, 1), (1, 0), (1, 1), (1, -1))


def compute_niqe(output: Tensor) -> float:
    """Return the NIQE of `output`, a (1, 3, H, W) image from 0 to 1. Incomplete blocks at the edges are ignored."""
    height, width = output.shape[-2:]
    row_count = height // BLOCK_SIZE
    column_count = width // BLOCK_SIZE
    if row_count * column_count < MIN_BLOCK_COUNT:
        raise InputError(
            f"NIQE needs at least {MIN_BLOCK_COUNT} blocks of {BLOCK_SIZE}×{BLOCK_SIZE} pixels, got {width}×{height}"
        )
    bands = output[..., : row_count * BLOCK_SIZE, : column_count * BLOCK_SIZE].split(BLOCK_SIZE, dim=-2)
    gray = np.concatenate([np.rint(to_array(band) @ GRAY_WEIGHTS) for band in bands])
    features = np.hstack([_extract_features(gray, BLOCK_SIZE), _extract_features(_halve_image(gray), BLOCK_SIZE // 2)])
    complete_features = features[~np.isnan(features).any(1)]
    if len(complete_features) < MIN_BLOCK_COUNT:
        return MAX_NIQE
    pristine_mean, pristine_covariance = _load_pristine_model()
    difference = np.nanmean(features, 0) - pristine_mean
    covariance = (np.cov(complete_features, rowvar=False) + pristine_covariance) / 2
    return min(MAX_NIQE, math.sqrt(difference @ np.linalg.solve(covariance, difference)))


def _halve_image(gray: np.ndarray) -> np.ndarray:
    """Downscale (H, W) `gray`, whose sides are even, by a factor of 2."""
    import cv2

    filtered = cv2.sepFilter2D(gray, -1, HALVING_TAPS, HALVING_TAPS, anchor=(3, 3), borderType=cv2.BORDER_REFLECT)
    return filtered[::2, ::2].copy()


def _extract_features(gray: np.ndarray, block_size: int) -> np.ndarray:
    """Return the (block count, 18) features of (H, W) `gray`, computed by rows of blocks to bound the memory."""
    features = []
    for top in range(0, len(gray), block_size):
        margin = min(top, WINDOW_RADIUS)
        band = gray[top - margin : top + block_size + WINDOW_RADIUS]
        coefficients = _normalize_contrast(band)[margin : margin + block_size]
        blocks = coefficients.reshape(block_size, -1, block_size).swapaxes(0, 1)
        features.append(_compute_block_features(np.ascontiguousarray(blocks)))
    return np.concatenate(features)


def _normalize_contrast(gray: np.ndarray) -> np.ndarray:
    """Return the mean-subtracted, contrast-normalized (MSCN) coefficients of float64 `gray`, from 0 to 255."""
    import cv2

    taps = cv2.getGaussianKernel(2 * WINDOW_RADIUS + 1, WINDOW_SIGMA)
    mean, mean_square = (
        cv2.sepFilter2D(values, -1, taps, taps, borderType=cv2.BORDER_REPLICATE) for values in (gray, gray * gray)
    )
    residual = gray - mean
    residual[np.abs(residual) < ROUNDING_TOLERANCE] = 0
    return residual / (np.sqrt(np.abs(mean_square - mean * mean)) + 1)


def _compute_block_features(blocks: np.ndarray) -> np.ndarray:
    """Return the (N, 18) features of (N, S, S) MSCN `blocks`. Neighbors wrap around the edges of a block."""
    shape, _, left_scale, right_scale = _fit_aggd(blocks)
    features = [shape, (left_scale + right_scale) / 2]
    for offset in NEIGHBOR_OFFSETS:
        features += _fit_aggd(blocks * np.roll(blocks, offset, (1, 2)))
    return np.stack(features, 1)


def _fit_aggd(blocks: np.ndarray) -> list[np.ndarray]:
    """Fit an asymmetric generalized Gaussian to each of (N, S, S) `blocks` by matching moments.

    Return its shape, mean, left scale and right scale, each of shape (N,). If a block has no value of one sign, the
    scale of that side and the mean are NaN, and the shape is the smallest of the table, as in the MATLAB release.
    """
    samples = blocks.reshape(len(blocks), -1)
    negative = np.minimum(samples, 0)
    positive = np.maximum(samples, 0)
    left_energy = np.einsum("ij,ij->i", negative, negative)
    right_energy = np.einsum("ij,ij->i", positive, positive)
    with np.errstate(invalid="ignore"):
        left_deviation = np.sqrt(left_energy / np.count_nonzero(samples < 0, 1))
        right_deviation = np.sqrt(right_energy / np.count_nonzero(samples > 0, 1))
        moment_ratio = (positive.sum(1) - negative.sum(1)) ** 2 / (samples.shape[1] * (left_energy + right_energy))
    asymmetry = left_deviation / right_deviation
    moment_ratio *= (asymmetry**3 + 1) * (asymmetry + 1) / (asymmetry**2 + 1) ** 2
    shapes, gammas, ratio_boundaries = _build_shape_table()
    index = np.searchsorted(ratio_boundaries, np.nan_to_num(moment_ratio))
    gamma_1, gamma_2, gamma_3 = gammas[:, index]
    left_scale = left_deviation * np.sqrt(gamma_1 / gamma_3)
    right_scale = right_deviation * np.sqrt(gamma_1 / gamma_3)
    return [shapes[index], (right_scale - left_scale) * gamma_2 / gamma_1, left_scale, right_scale]


@cache
def _build_shape_table() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the shapes α from 0.2 to 10, Γ(k / α) for k from 1 to 3, and the midpoints between their moment ratios.

    The moment ratio E[|x|]² / E[x²] increases with α, so a binary search of the midpoints finds the nearest shape.
    """
    shapes = np.arange(200, 10_001) / 1000
    gammas = np.array([[math.gamma(order / shape) for shape in shapes] for order in (1, 2, 3)])
    moment_ratios = gammas[1] ** 2 / (gammas[0] * gammas[2])
    return shapes, gammas, (moment_ratios[:-1] + moment_ratios[1:]) / 2


@cache
def _load_pristine_model() -> tuple[np.ndarray, np.ndarray]:
    """Return the (36,) mean and the (36, 36) covariance of the features of pristine photos."""
    model = read_json(MODEL_FILE)
    return np.array(model["mean"]), np.array(model["covariance"])
