"""Saving, loading and converting checkpoints."""

import json
import pickle
from pathlib import Path

import pytest
import torch
from helpers import run_command
from model_helpers import build_small_model, perturb_weights
from safetensors.torch import save_file
from torch import nn

import lowlight
from lowlight.config.imports import ARCHITECTURES
from lowlight.errors import InputError
from lowlight.models.checkpoints import read_metadata, save_model
from lowlight.study.benchmark import REFERENCE_MODELS


@pytest.mark.parametrize("name", REFERENCE_MODELS)
def test_official_checkpoint_matches_reference_model_output(name, tmp_path):
    path, options = REFERENCE_MODELS[name]
    reference_model = perturb_weights(lowlight.build_model(path, **options).module)
    torch.save(
        {"params": reference_model.state_dict()} if name == "retinexformer" else reference_model.state_dict(),
        tmp_path / "x.pth",
    )
    model = lowlight.load_model(tmp_path / "x.pth")
    images = torch.rand(2, 3, 40, 56)
    with torch.no_grad():
        expected = reference_model(images)
        torch.testing.assert_close(model(images), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(model(images), expected, atol=1e-4, rtol=0)  # the kernels that training uses


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_checkpoint_round_trip_preserves_output_and_metadata(name, tmp_path):
    model, image, path = build_small_model(name), torch.rand(1, 3, 16, 16), tmp_path / "model.safetensors"
    save_model(model, path, {"note": 1})
    assert torch.equal(lowlight.enhance(image, path), lowlight.enhance(image, model))
    assert read_metadata(path).items() >= {"format": 1, "note": 1}.items()


def test_load_model_runs_no_code_from_checkpoint(tmp_path):
    class FileCreatingPayload:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    (tmp_path / "a.pth").write_bytes(pickle.dumps(FileCreatingPayload(), 2))
    metadata = {"format": 1, "model": {"name": "torch.nn:Identity", "options": {}}}
    save_file({}, tmp_path / "b.safetensors", {"lowlight": json.dumps(metadata)})
    for name in "a.pth", "b.safetensors":
        with pytest.raises(InputError, match="Cannot load"):
            lowlight.load_model(tmp_path / name)
    assert not (tmp_path / "touched").exists()
    assert isinstance(lowlight.load_model(tmp_path / "b.safetensors", "torch.nn:Identity").module, nn.Identity)


def test_load_model_suggests_similar_name():
    with pytest.raises(InputError, match="gainnet-photo"):
        lowlight.load_model("gainnet-foto")


# Twelve output values of each released checkpoint, computed in float32 by the code at a859e8f.
RELEASED_OUTPUTS = {
    "gainnet-lol-v1": [
        [0.347538, 0.266886, 0.477533, 0.334307],
        [0.351672, 0.184622, 0.518826, 0.371784],
        [0.414314, 0.26441, 0.587828, 0.4114],
    ],
    "hvi-fournet-lol-v1": [
        [0.174411, 0.118414, 0.302184, 0.18313],
        [0.205579, 0.130799, 0.330835, 0.221512],
        [0.2452, 0.166158, 0.352806, 0.257908],
    ],
    # Narrow and with random weights, saved by that code.
    Path(__file__).with_name("released_retinexformer.safetensors"): [
        [0.139012, 0.095197, 0.205426, 0.139086],
        [0.279425, 0.230142, 0.330093, 0.281256],
        [0.131629, 0.079296, 0.180589, 0.125703],
    ],
}


@pytest.mark.parametrize("name", RELEASED_OUTPUTS)
def test_released_checkpoint_gives_released_output(name):
    image = ((torch.arange(3 * 40 * 56) * 7919 % 61 + 4) / 255).reshape(1, 3, 40, 56)
    output = lowlight.enhance(image, lowlight.load_model(name), precision="float32")
    # The tolerance, a fortieth of an 8-bit level, allows for the summation order of other CPUs.
    torch.testing.assert_close(
        output[0, :, 5::28, 7::40].flatten(1), torch.tensor(RELEASED_OUTPUTS[name]), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize(
    ("changed_file", "expected_suffix"),
    [("results/scores.csv", ""), ("dvc.lock", ""), ("params.yaml", ""), ("lowlight/hvi.py", "-dirty")],
)
def test_commit_is_dirty_unless_only_study_state_changed(changed_file, expected_suffix, tmp_path, monkeypatch):
    def run_git(*arguments):
        identity = "-c", "user.name=test", "-c", "user.email=test@example.org"
        return run_command("git", *identity, *arguments).stdout.strip()

    monkeypatch.chdir(tmp_path)
    path = Path(changed_file)
    path.parent.mkdir(exist_ok=True)
    path.write_text("before")
    for arguments in ["init"], ["add", "."], ["commit", "-m", "First"]:
        run_git(*arguments)
    path.write_text("after")
    metadata = save_model(build_small_model("gainnet"), tmp_path / "model.safetensors", {})
    assert metadata["commit"] == run_git("rev-parse", "--short", "HEAD") + expected_suffix
