"""The transforms of `lowlight.fourier` as operators on real tensors: the compiler generates no complex kernels.

A spectrum is (..., H, W // 2 + 1, 2), the real and the imaginary part. Each operator's adjoint is the other one, with
the columns that stand for two conjugate bins weighted by 2 or by 1/2.
"""

from typing import Any

import torch
from torch import Tensor

from lowlight import fourier


@torch.library.custom_op("lowlight::compute_spectrum", mutates_args=())
def compute_spectrum(images: Tensor) -> Tensor:
    return torch.view_as_real(fourier.compute_spectrum(images.contiguous())).contiguous()


@torch.library.custom_op("lowlight::spectrum_to_image", mutates_args=())
def spectrum_to_image(bins: Tensor, width: int) -> Tensor:
    return fourier.spectrum_to_image(torch.view_as_complex(bins.contiguous()), (bins.shape[-3], width)).contiguous()


def _count_bins_per_column(width: int, device: torch.device) -> Tensor:
    columns = torch.arange(width // 2 + 1, device=device)[:, None]
    return torch.where(2 * columns % width == 0, 1, 2)


def _save_width(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.width = (output if len(inputs) == 2 else inputs[0]).shape[-1]


def _backpropagate_spectrum(context: Any, gradient: Tensor) -> Tensor:
    return spectrum_to_image(gradient / _count_bins_per_column(context.width, gradient.device), context.width)


def _backpropagate_image(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
    return compute_spectrum(gradient) * _count_bins_per_column(context.width, gradient.device), None


compute_spectrum.register_fake(lambda images: images.new_empty(*images.shape[:-1], images.shape[-1] // 2 + 1, 2))
spectrum_to_image.register_fake(lambda bins, width: bins.new_empty(*bins.shape[:-2], width))
compute_spectrum.register_autograd(_backpropagate_spectrum, setup_context=_save_width)
spectrum_to_image.register_autograd(_backpropagate_image, setup_context=_save_width)
