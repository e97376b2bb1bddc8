"""Video: the tone over time, and the files that the command reads and writes."""

import sys
from itertools import count, islice

import numpy as np
import pytest
import torch
from helpers import create_test_image, save_image
from photo_helpers import DARK, AutoExposure
from video_helpers import FRAMES, GainModel, compute_flicker, enhance_video, read_pixels, write_video

from lowlight.inference.controls import Controls
from lowlight.inference.enhancement import create_image_thumbnails, resolve_model
from lowlight.inference.options import EnhanceOptions
from lowlight.inference.photos.batch import enhance_files
from lowlight.inference.video.smoothing import generate_smooth_tones
from lowlight.io.readers import read_rgb

SCENE = create_test_image(0, (64, 48)) / 255 / 5
OTHER_SCENE = create_test_image(1, (64, 48)) / 255 / 5


def compute_gains(frames):
    thumbnails = (create_image_thumbnails(frame)[0] for frame in frames)
    return np.array([tone.values.exp().item() for tone in generate_smooth_tones(GainModel(), thumbnails, 30)])


def quantize_frames(frames):
    return [np.rint(255 * frame).clip(0, 255).astype(np.uint8) for frame in frames]


@pytest.mark.parametrize("next_shot", [0.8 * OTHER_SCENE, 3 * SCENE], ids=["other scene", "lights on"])
def test_tone_restarts_at_cut(next_shot):
    frames = [SCENE] * 10 + [next_shot] * 10
    np.testing.assert_allclose(compute_gains(frames), [0.4 / frame.mean() for frame in frames], rtol=0.01)


def test_flash_does_not_change_tone_of_other_frames():
    frames = [SCENE] * 10 + [4 * SCENE] + [SCENE] * 10
    np.testing.assert_allclose(compute_gains(frames), [0.4 / frame.mean() for frame in frames], rtol=0.01)


def test_lamp_changes_tone_gradually():
    with_lamp = SCENE.copy()
    with_lamp[:16, :16] = 1
    gains = compute_gains([SCENE] * 50 + [with_lamp] * 50)
    assert gains[0] == pytest.approx(0.4 / SCENE.mean(), rel=0.01)
    assert gains[-1] == pytest.approx(0.4 / with_lamp.mean(), rel=0.01)
    assert np.abs(np.diff(np.log(gains))).max() < 0.02


@pytest.mark.parametrize("seed", range(5))
def test_shake_and_flicker_are_not_cuts(seed):
    generator = np.random.default_rng(seed)
    frames = [np.roll(SCENE, generator.integers(-3, 4, 2), (0, 1)) * generator.uniform(0.8, 1.2) for _ in range(40)]
    assert np.abs(np.diff(np.log(compute_gains(frames)))).max() < 0.005


def test_smoothing_reads_bounded_number_of_frames_ahead():
    frame_counter = count()
    thumbnails = (torch.full((1, 3, 64, 64), 0.1) for _ in frame_counter)
    assert len(list(islice(generate_smooth_tones(GainModel(), thumbnails, 30), 100))) == 100
    assert next(frame_counter) <= 160


@pytest.mark.parametrize("model", ["gainnet-photo", AutoExposure()], ids=["tone parameters", "common curve"])
@pytest.mark.parametrize("scene_change", ["flicker", "blinking lamp"])
def test_flicker_is_at_most_that_of_input(tmp_path, model, scene_change):
    generator = np.random.default_rng(0)
    frames = [SCENE + generator.normal(0, 0.005, SCENE.shape) for _ in range(16)]
    for index, frame in enumerate(frames):
        if scene_change == "flicker":
            frame *= generator.normal(1, 0.03)
        elif index % 2:
            frame[8:12, 8:12] = 1
    source = write_video(tmp_path / "a.mp4", quantize_frames(frames))
    inputs = read_pixels(source)
    outputs = read_pixels(enhance_video(source, resolve_model(model)).enhanced[0])
    assert outputs.mean() > 1.3 * inputs.mean()
    assert compute_flicker(outputs) <= 1.2 * compute_flicker(inputs)


def test_controls_apply_to_video(tmp_path):
    source = write_video(tmp_path / "a.mp4")
    result = enhance_video(source, GainModel(2), controls=Controls(strength=0.5)).enhanced[0]
    assert read_pixels(result).mean() == pytest.approx(1.5 * read_pixels(source).mean(), rel=0.02)


def test_lock_exposure_gives_photos_and_all_shots_one_gain(tmp_path):
    source = write_video(tmp_path / "in/a.MOV", quantize_frames([SCENE] * 4 + [OTHER_SCENE / 1.5] * 4))
    save_image(tmp_path / "in/a.png", DARK)
    output = tmp_path / "out"
    summary = enhance_files([source.parent], output, GainModel(), EnhanceOptions(format="TIFF", lock_exposure=True))
    assert summary.format_lines(output) == [f"Enhanced 1 photo(s) and 1 video(s) into {output}."]
    gains = read_pixels(output / "a.MOV").mean((1, 2, 3)) / read_pixels(source).mean((1, 2, 3))
    np.testing.assert_allclose(gains, read_rgb(output / "a.tif").mean() / DARK.mean(), rtol=0.03)


def test_result_is_recorded_and_input_is_never_replaced(tmp_path):
    source = write_video(tmp_path / "a.mp4")
    original = source.read_bytes()
    assert "would replace the input" in enhance_files([source], tmp_path, GainModel(1), overwrite=True).failures[0]
    assert source.read_bytes() == original
    assert enhance_video(source).enhanced == enhance_video(source).up_to_date == [tmp_path / "out/a.mp4"]
    assert "other settings" in enhance_video(source, lock_exposure=True).failures[0]


def test_result_is_no_more_readable_than_source(tmp_path):
    source = write_video(tmp_path / "a.mp4")
    source.chmod(0o600)
    assert enhance_video(source).enhanced[0].stat().st_mode & 0o777 == 0o600


def test_interruption_leaves_no_file(tmp_path):
    names_during_inference = []

    class InterruptedModel(GainModel):
        def forward_with_tone(self, images, tone):
            names_during_inference.extend(path.name for path in (tmp_path / "out").iterdir())
            if len(names_during_inference) == len(FRAMES):
                raise KeyboardInterrupt
            return images

    with pytest.raises(KeyboardInterrupt):
        enhance_video(write_video(tmp_path / "a.mp4"), InterruptedModel())
    assert "a.mp4" not in names_during_inference
    assert list((tmp_path / "out").iterdir()) == []


def test_progress_counts_frames_on_terminal(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    enhance_video(write_video(tmp_path / "a.mp4"))
    assert f"0/{len(FRAMES)}" in capsys.readouterr().err


def test_missing_extra_is_named_and_photos_are_still_enhanced(tmp_path, monkeypatch):
    source = write_video(tmp_path / "in/a.mp4")
    save_image(tmp_path / "in/b.png", DARK)
    monkeypatch.setitem(sys.modules, "av", None)
    summary = enhance_files([source.parent], tmp_path / "out", GainModel(1))
    assert summary.failures == [f'{source}: this format needs the "video" extra: pip install ".[video]"']
    assert summary.enhanced == [tmp_path / "out/b.png"]
