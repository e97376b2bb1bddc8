import shutil
from collections import Counter

import numpy as np
import pytest
from helpers import create_test_image, get_external_data_path, save_image, write_pairs

from lowlight.data.dataset import Dataset
from lowlight.data.downloads import ensure_dataset
from lowlight.data.synthetic import TEST_IMAGE_NAMES
from lowlight.errors import InputError


def scan_dataset(directory, name="own", **options):
    return Dataset.from_directory(name, directory, directory / ".cache", **options)


def assert_pairs_match(dataset):
    for input_image, target_image in map(dataset.load_pair, dataset.pairs):
        assert np.array_equal(input_image, target_image // 6)


@pytest.mark.parametrize(
    ("name", "splits", "directory_names", "filenames"),
    [
        ("lol-v1", ("our485", "eval15"), ("low", "high"), ("{}.png", "{}.png")),
        ("lol-v1", ("LOLv1/Train", "LOLv1/Test"), ("input", "target"), ("{}.png", "{}.png")),
        (
            "lol-v2-real",
            ("Real_captured/Train", "Real_captured/Test"),
            ("Low", "Normal"),
            ("low{:05}.png", "normal{:05}.png"),
        ),
        ("lol-v2-real", ("Train", "Test"), ("Input", "GT"), ("{:05}.png", "{:05}.png")),
        ("lol-v2-synthetic", ("Synthetic/Train", "Synthetic/Test"), ("Low", "Normal"), ("r{:08}t.png", "r{:08}t.png")),
        ("lol-v2-synthetic", ("Synthetic/Train", "Synthetic/Test"), ("Low", "Normal"), ("r{:08}t.png", "{:08}t.png")),
        ("mit-5k", ("train", "test"), ("input", "target"), ("a{:04}-kme_264.png", "a{:04}-kme_264.png")),
    ],
)
def test_layout_gives_official_split(tmp_path, name, splits, directory_names, filenames):
    for split, first_index, count in (splits[0], 0, 11), (splits[1], 11, 2):
        write_pairs(
            *(tmp_path / split / directory_name for directory_name in directory_names), count, first_index, filenames
        )
    if name == "lol-v2-real" and "/" in splits[0]:  # the download contains both datasets
        write_pairs(tmp_path / "Synthetic/Train/Low", tmp_path / "Synthetic/Train/Normal", 3)
    dataset = scan_dataset(tmp_path, f"{name}-sample")
    assert Counter(pair.split for pair in dataset.pairs) == {"train": 10, "validation": 1, "test": 2}
    assert all(pair.input.startswith(splits[1].split("/")[-1]) for pair in dataset.get_split("test"))
    assert_pairs_match(dataset)


@pytest.mark.parametrize(
    ("name", "directory_names", "scenes", "targets"),
    [
        ("sid", ("short_sid2", "long_sid2"), ("00001", "20002", "10003"), ["a", "b"]),
        ("smid", ("SMID_LQ_np", "SMID_Long_np"), ("0001", "0002", "0047"), ["0.ARW", "0half", "a"]),
        ("sdsd-indoor", ("indoor_static_np/input", "indoor_static_np/GT"), ("pair2", "pair10", "pair1_2"), ["a", "b"]),
        (
            "sdsd-outdoor",
            ("outdoor_static_np/input", "outdoor_static_np/GT"),
            ("MVI_1", "MVI_2", "MVI_0898"),
            ["a", "b"],
        ),
    ],
)
def test_scene_layout_decodes_bgr_and_splits_by_directory(tmp_path, name, directory_names, scenes, targets):
    for scene_name in scenes:
        for directory_name, filenames in zip(directory_names, (["1", "2"], targets), strict=True):
            (tmp_path / directory_name / scene_name).mkdir(parents=True)
            for file in filenames:
                np.save(tmp_path / directory_name / scene_name / f"{file}.npy", np.full((4, 6, 3), (1, 2, 3), np.uint8))
    dataset = scan_dataset(tmp_path, f"{name}-sample")
    test_pairs = dataset.get_split("test")
    assert [pair.name for pair in test_pairs] == [f"{scenes[2]}/1", f"{scenes[2]}/2"]
    assert [pair.target[-5] for pair in test_pairs] == (["a", "b"] if "sdsd" in name else ["a", "a"])
    input_image, _ = dataset.load_pair(test_pairs[0])
    assert input_image.shape == (512, 960, 3)
    assert input_image[0, 0].tolist() == [3, 2, 1]


def test_pairing_ignores_case_suffix_prefix_and_hidden_files(tmp_path):
    write_pairs(tmp_path / "Dark", tmp_path / "bright", 11, names=("Low_Room{}.PNG", "normal_room{}.bmp"))
    for ignored_filename in ".DS_Store", "._Low_Room1.PNG", "Thumbs.db":
        (tmp_path / "Dark" / ignored_filename).write_bytes(b"x")
    dataset = scan_dataset(tmp_path, directory_names=("dark", "bright"))
    assert len(dataset.pairs) == 11
    assert_pairs_match(dataset)


@pytest.mark.parametrize(
    ("corrupt_dataset", "message"),
    [
        (lambda root: (root / "high/3.png").unlink(), r"(?s)no counterpart.*3\.png"),
        (lambda root: save_image(root / "low/3.bmp", create_test_image(3)), r"(?s)ambiguous.*3\.bmp and .*3\.png"),
        (lambda root: (root / "low/3.png").write_text("x"), r"3\.png: cannot be read"),
        (
            lambda root: save_image(root / "low/3.png", create_test_image(3, (20, 20))),
            r"3\.png is 20×20, but .*3\.png is 48×40",
        ),
        (lambda root: [file.unlink() for file in (root / "low").iterdir()], "low contains no images"),
        (lambda root: shutil.rmtree(root / "low"), "no directories named low and high"),
    ],
)
def test_invalid_pair_error_names_the_file(tmp_path, corrupt_dataset, message):
    write_pairs(tmp_path / "low", tmp_path / "high", 6)
    corrupt_dataset(tmp_path)
    with pytest.raises(InputError, match=message):
        scan_dataset(tmp_path)


def test_validation_split_is_scene_disjoint_across_exposures(tmp_path):
    for split, scene_ids in ("train", range(20)), ("test", range(15, 22)):
        for scene_id in scene_ids:
            for variant_index, gain in enumerate((1, 0.6) if split == "train" else (0.8,)):
                for directory_name in "low", "high":
                    save_image(
                        tmp_path / split / directory_name / f"{scene_id}-{variant_index}.png",
                        (create_test_image(scene_id) * gain).astype(np.uint8),
                    )
    dataset = scan_dataset(tmp_path, validation_share=0.4)
    scene_ids = {
        split: {pair.name.split("-")[0] for pair in dataset.get_split(split)}
        for split in ("train", "validation", "test")
    }
    assert len(scene_ids["validation"]) == 8
    assert not scene_ids["validation"] & (scene_ids["train"] | scene_ids["test"])


def test_mit_sample_is_split_with_default_settings(tmp_path):
    dataset = Dataset.from_directory("own", get_external_data_path("data/mit5k-sample"), tmp_path)
    assert [pair.name[:5] for pair in dataset.get_split("test")] == [f"a{number}" for number in range(4651, 4701)]


def test_quick_test_images_are_only_in_test_split(tmp_path):
    ensure_dataset("quick", tmp_path / "quick")
    for pair in scan_dataset(tmp_path / "quick").pairs:
        assert (pair.split == "test") == (pair.name.split("-")[0] in TEST_IMAGE_NAMES)
