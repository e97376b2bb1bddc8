import numpy as np
import pytest
import torch
from helpers import create_test_image, read_tree
from PIL import Image

from lowlight.data import simulation
from lowlight.data.dataset import Dataset
from lowlight.data.photo_mix import write_photo_mix
from lowlight.errors import InputError
from lowlight.ops.conversion import to_tensor


def test_mix_is_reproducible_and_trains_on_no_test_scene(dataset, tmp_path):
    (tmp_path / "photos").mkdir()
    Image.fromarray(create_test_image(99)).save(tmp_path / "photos/good.png")
    for name in "first", "second":
        write_photo_mix(dataset, dataset, tmp_path / "photos", tmp_path / name, pair_count=24)
    assert list(read_tree(tmp_path / "first").values()) == list(read_tree(tmp_path / "second").values())
    source_scenes = {directory.name.partition("-")[2] for directory in (tmp_path / "first/train/input").iterdir()}
    assert "good" in source_scenes
    assert source_scenes.isdisjoint(pair.scene for pair in dataset.get_split("test"))
    mix = Dataset.from_directory("photo-mix", tmp_path / "first", tmp_path / "cache")
    assert len(mix.pairs) == 24 + len(dataset.get_split("test"))


def test_mix_names_the_missing_photo_directory(dataset, tmp_path):
    with pytest.raises(InputError, match="photos has no photos"):
        write_photo_mix(dataset, dataset, tmp_path / "photos", tmp_path / "mix")


def test_target_of_underexposed_scene_is_the_photo():
    photo = to_tensor(create_test_image(0))
    scene = simulation.create_underexposed_scene(photo, np.random.default_rng(0))
    assert scene.light.max() < 0.4
    torch.testing.assert_close(scene.render_target(), photo, atol=1e-5, rtol=0)


def test_camera_grain_has_the_requested_size():
    def compute_neighbor_correlation(grain_size):
        noise = simulation.simulate_camera(torch.full((1, 3, 96, 96), 0.01), grain_size, np.random.default_rng(3))
        return np.corrcoef(noise[0, 0, :, :-2].flatten(), noise[0, 0, :, 2:].flatten())[0, 1]

    assert compute_neighbor_correlation(0.2) < 0.3 < 0.6 < compute_neighbor_correlation(3)
