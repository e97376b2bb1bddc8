"""`lowlight.enhance` on arrays and tensors."""

import numpy as np
import pytest
import torch
from model_helpers import build_small_model

import lowlight
from lowlight import runtime
from lowlight.config.imports import ARCHITECTURES
from lowlight.errors import InputError


@pytest.mark.parametrize("name", ARCHITECTURES)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 1, 3), "uint8"), ((5, 7), "uint16"), ((9, 70, 4), "uint8"), ((33, 2, 3), "float32"), ((8, 8, 2), "float64")],
)
def test_enhance_preserves_shape_dtype_alpha_and_input(name, shape, dtype):
    image = np.random.default_rng(0).random(shape)
    image = (image if "float" in dtype else 200 * image).astype(dtype)
    original = image.copy()
    result = lowlight.enhance(image, build_small_model(name))
    assert result.shape == shape
    assert result.dtype == image.dtype
    np.testing.assert_array_equal(image, original)
    if shape[-1] in (2, 4):
        np.testing.assert_array_equal(result[..., -1], image[..., -1])


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (np.full((8, 8, 3), 200.0), "from 0 to 1"),
        (np.zeros((8, 8, 3), int), "uint8"),
        (torch.zeros(1, 3, 0, 8), "at least one pixel"),
        (torch.zeros(3, 8, 8), r"\(N, 3, H, W\)"),
        (torch.full((1, 3, 8, 8), torch.nan), "from 0 to 1"),
        (np.broadcast_to(np.uint8(0), (20000, 20000, 3)), "above the limit"),
    ],
)
def test_enhance_rejects_invalid_image(image, message):
    with pytest.raises(InputError, match=message):
        lowlight.enhance(image)


def test_enhance_rejects_image_above_available_memory(monkeypatch):
    monkeypatch.setattr(runtime, "get_available_memory", lambda device: 10**9)
    with pytest.raises(InputError, match=r"12 megapixels need about .* 1\.0 GB are free"):
        lowlight.enhance(np.zeros((3000, 4000, 3), np.uint8), lowlight.build_model("retinexformer"))
