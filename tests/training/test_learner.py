from dataclasses import replace

import pytest
import torch
from torch import nn
from training_helpers import CPU, SHORT_RECIPE

from lowlight.errors import InputError
from lowlight.ops.batch import Batch
from lowlight.training.learner import Learner

GAIN_RECIPE = replace(SHORT_RECIPE, model="test_learner:GainModel", options={}, lr=0.1, final_lr=0.1)
# The output stays below the target, so the L1 gradient is constant and each Adam update equals the learning rate.
CONSTANT_BATCH = Batch(torch.full((2, 3, 16, 16), 0.1), torch.ones(2, 3, 16, 16))
GAIN_TOLERANCE = 1e-5  # float32 rounding, accumulated over a few steps


class GainModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(()))
        self.register_buffer("step_count", torch.zeros(()))

    def forward(self, images):
        self.step_count += 1
        return images * self.gain


def create_learner(recipe, dataset):
    learner = Learner(recipe, dataset, CPU)
    learner.batch_generator.assemble_batch = lambda tensors: CONSTANT_BATCH
    return learner


def test_gradient_norm_of_l1_term_has_closed_form(dataset):
    learner = create_learner(replace(GAIN_RECIPE, l1=3), dataset)
    actual = learner.compute_gradient_norms(learner.run_step(0))
    assert actual == {"gradient_l1": pytest.approx(3 / CONSTANT_BATCH.inputs.numel() ** 0.5)}


def test_warmup_scales_optimizer_updates(dataset):
    learner = create_learner(replace(GAIN_RECIPE, warmup=3), dataset)
    gains = []
    for step in range(5):
        learner.run_step(step)
        gains.append(learner.model.module.gain.item())
    assert gains == pytest.approx([1.025, 1.075, 1.15, 1.25, 1.35], abs=GAIN_TOLERANCE)


@pytest.mark.parametrize(
    ("ema", "decays"), [(0.999, [1 / 10, 2 / 11, 3 / 12, 4 / 13, 5 / 14]), (0.2, [1 / 10, 2 / 11, 0.2, 0.2, 0.2])]
)
def test_ema_weights_follow_recurrence(ema, decays, dataset):
    learner = create_learner(replace(GAIN_RECIPE, ema=ema), dataset)
    expected = 1
    for step, decay in enumerate(decays):
        learner.run_step(step)
        expected = decay * expected + (1 - decay) * (1 + 0.1 * (step + 1))
        assert learner.ema_model.module.gain.item() == pytest.approx(expected, abs=GAIN_TOLERANCE)


def test_ema_model_copies_buffers(dataset):
    learner = create_learner(replace(GAIN_RECIPE, ema=0.9), dataset)
    for step in range(3):
        learner.run_step(step)
    assert learner.ema_model.module.step_count == 3


def test_mixup_is_rejected_for_model_without_support(dataset):
    with pytest.raises(InputError, match=r"'mixup' must be 0, got 0\.5: model 'gainnet'"):
        Learner(replace(SHORT_RECIPE, model="gainnet", mixup=0.5), dataset, CPU)
