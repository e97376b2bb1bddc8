from dataclasses import replace

import pytest
import torch

from lowlight.config.recipe import Recipe
from lowlight.training.schedules import compute_learning_rate


def test_cosine_schedule_matches_pytorch():
    schedule = Recipe(steps=20, lr=1e-4, final_lr=1e-7).schedule_config
    optimizer = torch.optim.SGD([torch.zeros(1)], 1e-4)
    reference_scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 20, 1e-7)
    for step in range(20):
        assert compute_learning_rate(schedule, step, 20) == pytest.approx(reference_scheduler.get_last_lr()[0])
        optimizer.step()
        reference_scheduler.step()


@pytest.mark.parametrize(("step", "expected"), [(0, 2e-4), (45_999, 3e-4), (46_000, 2e-4), (149_999, 1e-6)])
def test_restart_schedule_matches_retinexformer(step, expected):
    schedule = Recipe(steps=150_000, schedule="restart").schedule_config
    assert compute_learning_rate(schedule, step, 150_000) == pytest.approx(expected, rel=1e-3)


def test_linear_schedule_with_warmup_has_expected_values():
    schedule = Recipe(steps=5, lr=1, final_lr=0.5, schedule="linear", warmup=3).schedule_config
    actual = [compute_learning_rate(schedule, step, 5) for step in range(5)]
    assert actual == pytest.approx([1 * 0.25, 0.9 * 0.5, 0.8 * 0.75, 0.7, 0.6], rel=1e-12)


@pytest.mark.parametrize("name", ["cosine", "restart", "linear"])
def test_warmup_scales_only_the_first_steps(name):
    schedule = Recipe(steps=20, schedule=name, warmup=4).schedule_config
    base_schedule = replace(schedule, warmup_steps=0)
    ratios = [
        compute_learning_rate(schedule, step, 20) / compute_learning_rate(base_schedule, step, 20) for step in range(20)
    ]
    assert ratios == pytest.approx([0.2, 0.4, 0.6, 0.8] + [1] * 16, rel=1e-12)
