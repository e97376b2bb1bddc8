"""Cross-validation folds, and training without a validation split."""

from collections import Counter

import numpy as np
import pytest
from helpers import write_pairs
from sklearn.model_selection import GroupKFold

from lowlight.config.datasets import DatasetConfig
from lowlight.data.dataset import Dataset
from lowlight.data.splits import assign_folds
from lowlight.errors import InputError
from lowlight.files import hash_json, read_json


def scan_dataset(directory, **options):
    return Dataset.from_directory("own", directory, directory / ".cache", **options)


@pytest.fixture
def pair_directory(tmp_path):
    write_pairs(tmp_path / "train/low", tmp_path / "train/high", 10)
    write_pairs(tmp_path / "test/low", tmp_path / "test/high", 3, first=9)  # scene 9 is in both
    return tmp_path


@pytest.mark.parametrize("seed", range(20))
def test_folds_partition_the_scenes_and_are_as_balanced_as_group_k_fold(seed):
    rng = np.random.default_rng(seed)
    fold_count = int(rng.integers(2, 8))
    scenes = [f"scene-{index}" for index in rng.permutation(np.repeat(range(30), rng.geometric(0.3, 30)))]
    test_scenes = ["scene-0", "scene-1", "other"]
    splits = ["train"] * len(scenes) + ["test"] * 3
    folds = assign_folds(scenes + test_scenes, splits, fold_count)

    assignments = set(zip(scenes + test_scenes, folds, strict=True))
    assert len(assignments) == 31  # one fold for each scene
    assert {scene for scene, fold in assignments if fold is None} == set(test_scenes)
    groups = [scene for scene in scenes if scene not in test_scenes]
    expected_sizes = [len(indices) for _, indices in GroupKFold(fold_count).split(groups, groups=groups)]
    assert sorted(Counter(fold for fold in folds if fold is not None).values()) == sorted(expected_sizes)
    assert assign_folds((scenes + test_scenes)[::-1], splits[::-1], fold_count) == folds[::-1]


def test_seed_selects_the_fold_and_every_fold_is_held_out_once(pair_directory):
    dataset = scan_dataset(pair_directory, fold_count=3)
    names_by_seed = [[pair.name for pair in dataset.hold_out_fold(seed).get_split("validation")] for seed in range(6)]
    assert names_by_seed[3:] == names_by_seed[:3]
    assert sorted(name for names in names_by_seed[:3] for name in names) == list("012345678")
    for seed in range(3):
        fold_dataset = dataset.hold_out_fold(2).hold_out_fold(seed)
        assert {pair.name for pair in fold_dataset.get_split("train")} == set("0123456789") - set(names_by_seed[seed])
        assert fold_dataset.get_split("test") == dataset.get_split("test")


def test_index_keeps_the_folds_and_the_hash_identifies_them(pair_directory):
    dataset = scan_dataset(pair_directory, fold_count=3)
    dataset.save_index(pair_directory / "pairs.json")
    loaded_dataset = Dataset.from_index(pair_directory / "pairs.json", pair_directory, dataset.cache_directory)
    assert loaded_dataset.hold_out_fold(1).pairs == dataset.hold_out_fold(1).pairs
    assert loaded_dataset.hold_out_fold(1).hash == dataset.hash
    other_options = {}, {"fold_count": 4}, {"validation_share": 0}
    assert len({dataset.hash, *(scan_dataset(pair_directory, **options).hash for options in other_options)}) == 4


def test_dataset_without_folds_has_the_released_hash_and_index(pair_directory):
    dataset = scan_dataset(pair_directory)
    assert dataset.hash == hash_json([(pair.split, pair.input_hash, pair.target_hash) for pair in dataset.pairs])
    assert dataset.hold_out_fold(1) is dataset
    dataset.save_index(pair_directory / "pairs.json")
    assert not any("fold" in record for record in read_json(pair_directory / "pairs.json"))


def test_zero_validation_share_trains_on_every_training_pair(pair_directory):
    dataset = scan_dataset(pair_directory, validation_share=0)
    assert Counter(pair.split for pair in dataset.pairs) == {"train": 10, "test": 3}
    assert dataset.get_split("validation", 8) == []


def test_validation_directory_is_kept_with_zero_share_and_refused_with_folds(pair_directory):
    write_pairs(pair_directory / "val/low", pair_directory / "val/high", 2, first=20)
    assert len(scan_dataset(pair_directory, validation_share=0).get_split("validation")) == 2
    with pytest.raises(InputError, match=r"'fold_count' \(3\) conflicts with .*val.low"):
        scan_dataset(pair_directory, fold_count=3)


def test_more_folds_than_scenes_raises(pair_directory):
    with pytest.raises(InputError, match=r"'fold_count' \(10\) exceeds the 9 training scene"):
        scan_dataset(pair_directory, fold_count=10)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"fold_count": 5, "validation_share": 0.08}, "only one of"),
        ({"fold_count": 1}, "at least 2"),
        ({"fold_count": 2.5}, "type int"),
        ({"validation_share": -0.1}, "from 0 to 0.5"),
    ],
)
def test_invalid_split_settings_raise(values, message):
    with pytest.raises(InputError, match=message):
        DatasetConfig.from_dict(values)


def test_stored_settings_have_the_released_keys_and_round_trip():
    assert DatasetConfig().to_dict() == {"folders": [], "validation_share": 0.08, "test_share": 0.25}
    config = DatasetConfig.from_dict({"fold_count": 5})
    assert DatasetConfig.from_dict(config.to_dict()) == config
