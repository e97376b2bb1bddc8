import json

import numpy as np
import pytest
from helpers import create_test_image, get_external_data_path, run_command, save_image
from skimage import data

from lowlight.errors import InputError
from lowlight.metrics import compute_metrics
from lowlight.study.image_scores import score_directory
from lowlight.study.scaffold import create_study


def test_lol_v1_inputs_have_known_scores():
    test_directory = get_external_data_path("data/lol-v1-sample/eval15")
    actual = json.loads(
        run_command("lowlight", "score", test_directory / "low", test_directory / "high", "--json").stdout
    )
    assert actual["count"] == 15
    assert round(actual["mean"]["psnr"], 3) == 7.773
    assert round(actual["mean"]["ssim"], 4) == 0.1952


def test_score_command_matches_by_name_and_averages_over_images(tmp_path):
    for name, level in ("a", 10), ("b", 100):
        save_image(tmp_path / "out" / f"{name.upper()}.bmp", np.full((16, 16, 3), level, np.uint8))
        save_image(tmp_path / "gt" / f"{name}.png", np.zeros((16, 16, 3), np.uint8))
    actual = json.loads(
        run_command("lowlight", "score", "out", "gt", "--metrics", "psnr", "--json", cwd=tmp_path).stdout
    )
    assert actual["mean"] == {"psnr": pytest.approx(20 * np.log10([25.5, 2.55]).mean())}
    assert [image["name"] for image in actual["images"]] == ["A.bmp", "B.bmp"]
    save_image(tmp_path / "gt/b.png", np.zeros((16, 20, 3), np.uint8))
    with pytest.raises(InputError, match=r"B\.bmp.*16×16 and 20×16"):
        score_directory(tmp_path / "out", tmp_path / "gt", ["psnr"])


def test_score_command_prints_default_metrics(tmp_path):
    save_image(tmp_path / "a.png", create_test_image(0))
    actual = run_command("lowlight", "score", tmp_path, tmp_path).stdout
    assert actual == "1 images\npsnr          100.000\npsnr_gt_mean  100.000\nssim          1.0000\n"


def test_score_command_without_targets_computes_niqe_and_warns_of_black_frame(tmp_path):
    photo = data.chelsea()
    save_image(tmp_path / "nested/photo.png", photo)
    save_image(tmp_path / "black.png", np.zeros_like(photo))
    process = run_command("lowlight", "score", tmp_path, "--json")
    expected = compute_metrics(photo, None, ["niqe"])["niqe"]
    assert json.loads(process.stdout) == {
        "count": 2,
        "mean": {"niqe": pytest.approx((expected + 100) / 2)},
        "images": [{"name": "black.png", "niqe": 100}, {"name": "nested/photo.png", "niqe": pytest.approx(expected)}],
    }
    assert "black.png: niqe cannot measure this output" in process.stderr
    assert "photo.png" not in process.stderr


def test_score_command_without_targets_refuses_full_reference_metric(tmp_path):
    process = run_command("lowlight", "score", tmp_path, "--metrics", "niqe, PSNR", expect_success=False)
    assert process.stderr.startswith("Error: The metric 'psnr' requires a target")


def test_small_image_error_names_file(tmp_path):
    save_image(tmp_path / "small.png", create_test_image(0))
    with pytest.raises(InputError, match=r"small\.png: NIQE needs .* got 48×40\.$"):
        score_directory(tmp_path, None, ["niqe"])


def test_score_command_keeps_case_of_import_path(tmp_path):
    (tmp_path / "Scores.py").write_text(
        "def getWidth(output):\n    return output.shape[-1]\ngetWidth.requires_target = False\ngetWidth.decimals = 0\n"
    )
    save_image(tmp_path / "out/a.png", create_test_image(0))
    process = run_command("lowlight", "score", "out", "--metrics", "Scores:getWidth", cwd=tmp_path)
    assert process.stdout == "1 images\nScores:getWidth  48.0\n"


def test_new_study_has_example_metrics_and_niqe_model(tmp_path):
    create_study(tmp_path)
    for name in "my_models/metrics.py", "lowlight/metrics/niqe_model.json", "lowlight/metrics/niqe_model.LICENSE":
        assert (tmp_path / name).is_file()
