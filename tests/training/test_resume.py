from dataclasses import replace

import pytest
from training_helpers import SHORT_RECIPE, has_equal_weights, train_on_cpu

from lowlight.training import resume


def create_interrupt_callback(step):
    def interrupt_training(state, model):
        if state.step == step:
            raise KeyboardInterrupt

    return interrupt_training


@pytest.mark.parametrize(
    "overrides", [{"mixup": 0.5, "prs": 0.5}, {"model": "hvi-fournet", "optimiser": "muon", "ema": 0.9, "hvi": 1}]
)
def test_resumed_run_equals_uninterrupted_run(overrides, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(resume, "SAVE_INTERVAL_SECONDS", 0)
    recipe = replace(SHORT_RECIPE, **overrides)
    expected = train_on_cpu(recipe, dataset, tmp_path)
    with pytest.raises(KeyboardInterrupt):
        train_on_cpu(recipe, dataset, tmp_path, callback=create_interrupt_callback(2))
    checked_steps = []
    actual = train_on_cpu(recipe, dataset, tmp_path, callback=lambda state, _: checked_steps.append(state.step))
    assert checked_steps == [4, 6]
    assert has_equal_weights(actual, expected)
    assert actual.state.history == expected.state.history
    assert not has_equal_weights(train_on_cpu(replace(recipe, seed=1), dataset, tmp_path), expected)


def test_snapshot_of_another_recipe_is_not_resumed(dataset, tmp_path):
    assert train_on_cpu(SHORT_RECIPE, dataset, tmp_path, max_minutes=0).state.outcome == "paused"
    other_recipe = replace(SHORT_RECIPE, lr=1e-3)
    actual = train_on_cpu(other_recipe, dataset, tmp_path)
    expected = train_on_cpu(other_recipe, dataset, tmp_path / "empty")
    assert has_equal_weights(actual, expected)
