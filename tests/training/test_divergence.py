from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from training_helpers import SHORT_RECIPE, train_on_cpu


class DivergingModel(nn.Module):
    """Multiplies its output by `factor` from the fifth training step on."""

    def __init__(self, factor):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(()))
        self.factor = float(factor)
        self.register_buffer("step_count", torch.zeros(()))

    def forward(self, images):
        self.step_count += self.training
        return images * self.gain * (self.factor if self.step_count > 4 else 1)


class CollapsingModel(DivergingModel):
    """Outputs zeros from training step `first_step` to `last_step`."""

    def __init__(self, first_step, last_step):
        super().__init__(1)
        self.first_step = first_step
        self.last_step = last_step

    def forward(self, images):
        return super().forward(images) * (not self.first_step <= self.step_count <= self.last_step)


@pytest.mark.parametrize(
    ("factor", "expected_outcome", "expected_message"), [("nan", "diverged", "not finite"), ("0", "collapsed", "black")]
)
def test_failed_run_saves_last_valid_weights(factor, expected_outcome, expected_message, dataset, tmp_path):
    recipe = replace(SHORT_RECIPE, model="test_divergence:DivergingModel", options={"factor": factor}, steps=40)
    metadata = train_on_cpu(recipe, dataset, tmp_path).metadata
    assert metadata["outcome"] == expected_outcome
    assert metadata["step"] == 4
    assert expected_message in metadata["message"]
    weights = load_file(tmp_path / "model.safetensors")
    assert weights["module.step_count"] == 4
    assert 1 < weights["module.gain"] < 1.01


@pytest.mark.parametrize(
    ("first_step", "last_step", "expected_outcome", "expected_saved_step", "expected_final_step"),
    [
        (0, 110, "completed", 400, 400),
        (0, 999, "collapsed", 0, 300),
        (290, 310, "completed", 400, 400),
        (290, 999, "collapsed", 275, 325),
    ],
)
def test_training_stops_after_two_collapsed_checks_past_grace_period(
    first_step, last_step, expected_outcome, expected_saved_step, expected_final_step, dataset, tmp_path
):
    options = {"first_step": first_step, "last_step": last_step}
    recipe = replace(SHORT_RECIPE, model="test_divergence:CollapsingModel", options=options, steps=400, check_every=25)
    state = train_on_cpu(recipe, dataset, tmp_path).state
    assert state.outcome == expected_outcome
    assert state.step == expected_saved_step
    assert state.history[-1]["step"] == expected_final_step
