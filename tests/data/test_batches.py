from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import create_test_image, save_image

from lowlight import prs
from lowlight.config.components import BatchConfig
from lowlight.config.recipe import Recipe
from lowlight.data import crops
from lowlight.data import dataset as dataset_module
from lowlight.data.batches import BatchGenerator
from lowlight.data.dataset import Dataset
from lowlight.ops.conversion import to_tensor

MIXED_SIZES = [(20, 50), (90, 17), (64, 64), (33, 35), (70, 70), (40, 90)]


def create_dataset(directory, image_sizes, input_divisor):
    for index, size in enumerate(image_sizes):
        save_image(directory / "low" / f"{index}.png", create_test_image(index, size) // input_divisor)
        save_image(directory / "high" / f"{index}.png", create_test_image(index, size))
    return Dataset.from_directory("own", directory, directory / ".cache")


def test_dataset_above_cache_limit_gives_equal_batches(dataset, monkeypatch):
    config = Recipe(steps=1, crop=16, batch=16).batch_config
    expected = BatchGenerator(dataset, config)[0]
    monkeypatch.setattr(dataset_module, "MAX_CACHE_BYTES", 20_000)
    bounded_dataset = Dataset(dataset.root, dataset.cache_directory, dataset.pairs)
    assert torch.equal(BatchGenerator(bounded_dataset, config)[0].targets, expected.targets)
    assert 0 < sum(pixels.nbytes for pixels in bounded_dataset._pixel_cache.values()) <= 20_000


def test_mixed_sizes_and_images_smaller_than_crop_give_aligned_crops(tmp_path):
    dataset = create_dataset(tmp_path, MIXED_SIZES, input_divisor=1)
    config = Recipe(steps=1, crop=64, prs=0.5, mixup=1).batch_config
    batch = BatchGenerator(dataset, config, with_thumbnails=True)[0]
    assert batch.inputs.shape == (8, 3, 64, 64)
    assert torch.equal(batch.inputs, batch.targets)


def test_prs_reorders_input_and_target_of_half_the_pairs_and_changes_no_other_crop(tmp_path):
    dataset = create_dataset(tmp_path, [(32, 32)] * 6, input_divisor=6)
    config = Recipe(steps=1, batch=400, crop=32, augment="none").batch_config
    base_batch = BatchGenerator(dataset, config)[0]
    prs_batch = BatchGenerator(dataset, replace(config, prs_probability=0.5))[0]
    is_changed = (base_batch.targets != prs_batch.targets).flatten(1).any(1)
    assert 0.42 < is_changed.float().mean() < 0.58
    for base_images, actual in (base_batch.inputs, prs_batch.inputs), (base_batch.targets, prs_batch.targets):
        assert torch.equal(actual, torch.where(is_changed[:, None, None, None], prs.reorder(base_images), base_images))
    training_targets = [to_tensor(dataset.load_pair(pair)[1])[0] for pair in dataset.get_split("train")]
    for crop in base_batch.targets:
        assert any(torch.equal(crop, target) for target in training_targets)


@pytest.mark.parametrize("step", range(3))
def test_mixup_blends_inputs_and_targets_with_one_beta_weight_and_permutation(dataset, step):
    config = Recipe(steps=1, seed=5, crop=16, mixup=1).batch_config
    base_batch = BatchGenerator(dataset, replace(config, mixup_probability=0))[step]
    actual = BatchGenerator(dataset, config)[step]
    rng = np.random.default_rng([5, 1, step])
    rng.random()  # decides whether the batch is mixed
    weight = rng.beta(1.2, 1.2)
    permutation = rng.permutation(8)
    for base_images, actual_images in (base_batch.inputs, actual.inputs), (base_batch.targets, actual.targets):
        expected = np.average([base_images.numpy(), base_images.numpy()[permutation]], 0, [weight, 1 - weight])
        np.testing.assert_allclose(actual_images.numpy(), expected, atol=2e-7, rtol=0)  # float32 rounding


def test_mixup_probability_is_the_fraction_of_mixed_batches(dataset):
    config = BatchConfig(batch_size=8, crop_size=16)
    base_generator = BatchGenerator(dataset, config)
    mixup_generator = BatchGenerator(dataset, replace(config, mixup_probability=0.25))
    is_mixed = [not torch.equal(mixup_generator[step].targets, base_generator[step].targets) for step in range(200)]
    assert np.mean(is_mixed) == pytest.approx(0.25, abs=0.09)  # three standard errors


def test_device_cropper_matches_host_cropper(tmp_path):
    dataset = create_dataset(tmp_path, MIXED_SIZES, input_divisor=3)
    config = Recipe(steps=1, crop=32, prs=0.5, mixup=0.5).batch_config
    host_generator = BatchGenerator(dataset, config)
    device_generator = BatchGenerator(dataset, config)
    device_generator.cropper = crops.DeviceCropper(dataset, device_generator.pairs, torch.device("cpu"))
    for step in range(8):
        assert torch.equal(device_generator[step].inputs, host_generator[step].inputs)
        assert torch.equal(device_generator[step].targets, host_generator[step].targets)


@pytest.mark.parametrize(("free_bytes", "should_use_device"), [(10**9, True), (10**5, False)])
def test_device_cropper_is_used_only_if_pixels_fit(dataset, monkeypatch, free_bytes, should_use_device):
    device_cropper = object()
    monkeypatch.setattr(crops.runtime, "get_available_memory", lambda device: free_bytes)
    monkeypatch.setattr(crops, "DeviceCropper", lambda *_: device_cropper)
    cropper = crops.create_cropper(dataset, dataset.pairs, torch.device("cuda"))
    assert (cropper is device_cropper) == should_use_device


def test_patch_mosaics_hold_aligned_adjacent_pixels_and_change_no_crop(tmp_path):
    rows, columns = np.indices((120, 200), np.uint8)
    for index in range(6):  # each pixel stores its position and its image
        target = np.dstack([rows, columns, np.full_like(rows, 40 * index)])
        save_image(tmp_path / "train" / "high" / f"{index}.png", target)
        save_image(tmp_path / "train" / "low" / f"{index}.png", 255 - target)
    dataset = Dataset.from_directory("own", tmp_path, tmp_path / ".cache", validation_share=0)
    config = BatchConfig(batch_size=8, crop_size=16)
    batch = BatchGenerator(dataset, config, with_patches=True)[3]
    assert torch.equal(batch.targets, BatchGenerator(dataset, config)[3].targets)
    inputs, targets = (255 * batch.patch_mosaics).round().chunk(2, 2)
    assert torch.equal(inputs, 255 - targets)
    assert torch.equal(targets[:, 0, 2, 0, 0], (255 * batch.targets[:, 2, 0, 0]).round())
    for indices, length in (targets[:, :, 0, :, 0], 120), (targets[:, :, 1, 0], 200):
        assert torch.equal(indices[..., 1::2], indices[..., ::2] + 1)
        fractions = (indices.amax(2) - indices.amin(2)) / length
        assert fractions[:, 0].min() > 0.85
        assert fractions[:, 1:].min() < 0.2 < 0.8 < fractions[:, 1:].max()
