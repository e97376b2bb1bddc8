"""The baseline that returns a training target."""

import numpy as np
import pandas as pd
import pytest
from helpers import create_test_image, save_image, write_pairs
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio
from sklearn.neighbors import NearestNeighbors

from lowlight.data.dataset import Dataset
from lowlight.data.scenes import compute_scene_fingerprint
from lowlight.inference import retrieval
from lowlight.study.evaluation import evaluate_retrieval


def scan_dataset(directory, **options):
    return Dataset.from_directory("own", directory, directory / ".cache", **options)


@pytest.mark.parametrize("fold_count", [None, 3])
def test_scores_match_a_brute_force_search_of_each_folds_training_pairs(tmp_path, monkeypatch, fold_count):
    monkeypatch.setattr(retrieval, "QUERY_BLOCK_SIZE", 3)
    write_pairs(tmp_path / "low", tmp_path / "high", 20)
    dataset = scan_dataset(tmp_path, fold_count=fold_count)

    def compute_fingerprints(pairs):
        return [compute_scene_fingerprint(create_test_image(int(pair.name)) // 6) for pair in pairs]

    expected = {}
    for fold in range(fold_count or 1):
        pairs = dataset.hold_out_fold(fold).pairs
        candidates = [pair for pair in pairs if pair.split == "train"]
        queries = [pair for pair in pairs if pair.split != "train"]
        search = NearestNeighbors(n_neighbors=1).fit(compute_fingerprints(candidates))
        for query, [index] in zip(queries, search.kneighbors(compute_fingerprints(queries))[1], strict=True):
            images = (create_test_image(int(pair.name)) for pair in (query, candidates[index]))
            expected[fold, f"{query.split}/{query.name}"] = peak_signal_noise_ratio(*images)
    actual = {(row.get("fold", 0), row["image"]): row["psnr"] for row in evaluate_retrieval(dataset, ["psnr"])}
    assert actual == pytest.approx(expected, abs=1e-4)  # the package scores in float32


@pytest.mark.parametrize("size", [(48, 40), (96, 64), (36, 33), (64, 32)])
def test_leaked_scene_is_retrieved_at_another_exposure_and_size(tmp_path, size):
    write_pairs(tmp_path / "train/low", tmp_path / "train/high", 8)
    for name, scene in ("leaked", 3), ("new", 50):
        target = np.asarray(Image.fromarray(create_test_image(scene)).resize(size, Image.Resampling.BICUBIC))
        save_image(tmp_path / f"test/low/{name}.png", target // 11)
        save_image(tmp_path / f"test/high/{name}.png", target)
    psnr = pd.DataFrame(evaluate_retrieval(scan_dataset(tmp_path), ["psnr"])).set_index("image").psnr
    assert psnr["test/leaked"] > 25  # only resampling separates the two
    assert psnr["test/new"] < 15


def test_each_input_is_fingerprinted_once_for_all_folds(tmp_path, monkeypatch):
    write_pairs(tmp_path / "low", tmp_path / "high", 12)
    dataset = scan_dataset(tmp_path, fold_count=4)
    images = []

    def record_call(image):
        images.append(image)
        return compute_scene_fingerprint(image)

    monkeypatch.setattr(retrieval, "compute_scene_fingerprint", record_call)
    evaluate_retrieval(dataset, ["psnr"])
    assert len(images) == 12
