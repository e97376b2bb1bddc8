import numpy as np
import pytest
from helpers import create_test_image, save_image, write_pairs

from lowlight.data.dataset import Dataset
from lowlight.data.leakage import find_leaked_pairs


@pytest.fixture(scope="module")
def training_dataset(tmp_path_factory):
    """Return a dataset with scenes 0 and 1 for training, 2 for validation and 3 for testing."""
    root = tmp_path_factory.mktemp("training")
    for split, first, count in ("train", 0, 2), ("val", 2, 1), ("test", 3, 1):
        write_pairs(root / split / "low", root / split / "high", count, first)
    return Dataset.from_directory("own", root, root / ".cache")


@pytest.mark.parametrize(
    ("input_image", "target_image", "suffix", "expected"),
    [
        pytest.param(create_test_image(0) // 6, create_test_image(9), "png", ["candidate"], id="input"),
        pytest.param(create_test_image(9) // 6, create_test_image(1), "png", ["candidate"], id="target"),
        pytest.param(create_test_image(0), create_test_image(9), "png", ["candidate"], id="target-as-input"),
        pytest.param(create_test_image(9) // 6, create_test_image(2), "png", ["candidate"], id="validation"),
        pytest.param(create_test_image(0) // 6, create_test_image(9), "bmp", ["candidate"], id="lossless-copy"),
        pytest.param(create_test_image(9) // 6, create_test_image(1), "jpg", ["candidate"], id="lossy-copy"),
        pytest.param(create_test_image(3) // 6, create_test_image(3), "png", [], id="test-pair"),
        pytest.param(create_test_image(9) // 6, create_test_image(9), "png", [], id="unrelated"),
        pytest.param(np.zeros_like(create_test_image(9)), create_test_image(9), "png", [], id="black"),
    ],
)
def test_find_leaked_pairs(training_dataset, tmp_path, input_image, target_image, suffix, expected):
    write_pairs(tmp_path / "train/low", tmp_path / "train/high", 2)  # shared, but not scored
    write_pairs(tmp_path / "test/low", tmp_path / "test/high", 1, first=20)
    save_image(tmp_path / f"test/low/candidate.{suffix}", input_image, quality=90)
    save_image(tmp_path / f"test/high/candidate.{suffix}", target_image, quality=90)
    other_dataset = Dataset.from_directory("own", tmp_path, tmp_path / ".cache")
    assert [pair.name for pair in find_leaked_pairs(training_dataset, other_dataset)] == expected
