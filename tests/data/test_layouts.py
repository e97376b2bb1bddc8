"""Discovery of a dataset's directories, validation of its content, and its index."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from helpers import ROOT, create_test_image, save_image, write_pairs

from lowlight.data.dataset import Dataset
from lowlight.data.specs import DATASETS, SDSD_OUTDOOR_TEST_SCENES, ExpectedContent
from lowlight.errors import InputError
from lowlight.files import read_json


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


def scan_dataset(root, name="own"):
    return Dataset.from_directory(name, root, root.parent / "cache")


def write_directories(root, pair_counts):
    """Write distinct pairs into `low` and `high` below each directory of `pair_counts`."""
    for index, (directory, count) in enumerate(pair_counts.items()):
        write_pairs(root / directory / "low", root / directory / "high", count, first=100 * index)


def count_splits(dataset):
    return Counter(pair.split for pair in dataset.pairs)


def save_array(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)


@pytest.fixture
def benchmark_root(root, monkeypatch):
    """Return a copy of `lol-v1`, which is redefined as 4 training and 2 test pairs; `lol-v2-real` has 5 and 3."""
    write_directories(root, {"our485": 4, "eval15": 2})
    targets = np.stack([create_test_image(100), create_test_image(101)])
    contents = {
        "lol-v1": ExpectedContent((4, 2), ((targets // 6).mean(), targets.mean())),
        "lol-v2-real": ExpectedContent((5, 3), (1, 2)),
    }
    for name, content in contents.items():
        monkeypatch.setitem(DATASETS, name, replace(DATASETS[name], expected_content=content))
    return root


def test_benchmark_is_accepted_with_other_file_names_and_encoding(benchmark_root):
    shutil.rmtree(benchmark_root / "eval15")
    write_pairs(benchmark_root / "Test/Input", benchmark_root / "Test/GT", 2, 100, ("low{}.bmp", "normal{}.bmp"))
    assert count_splits(scan_dataset(benchmark_root, "lol-v1")) == {"train": 3, "validation": 1, "test": 2}


def test_benchmark_under_another_benchmark_name_is_rejected(benchmark_root):
    with pytest.raises(InputError, match=r"not lol-v2-real: it has 4 training and 2 test pairs.* matches lol-v1"):
        scan_dataset(benchmark_root, "lol-v2-real")


def test_benchmark_with_equal_counts_and_other_pixels_is_rejected(benchmark_root):
    save_image(benchmark_root / "eval15/high/100.png", create_test_image(100) // 2)
    with pytest.raises(InputError, match="not lol-v1: its test inputs and targets have mean levels"):
        scan_dataset(benchmark_root, "lol-v1")


@pytest.mark.parametrize("pattern", ["our485/*/0.png", "eval15/*/100.png"])
def test_partial_benchmark_is_rejected_with_the_name_to_use(benchmark_root, pattern):
    for file in benchmark_root.glob(pattern):
        file.unlink()
    with pytest.raises(InputError, match="partial copy under the name lol-v1-sample"):
        scan_dataset(benchmark_root, "lol-v1")


def test_benchmark_without_split_directories_is_rejected(benchmark_root):
    with pytest.raises(InputError, match="not lol-v1: it has no train or test directory"):
        scan_dataset(benchmark_root / "our485", "lol-v1")


def test_complete_test_set_of_a_benchmark_is_accepted_alone(benchmark_root):
    shutil.rmtree(benchmark_root / "our485")
    assert count_splits(scan_dataset(benchmark_root, "lol-v1")) == {"test": 2}


def test_outdoor_sdsd_is_rejected_as_indoor(root):
    for name in SDSD_OUTDOOR_TEST_SCENES:
        for directory_name in "input", "GT":
            save_array(root / "outdoor_static_np" / directory_name / name / "0.npy", create_test_image(0))
    with pytest.raises(InputError, match=r"not sdsd-indoor: it lacks the test scenes pair1.* matches sdsd-outdoor"):
        scan_dataset(root, "sdsd-indoor")


@pytest.mark.parametrize(
    ("pair_counts", "expected"),
    [
        ({".": 8, "old/train": 3, "old/test": 1}, {"train": 5, "validation": 1, "test": 2}),
        ({"train": 4, "test": 1, "old/copy": 8}, {"train": 3, "validation": 1, "test": 1}),
        ({"train": 4, "val": 3, "test": 2}, {"train": 4, "validation": 3, "test": 2}),
        ({"train": 4, "Valid": 3, "test": 2}, {"train": 4, "validation": 3, "test": 2}),
        ({"train": 4, "validation": 3}, {"train": 4, "validation": 3}),
        ({"test": 5}, {"test": 5}),
        ({"train": 5}, {"train": 4, "validation": 1}),
        ({"train/train": 4, "test/test": 2}, {"train": 3, "validation": 1, "test": 2}),
        ({"test/our485": 4, "test/eval15": 2}, {"train": 3, "validation": 1, "test": 2}),
    ],
)
def test_directories_determine_the_splits(root, pair_counts, expected):
    write_directories(root, pair_counts)
    assert count_splits(scan_dataset(root)) == expected


@pytest.mark.parametrize(
    ("directories", "message"),
    [
        ((".", "train", "test"), r"(?s)more than one dataset.*data.low and .*train.low and "),
        (("new", "old/train", "old/test"), r"(?s)more than one dataset.*new.low and .*old.train.low and "),
        (("train", "test", "val", "valid"), r"(?s)more than one validation directory.*val\n.*valid"),
        (("train", "test", "dev"), "dev contains pairs next to .*test"),
    ],
)
def test_ambiguous_directories_are_both_named(root, directories, message):
    write_directories(root, dict.fromkeys(directories, 1))
    with pytest.raises(InputError, match=message):
        scan_dataset(root)


def test_split_directories_below_input_and_target_determine_the_splits(root):
    write_pairs(root / "low/train", root / "high/train", 4)
    write_pairs(root / "low/test", root / "high/test", 3, first=4)
    assert [pair.name for pair in scan_dataset(root).get_split("test")] == ["test/4", "test/5", "test/6"]


def test_pair_outside_the_split_directories_below_input_and_target_is_named(root):
    write_pairs(root / "low/train", root / "high/train", 2)
    write_pairs(root / "low", root / "high", 1, first=7)
    with pytest.raises(InputError, match=r"(?s)these images are in none.*7\.png"):
        scan_dataset(root)


@pytest.mark.parametrize(("present", "absent"), [("test", "train"), ("train", "test")])
def test_require_split_names_the_absent_split(root, present, absent):
    write_directories(root, {present: 3})
    dataset = scan_dataset(root)
    dataset.validate_split(present)
    with pytest.raises(InputError, match=f"has no {absent} pairs"):
        dataset.validate_split(absent)


def test_custom_arrays_keep_their_size_and_channel_order(root):
    for directory_name in "low", "high":
        save_array(root / "test" / directory_name / "0.npy", create_test_image(0))
    dataset = scan_dataset(root)
    assert np.array_equal(dataset.load_pair(dataset.pairs[0])[0], create_test_image(0))


def test_bgr_convention_survives_the_index_and_shares_no_cache_entry(root, tmp_path):
    for directory_name in "short_sid2", "long_sid2":
        save_array(root / directory_name / "10003/0.npy", np.full((4, 6, 3), (1, 2, 3), np.uint8))
    scan_dataset(root, "sid-sample").save_index(tmp_path / "pairs.json")
    shutil.copytree(root / "short_sid2", tmp_path / "plain/test/low")
    shutil.copytree(root / "long_sid2", tmp_path / "plain/test/high")
    Dataset.from_directory("own", tmp_path / "plain", tmp_path / "other-cache")
    dataset = Dataset.from_index(tmp_path / "pairs.json", root, tmp_path / "other-cache")
    assert np.array_equal(dataset.load_pair(dataset.pairs[0])[0], np.full((512, 960, 3), (3, 2, 1)))


@pytest.mark.parametrize("pair_counts", [{".": 4}, {"our485": 3, "eval15": 1}])
def test_index_does_not_depend_on_nesting_depth(root, tmp_path, pair_counts):
    write_directories(root, pair_counts)
    scan_dataset(root).save_index(tmp_path / "before.json")
    shutil.copytree(root, tmp_path / "wrapped/a/b/c")
    scan_dataset(tmp_path / "wrapped").save_index(tmp_path / "after.json")
    assert (tmp_path / "after.json").read_bytes() == (tmp_path / "before.json").read_bytes()


def test_from_index_finds_the_indexed_subset_among_equal_file_names(root, tmp_path):
    write_directories(root / "LOLv2/Real_captured", {"Test": 1})
    for directory_name in "low", "high":
        save_image(root / "LOLv2/Synthetic/Test" / directory_name / "0.png", create_test_image(9))
    scan_dataset(root, "lol-v2-synthetic-sample").save_index(tmp_path / "pairs.json")
    dataset = Dataset.from_index(tmp_path / "pairs.json", root, tmp_path / "empty-cache")
    assert np.array_equal(dataset.load_pair(dataset.pairs[0])[1], create_test_image(9))


def test_from_index_reports_a_changed_file_by_its_wrapped_path(root, tmp_path):
    write_directories(root, {"wrapper/test": 1})
    scan_dataset(root).save_index(tmp_path / "pairs.json")
    save_image(root / "wrapper/test/low/0.png", create_test_image(9))
    dataset = Dataset.from_index(tmp_path / "pairs.json", root, tmp_path / "empty-cache")
    with pytest.raises(InputError, match=r"wrapper.test.low.0\.png is missing or has changed"):
        dataset.load_pair(dataset.pairs[0])


def test_committed_index_keeps_its_bytes_and_the_hash_of_its_runs(root, tmp_path):
    results = ROOT / "results/laptop/lol-v1"
    dataset = Dataset.from_index(results / "pairs.json", root, tmp_path)
    dataset.save_index(tmp_path / "pairs.json")
    assert (tmp_path / "pairs.json").read_bytes() == (results / "pairs.json").read_bytes()
    assert dataset.hash == read_json(results / "runs/cidnet/seed-0/training.json")["data"]
