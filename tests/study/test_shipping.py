import pytest
import torch
from helpers import edit_params, read_tree
from safetensors.torch import load_file

from lowlight.files import read_json
from lowlight.models.checkpoints import read_metadata
from lowlight.study import pretrained, scoring


@pytest.fixture
def weights_directory(study_directory, monkeypatch):
    monkeypatch.setattr(pretrained, "PRETRAINED_DIRECTORY", study_directory / "weights")
    edit_params(study_directory, lambda params: params.update(metrics=["psnr", "ssim_gt_mean"]))
    pretrained.build_pretrained_weights("tiny", "gainnet", "quick", "quick")
    return study_directory / "weights"


def test_ship_stores_half_precision_weights_with_their_record_and_scores(study_directory, weights_directory):
    checkpoint = weights_directory / "tiny.safetensors"
    assert {tensor.dtype for tensor in load_file(checkpoint).values()} == {torch.float16}
    assert read_json(study_directory / "results/shipped/tiny/scoring.json")["training"] == read_metadata(checkpoint)
    assert list(read_json(study_directory / "results/shipped/tiny/means.json")["test"]) == ["psnr", "ssim_gt_mean"]


def test_failed_scoring_keeps_the_shipped_weights_and_scores(study_directory, weights_directory, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    expected = read_tree(weights_directory) | read_tree(study_directory / "results")
    edit_params(study_directory, lambda params: params["runs"]["gainnet"].update(lr=0.01))
    monkeypatch.setattr(scoring, "evaluate_model", interrupt)
    with pytest.raises(KeyboardInterrupt):
        pretrained.build_pretrained_weights("tiny", "gainnet", "quick", "quick")
    assert read_tree(weights_directory) | read_tree(study_directory / "results") == expected
