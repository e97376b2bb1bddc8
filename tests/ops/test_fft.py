import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from lowlight import fourier
from lowlight.ops import fft

SIZES = [(1, 1), (2, 2), (4, 6), (5, 6), (4, 7), (5, 7)]


@pytest.mark.parametrize("size", SIZES)
def test_gradients_match_finite_differences(size):
    images = torch.randn(2, *size, dtype=torch.float64, requires_grad=True)
    bins = torch.randn(2, size[0], size[1] // 2 + 1, 2, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(fft.compute_spectrum, images)
    assert torch.autograd.gradcheck(fft.spectrum_to_image, (bins, size[1]))


def test_symmetrization_is_correct_inside_an_operator_under_a_dispatch_mode(monkeypatch):
    """A compiled graph's first call runs under such a mode, in which an operator's lazy conjugation is lost."""

    class PassThroughMode(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            return operator(*args, **(kwargs or {}))

    def invert_as_on_gpu(bins, size):
        return torch.fft.irfft2(fourier.symmetrize_spectrum(bins, size[-1]), s=size, norm="ortho")

    images = torch.rand(2, 3, 6, 8)
    bins = fft.compute_spectrum(images)
    monkeypatch.setattr(fourier, "spectrum_to_image", invert_as_on_gpu)
    with PassThroughMode():
        actual = fft.spectrum_to_image(bins, 8)
    torch.testing.assert_close(actual, images)
