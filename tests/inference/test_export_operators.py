"""The ONNX forms of single operators, against PyTorch's kernels and NumPy's FFT."""

import numpy as np
import pytest
import torch
from onnx_helpers import create_session
from torch import nn
from torch.export import Dim

from lowlight.inference.export_operators import OPSET_VERSION, create_translation_table
from lowlight.ops import fft

SIZES = [(1, 1), (1, 2), (2, 1), (4, 6), (5, 6), (4, 7), (5, 7), (30, 1021)]


class Operators(nn.Module):
    def forward(self, y, x):
        median = y.median(1)
        bins = torch.stack([y, x], -1)[:, :, : y.shape[2] // 2 + 1]
        return {
            "atan2": torch.atan2(y, x),
            "median": median.values,
            "median_indices": median.indices,
            "kept_median": y.median(-1, keepdim=True).values,
            "spectrum": fft.compute_spectrum(y),
            "image": fft.spectrum_to_image(bins, y.shape[2]),
        }


@pytest.fixture(scope="module")
def run_operators():
    inputs = torch.randn(2, 9, 14), torch.randn(2, 9, 14)
    names = list(Operators()(*inputs))
    program = torch.onnx.export(
        Operators().eval(),
        inputs,
        dynamic_shapes=[{1: Dim.DYNAMIC, 2: Dim.DYNAMIC}] * 2,
        opset_version=OPSET_VERSION,
        custom_translation_table=create_translation_table(),
        optimize=False,
        verbose=False,
    )
    session = create_session(program.model_proto.SerializeToString())
    return lambda y, x: dict(zip(names, session.run(None, {"y": y.numpy(), "x": x.numpy()}), strict=True))


@pytest.mark.parametrize("size", SIZES)
def test_operators_match_pytorch(size, run_operators):
    y, x = torch.randn(2, 2, *size)
    outputs = run_operators(y, x)
    for name, expected in Operators()(y, x).items():
        np.testing.assert_allclose(outputs[name], expected, atol=1e-5, err_msg=name, strict=True)


@pytest.mark.parametrize("size", SIZES)
def test_real_bins_have_no_imaginary_part(size, run_operators):
    y, x = torch.randn(2, 2, *size)
    is_real = np.abs(np.fft.rfft2(y.double().numpy()).imag) < 1e-10
    assert is_real[:, 0, 0].all()
    assert not run_operators(y, x)["spectrum"][..., 1][is_real].any()


def test_atan2_matches_pytorch_on_the_axes(run_operators):
    y, x = (
        torch.cartesian_prod(torch.tensor([-1.0, 0, 1]), torch.tensor([-1.0, 0, 1])).T[:, None, None].repeat(1, 2, 1, 1)
    )
    np.testing.assert_allclose(run_operators(y, x)["atan2"], torch.atan2(y, x), atol=1e-6)
