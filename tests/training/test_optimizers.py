from copy import deepcopy

import pytest
import torch
from torch import nn
from training_helpers import flatten_weights

from lowlight.config.recipe import Recipe
from lowlight.training import muon
from lowlight.training.optimizers import Optimizer

LEARNING_RATES = 0.01, 0.02, 0.005


def create_model():
    """Wide, tall and square matrices, of which two share a shape, and a matrix too thin for Muon."""
    shapes = (144, 16), (36, 96), (40, 40), (40, 40), (40, 3)
    return nn.Sequential(*(nn.Linear(*shape) for shape in shapes))


def compute_update_error(settings, create_reference_optimizers):
    model = create_model()
    reference_model, initial_weights = deepcopy(model), flatten_weights(model)
    optimizer = Optimizer(model, Recipe(steps=1, **settings).optimizer_config)
    reference_optimizers = create_reference_optimizers(list(reference_model.parameters()))
    for lr in LEARNING_RATES:
        for parameter, reference_parameter in zip(model.parameters(), reference_model.parameters(), strict=True):
            parameter.grad = 0.01 * torch.randn_like(parameter)
            reference_parameter.grad = parameter.grad.clone()
        optimizer.step(torch.tensor(lr))
        if "max_gradient_norm" in settings:
            nn.utils.clip_grad_norm_(reference_model.parameters(), settings["max_gradient_norm"])
        for reference_optimizer in reference_optimizers:
            reference_optimizer.param_groups[0]["lr"] = lr
            reference_optimizer.step()
    expected = flatten_weights(reference_model)
    return (flatten_weights(model) - expected).norm() / (expected - initial_weights).norm()


@pytest.mark.parametrize("weight_decay", [{}, {"weight_decay": 0}, {"weight_decay": 0.5}])
@pytest.mark.parametrize(("name", "reference_class"), [("adam", torch.optim.Adam), ("adamw", torch.optim.AdamW)])
def test_adam_matches_pytorch(name, reference_class, weight_decay):
    settings = {"optimiser": name, "max_gradient_norm": 0.1, **weight_decay}
    assert compute_update_error(settings, lambda parameters: [reference_class(parameters, **weight_decay)]) < 1e-5


@pytest.mark.parametrize("weight_decay", [0, 2])
@pytest.mark.parametrize("has_bfloat16", [True, False])
def test_muon_matches_pytorch(has_bfloat16, weight_decay, monkeypatch):
    monkeypatch.setattr(muon, "cpu_has_bfloat16", lambda: has_bfloat16)

    def create_reference_optimizers(parameters):
        return [
            torch.optim.Muon(parameters[:8:2], weight_decay=weight_decay, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW([*parameters[1:8:2], *parameters[8:]], weight_decay=weight_decay),
        ]

    # Products that sum in another order can flip a rounding to bfloat16.
    assert compute_update_error({"optimiser": "muon", "weight_decay": weight_decay}, create_reference_optimizers) < 2e-2


@pytest.mark.parametrize("name", ["adam", "muon"])
def test_parameter_without_gradient_is_unchanged(name):
    model = create_model()
    expected = flatten_weights(model[1:])
    model[0](torch.rand(144)).sum().backward()
    Optimizer(model, Recipe(steps=1, optimiser=name).optimizer_config).step(torch.tensor(0.1))
    assert torch.equal(flatten_weights(model[1:]), expected)
