"""Fine-tuning, and a user's loss terms."""

from dataclasses import replace

import pytest
import torch
from model_helpers import build_small_model
from training_helpers import CPU, SHORT_RECIPE, flatten_weights, train_on_cpu

import lowlight
from lowlight.errors import InputError
from lowlight.models.checkpoints import save_model
from lowlight.study.model_files import hash_model_files
from lowlight.training.initialization import validate_recipe
from lowlight.training.learner import Learner


def compute_l1(outputs, targets):
    return outputs.sub_(targets).abs().mean()  # in place, which must not affect the other terms


def return_vector(outputs, targets):
    return outputs.mean((1, 2, 3))


def return_float(outputs, targets):
    return outputs.mean().item()


def return_constant(outputs, targets):
    return targets.mean()


def accept_one_argument(outputs):
    return outputs.mean()


def raise_error(outputs, targets):
    return outputs[7]


def test_custom_loss_trains_and_is_logged_like_the_builtin_term(dataset, tmp_path):
    name = "test_initialization:compute_l1"
    expected = train_on_cpu(replace(SHORT_RECIPE, l1=2, ssim=1), dataset, tmp_path).state.history
    actual = train_on_cpu(replace(SHORT_RECIPE, l1=0, ssim=1, losses={name: 2}), dataset, tmp_path).state.history
    for actual_row, expected_row in zip(actual, expected, strict=True):
        expected_values = {key.replace("l1", name): value for key, value in expected_row.items()}
        assert actual_row == pytest.approx(expected_values, rel=1e-4)


@pytest.mark.parametrize(
    ("function_name", "expected_message"),
    [
        ("return_vector", r"scalar tensor, got shape \(2,\)"),
        ("return_float", "scalar tensor, got float"),
        ("return_constant", "no gradient"),
        ("accept_one_argument", r"function of \(outputs, targets\)"),
        ("raise_error", "IndexError"),
        ("missing_function", "has no attribute"),
    ],
)
def test_invalid_loss_is_refused_with_key_and_value(function_name, expected_message):
    with pytest.raises(InputError, match=f"'losses'.*test_initialization:{function_name}.*{expected_message}"):
        validate_recipe(replace(SHORT_RECIPE, losses={f"test_initialization:{function_name}": 1}))


@pytest.mark.parametrize("losses", [{"ssim": 1}, {"a:b": -1}, {"a:b": "1"}, {"a:b": True}, {"a:b": float("nan")}])
def test_malformed_losses_are_refused(losses):
    with pytest.raises(InputError, match="'losses'"):
        replace(SHORT_RECIPE, losses=losses)


def test_edit_of_file_that_a_loss_imports_changes_the_hash(tmp_path):
    (tmp_path / "own_loss.py").write_text("from own_scale import SCALE\nloss = lambda x, y: SCALE * x.mean()\n")
    hashes = []
    for scale in 1, 20:
        (tmp_path / "own_scale.py").write_text(f"SCALE = {scale}\n")
        hashes.append(hash_model_files(tmp_path, "my_models", replace(SHORT_RECIPE, losses={"own_loss:loss": 1})))
    assert [name for name in hashes[0] if hashes[0][name] != hashes[1][name]] == ["own_scale.py"]


def test_training_starts_from_pretrained_weights(dataset):
    recipe = replace(SHORT_RECIPE, model="gainnet-curve", options={}, init_checkpoint="gainnet-photo", ema=0.9)
    learner = Learner(recipe, dataset, CPU)
    expected = flatten_weights(lowlight.load_model("gainnet-photo"))
    assert torch.equal(flatten_weights(learner.model), expected)
    assert torch.equal(flatten_weights(learner.ema_model), expected)
    assert learner.model.training


def test_checkpoint_path_is_relative_to_the_study_and_its_content_is_hashed(dataset, tmp_path):
    recipe = replace(SHORT_RECIPE, init_checkpoint="initial.safetensors")
    hashes = set()
    for model in build_small_model("retinexformer"), build_small_model("retinexformer"):
        save_model(model, tmp_path / "initial.safetensors", {})
        assert torch.equal(flatten_weights(Learner(recipe, dataset, CPU, tmp_path).model), flatten_weights(model))
        hashes.add(hash_model_files(tmp_path, "my_models", recipe)["initial.safetensors"])
    assert len(hashes) == 2


@pytest.mark.parametrize(
    ("checkpoint", "expected_message"),
    [
        ("gainnet-photo", "model 'gainnet-curve'.*do not fit model 'retinexformer'"),
        ("retinexformer-clip-prs-lol-v1", "do not fit.*'width': 8"),
        ("gainnet-foto", "Did you mean 'gainnet-photo'"),
        ("missing.safetensors", "Cannot load"),
    ],
)
def test_unusable_checkpoint_is_refused_with_key_and_value(checkpoint, expected_message):
    with pytest.raises(InputError, match=f"'init_checkpoint' \\('{checkpoint}'\\).*{expected_message}"):
        validate_recipe(replace(SHORT_RECIPE, init_checkpoint=checkpoint))
