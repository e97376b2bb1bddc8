"""A model with its batches, loss and optimizer: one training step, and the state that it updates."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lowlight import runtime
from lowlight.config.recipe import Recipe
from lowlight.data.batches import BatchGenerator
from lowlight.data.dataset import Dataset
from lowlight.losses.composite import CompositeLoss
from lowlight.models.base import EnhancementModel
from lowlight.ops.batch import Batch
from lowlight.ops.compilation import enable_compilation
from lowlight.training.distributed import get_rank, get_world_size, is_distributed
from lowlight.training.initialization import build_initial_model
from lowlight.training.optimizers import Optimizer
from lowlight.training.references import generate_reference_batches, get_reference_cache_directory
from lowlight.training.schedules import compute_learning_rate

type StepInputs = Mapping[str, Tensor]
type StepFunction = Callable[[StepInputs], "StepResult"]


@dataclass(frozen=True)
class StepResult:
    """Detached tensors. The next step of a CUDA graph overwrites all except `losses`."""

    loss_names: tuple[str, ...]  # "loss" for the total, then each term
    losses: Tensor
    batch: Batch
    outputs: Tensor
    hvi_k: Tensor | float


class _TrainingForward(nn.Module):
    """Exposes `forward_train` as `forward`, the method that DistributedDataParallel wraps."""

    def __init__(self, model: EnhancementModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        return self.model.forward_train(batch)


class Learner:
    @runtime.disable_tf32()  # the loss computes its CLIP anchors here
    def __init__(self, recipe: Recipe, dataset: Dataset, device: torch.device, root: Path = Path()) -> None:
        """`root` is the directory to which the recipe's paths are relative."""
        self.recipe = recipe
        self.device = device
        self.total_steps = recipe.compute_total_steps(len(dataset.get_split("train")))
        self.dtype = runtime.resolve_compute_dtype(device, recipe.precision)
        self.model = build_initial_model(recipe, root).to(device)
        self.ema_model = deepcopy(self.model) if recipe.ema else self.model
        self.batch_generator = BatchGenerator(
            dataset, recipe.batch_config, self.model.requires_thumbnails, device, self.model.requires_patches
        )
        reference_batches = generate_reference_batches(dataset, recipe.crop, device)
        cache_directory = get_reference_cache_directory(dataset, recipe.crop)
        self.loss_function = CompositeLoss(recipe.loss_config, reference_batches, device, self.dtype, cache_directory)
        self.optimizer = Optimizer(self.model, recipe.optimizer_config)
        self.wrapped_model: nn.Module = _TrainingForward(self.model)
        if is_distributed():
            self.wrapped_model = nn.parallel.DistributedDataParallel(self.wrapped_model)
        self.is_compiled = recipe.compile
        self.step_function: StepFunction = self.compute_step  # or a CUDA graph of it

    def prepare_inputs(self, step: int) -> StepInputs:
        """Return all that depends on the zero-based `step`, as host tensors whose shapes do not."""
        lr = compute_learning_rate(self.recipe.schedule_config, step, self.total_steps)
        ema_decay = min(self.recipe.ema, (1 + step) / (10 + step))  # a low initial decay discounts the random weights
        return self.batch_generator.sample_tensors(step) | {"rates": torch.tensor([lr, 1 - ema_decay])}

    def run_step(self, step: int, inputs: StepInputs | None = None) -> StepResult:
        """Run the zero-based optimizer step `step`. `inputs` are those of `prepare_inputs`, if already prepared."""
        # Seed the RNG from (seed, step, rank) so that stochastic layers give the same values after a resume.
        torch.manual_seed(hash((self.recipe.seed, step, get_rank())) % 2**32)
        result = self.step_function(inputs or self.prepare_inputs(step))
        return replace(result, losses=result.losses.clone())

    @runtime.disable_tf32()
    def compute_step(self, inputs: StepInputs) -> StepResult:
        """Crop, forward, backward and update. It never waits for the device, so a CUDA graph can capture it."""
        inputs = {name: runtime.copy_to_device(tensor, self.device) for name, tensor in inputs.items()}
        lr, ema_weight = inputs["rates"].unbind()
        batch = self.batch_generator.assemble_batch(inputs).get_shard(get_rank(), get_world_size(), self.device)
        with enable_compilation() if self.is_compiled else nullcontext():
            with runtime.create_autocast_context(self.device, self.dtype):
                outputs, auxiliary_losses = self.wrapped_model(batch)
            hvi_k = self.model.hvi_k
            terms = self.loss_function(outputs, batch.targets, hvi_k) | auxiliary_losses
            term_values = torch.stack(list(terms.values()))
            loss = term_values.sum()
            loss.backward()
        self.optimizer.step(lr)
        if self.recipe.ema:
            self._update_ema_model(ema_weight)
        losses = torch.cat([loss[None], term_values]).detach()
        return StepResult(("loss", *terms), losses, batch, outputs.detach(), hvi_k)

    @runtime.disable_tf32()
    def compute_gradient_norms(self, result: StepResult) -> dict[str, Tensor]:
        """Return `gradient_<term>`, the L2 norm of each term's gradient with respect to the step's outputs."""
        outputs = result.outputs.clone().requires_grad_()
        terms = self.loss_function(outputs, result.batch.targets, result.hvi_k)
        return {
            f"gradient_{name}": torch.autograd.grad(term, outputs, retain_graph=True, materialize_grads=True)[0].norm()
            for name, term in terms.items()
            if term.requires_grad
        }

    @torch.no_grad()
    @runtime.disable_tf32()
    def compute_output_mean(self, batch: Batch) -> Tensor:
        """Return the scalar mean of the output clamped to [0, 1], or NaN if any output or weight is not finite."""
        self.model.eval()
        with runtime.create_autocast_context(self.device, self.dtype):
            outputs, _ = self.model.forward_train(batch)
        self.model.train()
        return outputs.clamp(0, 1).mean() + 0 * (outputs.sum() + nn.utils.get_total_norm(self.model.parameters()))

    def state_dict(self) -> dict[str, Any]:
        """Return a deep copy of the state, which later steps do not modify."""
        return {
            **deepcopy({"model": self.model.state_dict(), "ema_model": self.ema_model.state_dict()}),
            "optimizer": [tensor.clone() for tensor in self.optimizer.list_state()],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Copy `state` in place, so that a captured graph stays valid."""
        self.model.load_state_dict(state["model"])
        self.ema_model.load_state_dict(state["ema_model"])
        self.optimizer.load_state(state["optimizer"])

    @torch.no_grad()
    def _update_ema_model(self, weight: Tensor) -> None:
        ema_parameters: list[Tensor] = list(self.ema_model.parameters())
        differences = torch._foreach_sub(list(self.model.parameters()), ema_parameters)
        torch._foreach_mul_(differences, weight)
        torch._foreach_add_(ema_parameters, differences)
        for ema_buffer, buffer in zip(self.ema_model.buffers(), self.model.buffers(), strict=True):
            ema_buffer.copy_(buffer)
