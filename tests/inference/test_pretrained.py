import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import ROOT, get_external_data_path, run_command
from torch.nn import functional as F

import lowlight
from lowlight.data.synthetic import SAMPLE_IMAGES, load_sample_image, simulate_low_light
from lowlight.io.readers import read_rgb
from lowlight.metrics.pixel import compute_psnr
from lowlight.ops.color import srgb_to_linear
from lowlight.ops.conversion import to_tensor
from lowlight.study.workspace import Study

LOL_V1_WEIGHTS = ["gainnet-lol-v1", "hvi-fournet-lol-v1", "retinexformer-clip-prs-lol-v1"]
LOL_V2_WEIGHTS = ["gainnet-lol-v2-real", "gainnet-lol-v2-synthetic"]
# The SSIM tolerance is below the difference between any two pretrained models.
SCORE_TOLERANCES = {"psnr": 0.02, "psnr_gt_mean": 0.02, "ssim": 5e-4}


def test_list_checkpoints_has_all_pretrained_weights_with_default_first(study_directory):
    assert list(Study.open().list_checkpoints()) == ["gainnet-photo", *sorted(LOL_V1_WEIGHTS + LOL_V2_WEIGHTS)]


@pytest.mark.parametrize("name", ["chelsea", "coffee", "astronaut", "china"])
def test_default_model_restores_dark_image_and_preserves_well_lit_image(name):
    target_image = load_sample_image(name)
    input_image = simulate_low_light(target_image, 4)
    assert compute_psnr(lowlight.enhance(input_image), target_image) > compute_psnr(input_image, target_image) + 6
    assert compute_psnr(lowlight.enhance(target_image), target_image) > 28


@pytest.mark.parametrize("name", ["57.jpg", "64.jpg"])
def test_default_model_preserves_real_well_lit_photo(name):
    photo = to_tensor(read_rgb(get_external_data_path("data/dicm-sample") / name))
    assert compute_psnr(lowlight.enhance(photo), photo) > 28


@pytest.mark.parametrize("name", SAMPLE_IMAGES)
def test_tone_does_not_depend_on_resolution(name):
    input_image = simulate_low_light(load_sample_image(name), 3)
    small, large = (lowlight.enhance(F.interpolate(input_image, scale_factor=scale, mode="area")) for scale in (0.5, 2))
    torch.testing.assert_close(small.mean((2, 3)), large.mean((2, 3)), atol=0.02, rtol=0)


def test_black_image_stays_dark():
    assert lowlight.enhance(np.zeros((64, 64, 3), np.uint8)).max() < 12


def test_night_sky_stays_dark():
    sky = np.random.default_rng(0).integers(2, 5, (400, 600, 3), np.uint8)
    sky[::57, ::71] = 200
    assert np.median(lowlight.enhance(sky)) < 12


def test_uniform_dim_image_is_brightened():
    assert lowlight.enhance(np.full((64, 64, 3), 25, np.uint8)).mean() > 40


def test_white_image_stays_white():
    assert lowlight.enhance(np.full((64, 64, 3), 255, np.uint8)).min() > 240


@pytest.mark.parametrize("model", ["gainnet-photo", torch.nn.Identity()])
@pytest.mark.parametrize("exposure", [-2, 1])
def test_exposure_is_in_stops(model, exposure):
    photo = load_sample_image("coffee")
    is_midtone = ((photo.amax(1, keepdim=True) - 0.3).abs() < 0.1).expand_as(photo)  # highlights may be compressed
    base_mean, adjusted_mean = (
        srgb_to_linear(lowlight.enhance(photo, model, stops))[is_midtone].mean() for stops in (0, exposure)
    )
    assert adjusted_mean / base_mean == pytest.approx(2**exposure, rel=0.2)


@pytest.mark.parametrize("model", ["gainnet-photo", *LOL_V1_WEIGHTS, *LOL_V2_WEIGHTS])
def test_bfloat16_is_45_db_from_float32(model):
    input_image = simulate_low_light(load_sample_image("chelsea")[..., 60:220, 120:360], 5)
    assert (
        compute_psnr(
            *(lowlight.enhance(input_image, model, precision=precision) for precision in ("bfloat16", "float32"))
        )
        > 45
    )


@pytest.mark.parametrize(("model", "image_count"), list(zip(LOL_V1_WEIGHTS, (15, 3, 3), strict=True)))
def test_commands_reproduce_recorded_scores(model, image_count, tmp_path):
    scores = pd.read_csv(ROOT / "results/shipped" / model / "scores.csv").query("split == 'test'")[:image_count]
    test_directory = get_external_data_path("data/lol-v1-sample/eval15")
    for side in "low", "high":
        (tmp_path / side).mkdir()
        for name in scores.image.str.removeprefix("test/"):
            shutil.copy(test_directory / side / f"{name}.png", tmp_path / side)
    run_command("lowlight", "enhance", tmp_path / "low", "-o", tmp_path / "outputs", "--model", model)
    actual = json.loads(run_command("lowlight", "score", tmp_path / "outputs", tmp_path / "high", "--json").stdout)
    assert actual["mean"].keys() == SCORE_TOLERANCES.keys()
    for metric_name, tolerance in SCORE_TOLERANCES.items():  # rounding errors average out over the images
        expected = pytest.approx(scores[metric_name].mean(), abs=tolerance * (15 / image_count) ** 0.5)
        assert actual["mean"][metric_name] == expected, metric_name
