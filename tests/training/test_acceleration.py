"""The checks around a capture. A plain function stands in for the CUDA graph; test_cuda_graph.py has the real one."""

import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from training_helpers import CPU, SHORT_RECIPE, flatten_weights

from lowlight.config.imports import ARCHITECTURES
from lowlight.models import resolve_model_class
from lowlight.ops import compilation
from lowlight.training import acceleration
from lowlight.training.acceleration import StepMismatchError, capture_verified_step
from lowlight.training.learner import Learner

RECIPE = replace(SHORT_RECIPE, model="test_acceleration:StatefulModel", options={"effect": None}, lr=0.01, ema=0.9)
global_call_count = 0


class StatefulModel(nn.Module):
    def __init__(self, effect):
        super().__init__()
        self.layers = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3))
        self.effect = effect
        self.call_count = 0
        self.history = []
        self.rng = np.random.default_rng(0)

    def forward(self, images):
        match self.effect:
            case "attribute":
                self.call_count += 1
            case "list":
                self.history.append(None)
            case "python_rng":
                random.random()
            case "torch_rng":
                torch.rand(1)
            case "numpy_generator":
                self.rng.random()
        return self.layers(images)


def compute_counting_loss(outputs, targets):
    global global_call_count
    global_call_count += 1
    return (outputs - targets).square().mean()


@pytest.fixture(autouse=True)
def graph_double(monkeypatch):
    def capture(function, example_inputs, device):
        function(example_inputs)
        return lambda inputs: function(inputs)

    monkeypatch.setattr(acceleration, "CudaGraphFunction", capture)


def assert_state_is_initial(learner, dataset):
    expected = Learner(learner.recipe, dataset, CPU).state_dict()
    torch.testing.assert_close(learner.state_dict(), expected, atol=0, rtol=0)


def test_capture_leaves_weights_buffers_and_optimizer_unchanged(dataset):
    learner = Learner(RECIPE, dataset, CPU)
    capture_verified_step(learner, 0, should_compile=False)
    assert learner.step_function != learner.compute_step
    assert_state_is_initial(learner, dataset)


def test_graph_with_frozen_inputs_is_rejected_and_training_continues_eagerly(dataset, monkeypatch):
    monkeypatch.setattr(acceleration, "CudaGraphFunction", lambda function, inputs, _: lambda _: function(inputs))
    learner, reference_learner = (Learner(RECIPE, dataset, CPU) for _ in range(2))
    with pytest.raises(StepMismatchError, match="replayed step's"):
        capture_verified_step(learner, 0, should_compile=False)
    for step in range(2):
        learner.run_step(step)
        reference_learner.run_step(step)
    assert torch.equal(flatten_weights(learner.model), flatten_weights(reference_learner.model))


def test_compiled_region_with_wrong_gradient_is_rejected(dataset, monkeypatch):
    def double_gradient(function):
        return lambda *arguments: 2 * (outputs := function(*arguments)) - outputs.detach()

    monkeypatch.setattr(compilation, "_compile_function", double_gradient)
    learner = Learner(RECIPE, dataset, CPU)
    with pytest.raises(StepMismatchError, match="compiled step's gradient differs by 300%"):  # model and loss
        capture_verified_step(learner, 0, should_compile=True)
    assert not learner.is_compiled
    assert_state_is_initial(learner, dataset)


@pytest.mark.parametrize(
    ("effect", "expected_message"),
    [
        ("attribute", "call_count"),
        ("list", "history"),
        ("python_rng", "random number"),
        ("torch_rng", "random number"),
        ("numpy_generator", "rng"),
    ],
)
def test_model_that_changes_host_state_is_rejected(effect, expected_message, dataset):
    with pytest.raises(StepMismatchError, match=expected_message):
        capture_verified_step(Learner(replace(RECIPE, options={"effect": effect}), dataset, CPU), 0, False)


def test_loss_that_changes_global_variable_is_rejected(dataset):
    recipe = replace(RECIPE, losses={"test_acceleration:compute_counting_loss": 1})
    with pytest.raises(StepMismatchError, match="global_call_count"):
        capture_verified_step(Learner(recipe, dataset, CPU), 0, should_compile=False)


class HostTransferRecorder(TorchDispatchMode):
    """Records the operators that would wait for a GPU, or copy an array to it from the host."""

    def __init__(self):
        super().__init__()
        self.operator_names = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        is_host_array = operator is torch.ops.aten.lift_fresh.default and args[0].ndim
        is_boolean_index = operator is torch.ops.aten.index.Tensor and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        if (
            is_host_array
            or is_boolean_index
            or operator.overloadpacket.__name__ in ("_local_scalar_dense", "nonzero", "equal")
        ):
            self.operator_names.append(str(operator))
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_step_has_no_transfer_between_host_and_device(name, dataset):
    recipe = replace(SHORT_RECIPE, model=name, optimiser="muon", weight_decay=0.1, ema=0.9, max_gradient_norm=1)
    recipe = replace(recipe, edge=1, ssim=1, hvi=1, mixup=int(resolve_model_class(name).supports_mixup))
    learner = Learner(recipe, dataset, CPU)
    inputs = learner.prepare_inputs(0)
    with HostTransferRecorder() as recorder:
        learner.compute_step(inputs)
    assert recorder.operator_names == []


@pytest.mark.parametrize("transfer", [lambda values: values.sum().item(), lambda values: values[[0, 2]]])
def test_recorder_detects_transfer(transfer):
    with HostTransferRecorder() as recorder:
        transfer(torch.ones(3))
    assert recorder.operator_names
