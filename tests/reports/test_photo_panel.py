from pathlib import Path

import numpy as np
import pytest
from helpers import create_test_image, save_image

from lowlight.inference.controls import Controls
from lowlight.inference.options import EnhanceOptions
from lowlight.io.readers import read_rgb
from lowlight.reports.photo_panel import PhotoPanel, format_result_name
from lowlight.study.workspace import Study


@pytest.fixture
def panel(study_directory, monkeypatch):
    """A panel as a notebook creates it, with `notebooks/` as the current directory."""
    save_image(study_directory / "photos/night.png", create_test_image(0) // 6)
    (study_directory / "notebooks").mkdir()
    monkeypatch.chdir(study_directory / "notebooks")
    return PhotoPanel(Study.open(), create_test_image(1), "photos/night.png", "saved")


def test_paths_are_relative_to_the_study_and_a_new_setting_clears_the_status(panel, study_directory):
    panel.save_button.click()
    assert "Saved saved/night_gainnet-photo_+0.0ev.png" in panel.status_box.value
    panel.exposure_slider.value = -0.5
    assert "Saved" not in panel.status_box.value
    panel.save_button.click()
    assert len({path.read_bytes() for path in study_directory.glob("saved/night_gainnet-photo_?0.?ev.png")}) == 2


@pytest.mark.parametrize("path", ["missing.png", "photos", "params.yaml"])
def test_invalid_path_is_reported_as_typed_and_saves_nothing(panel, study_directory, path):
    panel.path_box.value = path
    assert f">{path}: cannot be read" in panel.figure.status_widget.value
    panel.save_button.click()
    assert f">No result for {path}: " in panel.status_box.value
    assert "/" not in panel.status_box.value.removesuffix("</span>")
    assert not list(study_directory.glob("saved/*"))


def test_strength_and_shadows_reach_the_saved_file_and_its_name(panel, study_directory):
    panel.shadows_slider.value = 1
    panel.strength_slider.value = 0
    panel.save_button.click()
    result = read_rgb(study_directory / "saved/night_gainnet-photo_+0.0ev_shadows+1.0_strength0.00.png")
    np.testing.assert_array_equal(result, create_test_image(0) // 6)


def test_lock_exposure_applies_the_gain_of_one_photo_to_the_next(panel, study_directory):
    save_image(study_directory / "photos/darker.png", create_test_image(0) // 18)
    panel.lock_checkbox.value = True
    panel.path_box.value = "photos/darker.png"
    panel.save_button.click()
    panel.lock_checkbox.value = False
    panel.save_button.click()
    locked = read_rgb(study_directory / "saved/darker_gainnet-photo_+0.0ev_locked.png")
    assert locked.mean() < 0.8 * read_rgb(study_directory / "saved/darker_gainnet-photo_+0.0ev.png").mean()


def test_video_is_referred_to_the_command(panel):
    panel.path_box.value = "clip.mp4"
    assert "lowlight enhance VIDEO" in panel.figure.status_widget.value


def test_result_name_is_one_valid_filename(tmp_path):
    name = format_result_name(Path("夜" * 80 + ".jpg"), "by-hand/" + "x" * 200, EnhanceOptions(Controls(-0.01)))
    (tmp_path / name).touch()
    assert "_by-hand-x" in name
    assert name.endswith("_+0.0ev.jpg")
