import json
import sys
from dataclasses import replace

import pytest
from helpers import run_command
from training_helpers import SHORT_RECIPE, train_on_cpu

import lowlight
from lowlight.config.imports import ARCHITECTURES
from lowlight.errors import InputError
from lowlight.metrics import compute_metrics


@pytest.mark.parametrize("model", ARCHITECTURES)
def test_training_lowers_loss(model, dataset, tmp_path):
    recipe = replace(SHORT_RECIPE, model=model, steps=30, check_every=10, optimiser="muon", lr=0.005, prs=0.5)
    history = train_on_cpu(recipe, dataset, tmp_path).state.history
    assert history[-1]["loss"] < 0.85 * history[0]["loss"]


def test_curve_holds_the_validation_metrics_of_the_recipe(dataset, tmp_path):
    result = train_on_cpu(replace(SHORT_RECIPE, validation_metrics=["ssim"]), dataset, tmp_path)
    scores = [
        compute_metrics(lowlight.enhance(input_image, result.model), target_image)["ssim"]
        for input_image, target_image in map(dataset.load_pair, dataset.get_split("validation"))
    ]
    logged = {name: value for name, value in result.state.history[-1].items() if name.startswith("validation")}
    assert logged == {"validation_ssim": pytest.approx(sum(scores) / len(scores))}


def test_unknown_validation_metric_is_refused_before_training(dataset, tmp_path):
    with pytest.raises(InputError, match=r"validation_metrics.*'lpips'"):
        train_on_cpu(replace(SHORT_RECIPE, validation_metrics=["lpips"], validations=0), dataset, tmp_path)


def test_training_and_scoring_run_without_optional_packages(study_directory):
    blocked = "dvc papermill ipywidgets IPython matplotlib seaborn lpips open_clip torchmetrics imagecodecs ruamel"
    script = f"import sys; sys.modules.update(dict.fromkeys({blocked.split()})); from lowlight.cli import main; main()"
    run_command(sys.executable, "-c", script, "train", "gainnet", "--data", study_directory / "data/quick", "--seed", 3)
    (run_directory,) = (study_directory / "outputs/by-hand").iterdir()
    assert json.loads((run_directory / "training.json").read_text())["recipe"]["seed"] == 3
    assert json.loads((run_directory / "means.json").read_text())["test"]["psnr"] > 10
