"""Muon (Jordan et al., 2024): Nesterov momentum whose update is orthogonalized by a Newton-Schulz iteration.

It computes the update of `torch.optim.Muon(adjust_lr_fn="match_rms_adamw")`. That class iterates on one matrix at a
time, and always in bfloat16, which takes over half of a training step on a CPU without bfloat16 instructions.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from lowlight.ops.convolution import pad_channels
from lowlight.runtime import cpu_has_bfloat16

MOMENTUM = 0.95
NEWTON_SCHULZ_ITERATIONS = 5
NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315  # of X, (X Xᵀ) X and (X Xᵀ)² X


def orthogonalize(matrices: Tensor) -> Tensor:
    """Return (N, rows, columns) matrices with the singular vectors of `matrices`, and singular values near 1."""
    is_emulated = matrices.device.type == "cpu" and not cpu_has_bfloat16()
    product_dtype = torch.float32 if is_emulated else torch.bfloat16

    def round_to_bfloat16(tensor: Tensor) -> Tensor:
        # A bfloat16 product accumulates in float32 and rounds once, so both values of `product_dtype` agree.
        return tensor.bfloat16().to(product_dtype)

    _, row_count, column_count = matrices.shape
    result = matrices.bfloat16()
    if matrices.is_cuda:  # zero rows and columns stay zero
        result = pad_channels(pad_channels(result, 1), 2)
    is_tall = row_count > column_count
    result = result.mT if is_tall else result
    result = round_to_bfloat16(result / torch.linalg.matrix_norm(result, keepdim=True).clamp_min(1e-7))
    linear, cubic, quintic = NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(NEWTON_SCHULZ_ITERATIONS):
        gram = round_to_bfloat16(result @ result.mT)
        polynomial = round_to_bfloat16(torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic))
        result = round_to_bfloat16(torch.baddbmm(result, polynomial, result, beta=linear))
    return (result.mT if is_tall else result)[:, :row_count, :column_count]


class MuonGroup:
    """Updates linear or convolution weights that flatten to matrices of one shape, as one batch."""

    def __init__(self, parameters: Sequence[Tensor], weight_decay: float) -> None:
        self.parameters = parameters
        self.weight_decay = weight_decay
        self.matrices = [_flatten_to_matrix(parameter.detach(), parameter) for parameter in parameters]  # views
        self.momentum = torch.zeros_like(torch.stack(self.matrices))

    def step(self, lr: Tensor) -> None:
        """Apply one update. A missing gradient counts as zero."""
        gradients = torch.stack(
            [
                torch.zeros_like(matrix) if parameter.grad is None else _flatten_to_matrix(parameter.grad, parameter)
                for matrix, parameter in zip(self.matrices, self.parameters, strict=True)
            ]
        )
        self.momentum.lerp_(gradients, 1 - MOMENTUM)
        updates = gradients.copy_(orthogonalize(gradients.lerp_(self.momentum, MOMENTUM)))
        updates *= lr * (0.2 * math.sqrt(max(updates.shape[1:])))  # matches the RMS of Adam's update
        if self.weight_decay:
            torch._foreach_mul_(self.matrices, 1 - lr * self.weight_decay)
        torch._foreach_sub_(self.matrices, updates.unbind())


def _flatten_to_matrix(tensor: Tensor, reference_tensor: Tensor) -> Tensor:
    """Flatten `tensor` to (output channels, rest), in the memory order of `reference_tensor`."""
    return (tensor if reference_tensor.is_contiguous() else tensor.movedim(1, -1)).flatten(1)
