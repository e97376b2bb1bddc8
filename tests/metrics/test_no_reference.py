import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage, optimize, special, stats
from scipy.spatial.distance import mahalanobis
from skimage import data

from lowlight.errors import InputError
from lowlight.metrics import compute_metrics, no_reference
from lowlight.ops.conversion import to_tensor


def compute_niqe(image):
    return compute_metrics(image, None, ["niqe"])["niqe"]


def fit_reference_aggd(values):
    """Solve for the shape with a root finder, where the package searches a table."""
    left, right = (
        np.sqrt(np.mean(side**2)) if side.size else np.nan for side in (values[values < 0], values[values > 0])
    )
    shape = 0.2
    if not np.isnan(left + right):
        ratio = np.abs(values).mean() ** 2 / np.mean(values**2)
        ratio *= (left**3 + right**3) * (left + right) / (left**2 + right**2) ** 2

        def compute_residual(shape):
            return special.gamma(2 / shape) ** 2 / special.gamma(1 / shape) / special.gamma(3 / shape) - ratio

        if compute_residual(10) < 0:
            shape = 10
        elif compute_residual(0.2) < 0:
            shape = round(optimize.brentq(compute_residual, 0.2, 10), 3)
    unit = stats.gennorm(shape)
    mean = (right - left) / unit.std() * special.gamma(2 / shape) / special.gamma(1 / shape)
    return [shape, mean, left / unit.std(), right / unit.std()]


def halve_with_pillow(gray):
    padded = np.pad(gray, 4, "symmetric").astype(np.float32)
    halved = Image.fromarray(padded).resize((padded.shape[1] // 2, padded.shape[0] // 2), Image.Resampling.BICUBIC)
    return np.asarray(halved, float)[2:-2, 2:-2]


def compute_reference_niqe(image):
    """Filter the whole image with SciPy, resize it with Pillow, and fit one block at a time."""
    luma_weights = np.linalg.inv([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.106, 1.703]])[0]  # NTSC's YIQ
    gray = np.round(image @ luma_weights)[: image.shape[0] // 96 * 96, : image.shape[1] // 96 * 96]
    features = {}
    for size, pixels in (96, gray), (48, halve_with_pillow(gray)):
        mean, mean_square = (ndimage.gaussian_filter(x, 7 / 6, mode="nearest", radius=3) for x in (pixels, pixels**2))
        coefficients = (pixels - mean).round(10) / (np.sqrt(np.abs(mean_square - mean**2)) + 1)
        for row, column in np.ndindex(gray.shape[0] // 96, gray.shape[1] // 96):
            block = coefficients[row * size : (row + 1) * size, column * size : (column + 1) * size]
            shape, _, left, right = fit_reference_aggd(block)
            features.setdefault((row, column), []).extend([shape, (left + right) / 2])
            wrapped = np.pad(block, 1, "wrap")
            for neighbors in wrapped[1:-1, 2:], wrapped[2:, 1:-1], wrapped[2:, 2:], wrapped[2:, :-2]:
                features[row, column] += fit_reference_aggd(block * neighbors)
    table = np.array(list(features.values()))
    model = json.loads(no_reference.MODEL_FILE.read_text())
    covariance = (np.cov(table[np.isfinite(table).all(1)].T) + model["covariance"]) / 2
    return mahalanobis(np.nanmean(table, 0), model["mean"], np.linalg.pinv(covariance))


def create_random_crop(seed):
    generator = np.random.default_rng(seed)
    photo = (data.coffee, data.chelsea, data.astronaut)[seed % 3]()
    top, left = generator.integers(0, 40, 2)
    height, width = generator.integers(200, 400, 2)
    return photo[top : top + height, left : left + width]


@pytest.mark.parametrize("divisor", [1, 8, 40])
@pytest.mark.parametrize("seed", range(4))
def test_niqe_agrees_with_reference(seed, divisor):
    image = create_random_crop(seed) // divisor
    assert compute_niqe(image) == pytest.approx(compute_reference_niqe(image), abs=1e-5)


@pytest.mark.parametrize("level", [0, 77, 255])
def test_niqe_with_flat_blocks_agrees_with_reference(level):
    image = data.coffee()
    image[:, :250] = level
    assert compute_niqe(image) == pytest.approx(compute_reference_niqe(image), abs=1e-5)


@pytest.mark.parametrize("size", [(96, 192), (192, 96)])
def test_niqe_of_smallest_image_agrees_with_reference(size):
    image = data.coffee()[: size[0], : size[1]]
    assert compute_niqe(image) == pytest.approx(compute_reference_niqe(image), abs=1e-5)


@pytest.mark.parametrize("load_photo", [data.coffee, data.chelsea, data.astronaut])
def test_niqe_increases_with_noise_and_blur(load_photo):
    image = load_photo()  # a crop has too few blocks for a stable covariance
    noise = np.random.default_rng(0).normal(size=image.shape)
    noisy_scores = [compute_niqe((image + sigma * noise).clip(0, 255) / 255) for sigma in (0, 15, 50)]
    blurred_scores = [compute_niqe(ndimage.gaussian_filter(image, (sigma, sigma, 0))) for sigma in (0, 1.5, 4)]
    assert np.diff(noisy_scores).min() > 0
    assert np.diff(blurred_scores).min() > 0


@pytest.mark.parametrize("seed", range(4))
def test_niqe_is_invariant_to_offset_and_inversion(seed):
    """A posterized image has flat regions, whose rounding errors depend on the level."""
    image = create_random_crop(seed)[..., [1, 1, 1]] // 32 * 16
    offset = np.random.default_rng(seed).integers(1, 128, dtype=np.uint8)
    assert compute_niqe(image + offset) == pytest.approx(compute_niqe(image), abs=1e-3)
    assert compute_niqe(255 - image) == pytest.approx(compute_niqe(image), abs=1e-3)


def test_niqe_ignores_target():
    image = data.coffee()
    assert compute_metrics(image, image // 2, ["niqe"])["niqe"] == compute_niqe(image)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("texture_size", [0, 50])
@pytest.mark.parametrize("level", [0, 1, 128, 255])
def test_image_with_fewer_than_two_textured_blocks_has_maximum_niqe(level, texture_size):
    image = np.full((200, 300, 3), level, np.uint8)
    image[:texture_size, :texture_size] = data.coffee()[:texture_size, :texture_size]
    assert compute_niqe(image) == 100


@pytest.mark.parametrize(("height", "width"), [(1, 1), (95, 600), (191, 191)])
def test_image_with_fewer_than_two_blocks_raises(height, width):
    with pytest.raises(InputError, match=f"NIQE needs at least 2 blocks of 96×96 pixels, got {width}×{height}"):
        compute_niqe(data.coffee()[:height, :width])


def test_niqe_allocates_less_than_three_float64_planes():
    image = to_tensor(np.tile(data.coffee(), (5, 2, 1)))
    no_reference.compute_niqe(image[..., :192, :192])  # imports OpenCV and fills the caches
    tracemalloc.start()
    try:
        no_reference.compute_niqe(image)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 3 * 8 * image[0, 0].numel()
