"""The captured step on a GPU, against the eager step on the CPU."""

import random
from dataclasses import replace

import pytest
import torch
from model_helpers import perturb_weights
from torch import nn
from training_helpers import CPU, flatten_weights

from lowlight.config.imports import ARCHITECTURES
from lowlight.config.recipe import Recipe
from lowlight.models import resolve_model_class, tone_curve
from lowlight.models.fournet import FourBlock
from lowlight.training.acceleration import accelerate_step, capture_verified_step
from lowlight.training.learner import Learner
from lowlight.training.loop import train_model

pytestmark = pytest.mark.gpu
CUDA = torch.device("cuda")
RECIPE = Recipe(options={"width": 12}, steps=6, batch=2, crop=32, check_every=2, precision="float32", validations=0)


class HostDependentModel(nn.Module):
    def __init__(self, dependency):
        super().__init__()
        self.conv = nn.Conv2d(3, 3, 3, padding=1)
        self.dependency = dependency
        self.call_count = 0

    def forward(self, images):
        gain = 1
        if self.dependency == "item":
            gain = 1 / images.max().item()
        elif self.dependency == "random":
            gain = 1 + 1e-6 * random.random()
        elif self.dependency == "counter":
            self.call_count += 1
        elif self.dependency == "dropout":
            images = nn.functional.dropout(images, 0.5, self.training)
        return images + gain * self.conv(images)


def create_learner(recipe, dataset, device):
    learner = Learner(recipe, dataset, device)
    weights = perturb_weights(Learner(replace(recipe, perceptual=0, l1=1), dataset, CPU).model)
    for block in weights.modules():
        if isinstance(block, FourBlock):  # a phase jumps at ±π, so any rounding would show as a difference
            nn.init.zeros_(block.phase[0].weight)
    learner.model.load_state_dict(weights.state_dict())
    return learner


def assert_graph_matches_cpu(recipe, dataset, should_compile):
    results = []
    for device in CPU, CUDA:
        learner = create_learner(recipe, dataset, device)
        if device == CUDA:
            capture_verified_step(learner, 0, should_compile)
        result = learner.run_step(3)
        gradient = torch.cat([momentum.flatten() for momentum in learner.optimizer.list_momenta()])
        results.append([tensor.cpu() for tensor in (result.outputs, result.losses, gradient)])
    errors = [((actual - expected).norm() / expected.norm()).item() for expected, actual in zip(*results, strict=True)]
    print(f"{recipe.model}: relative errors of outputs, losses and gradients: {errors}")
    assert max(errors[:2]) < 1e-4
    assert errors[2] < 1e-2


def train_on_gpu(recipe, dataset, directory, **options):
    return train_model(recipe, dataset, directory / "model.safetensors", directory / "resume", CUDA, **options)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_graph_of_architecture_matches_cpu(name, dataset, monkeypatch):
    monkeypatch.setattr(tone_curve, "TRAINING_JITTER", 0)  # the two devices draw different random numbers
    mixup = int(resolve_model_class(name).supports_mixup)
    assert_graph_matches_cpu(replace(RECIPE, model=name, prs=0.5, mixup=mixup), dataset, should_compile=False)


@pytest.mark.parametrize(
    "weights",
    [{"edge": 50}, {"ssim": 1}, {"perceptual": 1}, {"losses": {"my_models.losses:compute_color_loss": 1}}],
    ids=lambda weights: next(iter(weights)),
)
def test_compiled_graph_of_loss_matches_cpu(weights, dataset):
    recipe = replace(
        RECIPE, model="test_cuda_graph:HostDependentModel", options={"dependency": None}, l1=0, hvi=1, **weights
    )
    assert_graph_matches_cpu(recipe, dataset, should_compile=True)


@pytest.mark.parametrize("optimiser", ["adam", "adamw", "muon"])
def test_graph_follows_schedule_and_ema_of_eager_run(optimiser, dataset, tmp_path):
    recipe = replace(RECIPE, optimiser=optimiser, lr=1e-3, warmup=3, ema=0.9, weight_decay=1, max_gradient_norm=0.1)
    initial_weights = flatten_weights(Learner(recipe, dataset, CUDA).model)
    actual = train_on_gpu(recipe, dataset, tmp_path)
    expected = train_on_gpu(replace(recipe, cuda_graph=False), dataset, tmp_path)
    assert (actual.metadata["step_mode"], expected.metadata["step_mode"]) == ("CUDA graph", "eager")
    actual_update, expected_update = (flatten_weights(result.model) - initial_weights for result in (actual, expected))
    assert (actual_update - expected_update).norm() < 0.03 * expected_update.norm()
    assert actual.state.history[-1] == pytest.approx(expected.state.history[-1], rel=1e-3)


@pytest.mark.parametrize(
    ("dependency", "expected_reason"),
    [("item", "synchronizing"), ("random", "random number generator"), ("counter", "call_count")],
)
def test_model_that_depends_on_host_trains_eagerly(dependency, expected_reason, dataset, tmp_path, capsys):
    recipe = replace(RECIPE, model="test_cuda_graph:HostDependentModel", options={"dependency": dependency})
    result = train_on_gpu(recipe, dataset, tmp_path)
    assert result.state.outcome == "completed"
    assert result.metadata["step_mode"].startswith("eager, because")
    assert expected_reason in capsys.readouterr().err


def test_replay_draws_the_random_numbers_of_eager_step(dataset):
    recipe = replace(RECIPE, model="test_cuda_graph:HostDependentModel", options={"dependency": "dropout"})
    learner, eager_learner = (Learner(recipe, dataset, CUDA) for _ in range(2))
    assert accelerate_step(learner, 0) == "CUDA graph"
    for step in range(3):
        torch.testing.assert_close(learner.run_step(step).outputs, eager_learner.run_step(step).outputs)
