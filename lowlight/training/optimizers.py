"""Adam, AdamW and Muon behind one interface, with gradient clipping.

All state is allocated at construction and changed in place, and the learning rate is a tensor, so that a CUDA graph
can replay a step.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from lowlight.config.components import OptimizerConfig
from lowlight.training.muon import MuonGroup

MIN_MUON_CHANNELS = 8


class Optimizer:
    """Applies Adam or AdamW to all parameters, or Muon to the channel-mixing matrices and AdamW to the rest."""

    def __init__(self, model: nn.Module, config: OptimizerConfig) -> None:
        self.config = config
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.adam_parameters: list[Tensor] = []
        matrices_by_shape = defaultdict(list)
        for parameter in self.parameters:
            if config.name == "muon" and _is_mixing_matrix(parameter):
                matrices_by_shape[len(parameter), parameter[0].numel()].append(parameter)
            else:
                self.adam_parameters.append(parameter)
        self.muon_groups = [MuonGroup(matrices, config.weight_decay) for matrices in matrices_by_shape.values()]
        self.first_moments = [torch.zeros_like(parameter) for parameter in self.adam_parameters]
        self.second_moments = [torch.zeros_like(parameter) for parameter in self.adam_parameters]
        self.step_counts = [torch.zeros((), device=parameter.device) for parameter in self.adam_parameters]

    @torch.no_grad()
    def step(self, lr: Tensor) -> None:
        """Clip the gradients, update the parameters at the scalar learning rate `lr`, and set the gradients to None."""
        if self.config.max_gradient_norm:
            nn.utils.clip_grad_norm_(self.parameters, self.config.max_gradient_norm)
        rows = zip(self.adam_parameters, self.first_moments, self.second_moments, self.step_counts, strict=True)
        if active_rows := [(*row, row[0].grad) for row in rows if row[0].grad is not None]:
            parameters, first_moments, second_moments, step_counts, gradients = map(
                list, zip(*active_rows, strict=True)
            )
            adam(
                *(parameters, gradients, first_moments, second_moments, [], step_counts),
                fused=True,
                decoupled_weight_decay=self.config.name != "adam",
                lr=lr,
                weight_decay=self.config.weight_decay,
                beta1=0.9,
                beta2=0.999,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )
        for group in self.muon_groups:
            group.step(lr)
        self.clear_gradients()

    def clear_gradients(self) -> None:
        for parameter in self.parameters:
            parameter.grad = None

    def list_momenta(self) -> list[Tensor]:
        """Return the running mean of each parameter's gradient."""
        return [*self.first_moments, *(matrix for group in self.muon_groups for matrix in group.momentum)]

    def list_state(self) -> list[Tensor]:
        return [*self.list_momenta(), *self.second_moments, *self.step_counts]

    def load_state(self, tensors: Sequence[Tensor]) -> None:
        for destination, source in zip(self.list_state(), tensors, strict=True):
            destination.copy_(source)


def _is_mixing_matrix(parameter: Tensor) -> bool:
    """Return whether `parameter` is a linear or convolution weight, except depthwise filters and RGB projections."""
    return parameter.ndim in (2, 4) and min(parameter.shape[:2]) >= MIN_MUON_CHANNELS
