"""Replacing the eager step by a CUDA graph of compiled blocks, if and only if it computes the same step."""

import inspect
import pickle
import random
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lowlight.ops.cuda_graph import CudaGraphFunction
from lowlight.training.distributed import is_distributed
from lowlight.training.learner import Learner

MIN_STEPS_TO_COMPILE = 2000  # a shorter run would spend longer compiling than it saves
MAX_ERRORS = {"loss": 0.01, "gradient": 0.05, "update size": 0.05}  # relative
# Fused kernels round differently. That may add this multiple of the error that rounding the weights causes.
ROUNDING_ERROR_FACTOR = 3


class StepMismatchError(Exception):
    """A replayed step would differ from the eager one."""


@dataclass(frozen=True)
class StepEffect:
    losses: Tensor
    momentum_changes: list[Tensor]  # linear in each parameter's gradient
    update_norm: Tensor


def accelerate_step(learner: Learner, step: int) -> str:
    """Give `learner`, which is about to run `step`, its fastest valid step function. Return a description of it."""
    description = "compiled" if learner.is_compiled else "eager"
    if learner.device.type != "cuda" or not learner.recipe.cuda_graph:
        return description
    if is_distributed():
        return f"{description}, because a CUDA graph is not used under torchrun"
    try:
        capture_verified_step(learner, step, learner.recipe.compile or learner.total_steps >= MIN_STEPS_TO_COMPILE)
    except Exception as error:  # the user's code and the compiler can raise any type
        summary = str(error).strip().partition("\n")[0] or type(error).__name__
        return f"eager, because the step cannot be replayed as a CUDA graph: {summary}"
    return "CUDA graph of compiled blocks" if learner.is_compiled else "CUDA graph"


def capture_verified_step(learner: Learner, step: int, should_compile: bool) -> None:
    """Install a CUDA graph in `learner`, or raise and leave it eager. Its weights and optimizer stay unchanged."""
    state = learner.state_dict()
    learner.is_compiled = False
    try:
        _validate_host_state_is_unused(learner, step)
        expected = _measure_step_effect(learner, step, state)
        if should_compile:
            # Near black, HVI's gradient changes entirely with one rounding, so no constant tolerance fits all models.
            perturbed = _measure_step_effect(learner, step, state, weight_noise=torch.finfo(learner.dtype).eps)
            learner.is_compiled = True
            compiled = _measure_step_effect(learner, step, state)
            _validate_errors("compiled", _compute_errors(compiled, expected), _compute_errors(perturbed, expected))
            expected = compiled
        # Captured on another step's inputs, so that a value frozen into the graph shows as a difference.
        learner.step_function = CudaGraphFunction(
            learner.compute_step, learner.prepare_inputs(step + 1), learner.device
        )
        _validate_errors("replayed", _compute_errors(_measure_step_effect(learner, step, state), expected), {})
    except Exception:
        learner.is_compiled = False
        learner.step_function = learner.compute_step
        raise
    finally:
        learner.optimizer.clear_gradients()
        learner.load_state_dict(state)


def _validate_errors(kind: str, errors: dict[str, float], rounding_errors: dict[str, float]) -> None:
    for name, error in errors.items():
        if not error <= MAX_ERRORS[name] + ROUNDING_ERROR_FACTOR * rounding_errors.get(name, 0):
            raise StepMismatchError(f"the {kind} step's {name} differs by {error:.0%}")


def _measure_step_effect(learner: Learner, step: int, state: dict[str, Any], weight_noise: float = 0) -> StepEffect:
    learner.load_state_dict(state)
    weights = [parameter.detach() for parameter in learner.optimizer.parameters]
    for weight in weights if weight_noise else ():
        weight.mul_(1 + weight_noise * torch.randn_like(weight))
    momenta = learner.optimizer.list_momenta()
    previous_weights, previous_momenta = ([tensor.clone() for tensor in tensors] for tensors in (weights, momenta))
    losses = learner.run_step(step).losses
    update_norm = torch.nn.utils.get_total_norm(torch._foreach_sub(weights, previous_weights))
    return StepEffect(losses, list(torch._foreach_sub(momenta, previous_momenta)), update_norm)


def _compute_errors(actual: StepEffect, expected: StepEffect) -> dict[str, float]:
    def compute_relative_error(actual_values: Tensor, expected_values: Tensor) -> Tensor:
        return (actual_values - expected_values).norm() / expected_values.norm().clamp_min(1e-30)

    gradient_errors = torch.stack(list(map(compute_relative_error, actual.momentum_changes, expected.momentum_changes)))
    has_gradient = torch.stack([change.any() for change in expected.momentum_changes]) | (gradient_errors != 0)
    return {
        "loss": compute_relative_error(actual.losses, expected.losses).item(),
        # The median over parameters, because some gradients, such as a bias's before a norm, are rounding alone.
        "gradient": gradient_errors[has_gradient].quantile(0.5).item() if has_gradient.any() else 0,
        "update size": compute_relative_error(actual.update_norm, expected.update_norm).item(),
    }


def _validate_host_state_is_unused(learner: Learner, step: int) -> None:
    """Raise if a step draws random numbers on the host or changes a Python value. A replay would repeat neither."""
    inputs = learner.prepare_inputs(step)
    learner.compute_step(inputs)  # lazy initialization is harmless
    previous_state = _describe_host_state(learner)
    learner.compute_step(inputs)
    for name, value in _describe_host_state(learner).items():
        if previous_state.get(name) != value:
            raise StepMismatchError(f"it changes {name} on the host")


def _describe_host_state(learner: Learner) -> dict[str, Any]:
    """Return the host's RNG states, and a summary of each variable of the model's and the custom losses' code."""
    functions = [loss.function for loss in learner.loss_function.custom_losses]
    owners = [*learner.model.modules(), *functions]
    owners += dict.fromkeys([*map(type, owners), *map(inspect.getmodule, owners)])
    namespaces = [getattr(owner, "__dict__", {}) for owner in owners]
    namespaces += [inspect.getclosurevars(function).nonlocals for function in filter(inspect.isfunction, functions)]
    rng_states = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()  # noqa: NPY002
    return {"a random number generator": pickle.dumps(rng_states)} | {
        f"the variable {name!r} (namespace {index})": _summarize_value(value)
        for index, namespace in enumerate(namespaces)
        for name, value in namespace.items()
    }


def _summarize_value(value: object) -> object:
    if isinstance(value, Tensor):
        return value._version if value.is_cpu and not value.requires_grad else None
    if isinstance(value, int | float | str | np.generic):
        return repr(value)
    if isinstance(value, np.random.Generator | np.random.RandomState | random.Random):
        return pickle.dumps(value)
    if isinstance(value, list | dict):
        entries = value.values() if isinstance(value, dict) else value
        return [repr(entry) if isinstance(entry, int | float) else None for entry in entries]
    return None
