"""Each run that docs/own-data-and-models.md defines trains as the page says."""

import re

import pytest
import yaml
from helpers import ROOT, edit_params

from lowlight.study.workspace import Study
from lowlight.training.loop import train_model

PAGE = (ROOT / "docs/own-data-and-models.md").read_text()
BLOCKS = [yaml.safe_load(block) for block in re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)]
COLOR_LOSS = "my_models.losses:compute_color_loss"


@pytest.fixture
def documented_study(study_directory, monkeypatch):
    def add_examples(params):
        for block in BLOCKS:
            for key in block.keys() & {"runs", "profiles", "sweeps"}:
                params[key] |= block[key]

    monkeypatch.syspath_prepend(ROOT)
    edit_params(study_directory, add_examples)
    return Study.open()


@pytest.mark.parametrize(
    ("run", "expected_terms"),
    [
        ("gainnet-edge", {"l1", "ssim", "edge"}),
        ("gainnet-lr__0.0005", {"l1", "ssim"}),
        ("small-width__32", {"l1"}),
        ("gainnet-color", {"l1", "ssim", COLOR_LOSS}),
        ("gainnet-tuned", {"l1", "ssim"}),
        ("retinexformer-daylight", {"l1", "clip"}),
    ],
)
def test_documented_run_trains_and_logs_its_terms(run, expected_terms, documented_study, dataset, tmp_path):
    recipe = documented_study.settings.resolve_recipe(run)
    state = train_model(recipe, dataset, tmp_path / "model.safetensors", tmp_path).state
    assert state.outcome == "completed"
    assert {name.removeprefix("gradient_") for name in state.history[-1] if "gradient_" in name} == expected_terms


@pytest.mark.usefixtures("documented_study")
def test_documented_profile_inherits_all_but_its_own_keys():
    actual, parent = (Study.open(name).settings for name in ("overnight", "laptop"))
    assert actual.seeds == [0, 1, 2, 3, 4]
    assert vars(actual.resolve_recipe("cidnet")) == vars(parent.resolve_recipe("cidnet")) | {"steps": 5000}
