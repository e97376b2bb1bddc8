from functools import partial
from unittest.mock import Mock

import lpips
import numpy as np
import pytest
import torch
import torchvision
from helpers import create_test_image
from safetensors.torch import load_file
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from torchmetrics.functional.image import deep_image_structure_and_texture_similarity

from lowlight.data.synthetic import load_sample_image, simulate_low_light
from lowlight.errors import InputError
from lowlight.metrics import METRICS, MSE_COMPONENTS, Metric, compute_metrics, perceptual
from lowlight.ops import vgg
from lowlight.ops.conversion import to_array, to_tensor


def create_image_pair(height, width):
    target = load_sample_image("coffee")[..., :height, :width]
    return to_array(simulate_low_light(target, 2)), to_array(target)


@pytest.mark.parametrize("size", [(11, 11), (57, 83), (400, 600)])
def test_psnr_and_ssim_agree_with_scikit_image(size):
    output, target = create_image_pair(*size)
    actual = compute_metrics(output, target)
    assert actual["psnr"] == pytest.approx(peak_signal_noise_ratio(target, output), abs=1e-4)
    expected = structural_similarity(output, target, channel_axis=2, gaussian_weights=True, use_sample_covariance=False)
    assert actual["ssim"] == pytest.approx(expected, abs=1e-4)
    luma = [0.299, 0.587, 0.114]
    scaled = (output * (target @ luma).mean() / (output @ luma).mean()).clip(0, 255)
    assert actual["psnr_gt_mean"] == pytest.approx(
        peak_signal_noise_ratio(1.0 * target, scaled, data_range=255), abs=1e-3
    )
    expected = structural_similarity(
        scaled, 1.0 * target, data_range=255, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert compute_metrics(output, target, ["ssim_gt_mean"])["ssim_gt_mean"] == pytest.approx(expected, abs=1e-4)


def test_default_metrics_are_the_columns_of_stored_files():
    assert list(compute_metrics(*create_image_pair(16, 16))) == ["psnr", "psnr_gt_mean", "ssim"]


@pytest.mark.parametrize("metric_name", ["psnr", "ssim_gt_mean", "dists", "mse_rest"])
def test_missing_target_raises(metric_name):
    with pytest.raises(InputError, match=f"'{metric_name}' requires a target"):
        compute_metrics(create_test_image(0), None, ["niqe", metric_name])


def call_with_full_unpickling(function, *arguments, **options):
    """The reference packages' own weights files do not load with `weights_only=True`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch, "load", partial(torch.load, weights_only=False))
        return function(*arguments, **options)


def test_lpips_alex_agrees_with_its_package(monkeypatch):
    backbone = torchvision.models.AlexNet()  # random weights, so that the test needs no download
    monkeypatch.setattr("torchvision.models.alexnet", lambda *_, **__: backbone)
    # Keep this backbone out of the cache.
    monkeypatch.setattr(perceptual, "_load_lpips_alex", perceptual._load_lpips_alex.__wrapped__)
    output, target = create_image_pair(64, 96)
    reference = call_with_full_unpickling(lpips.LPIPS, net="alex", verbose=False)
    expected = reference(to_tensor(output), to_tensor(target), normalize=True).item()
    assert compute_metrics(output, target, ["lpips_alex"])["lpips_alex"] == pytest.approx(expected, rel=1e-4)


def test_lpips_and_dists_agree_with_their_packages(monkeypatch, tmp_path):
    backbone = torchvision.models.VGG(
        torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"]), init_weights=False
    )
    backbone.load_state_dict(
        {key: tensor for key, tensor in load_file(vgg.download_weights("vgg16")).items() if "features" in key}, False
    )
    for name in "torchvision.models.vgg16", "torchmetrics.functional.image.dists.vgg16":
        monkeypatch.setattr(name, lambda *_, **__: backbone)
    for size in (64, 96), (75, 101):
        output, target = create_image_pair(*size)
        x = to_tensor(output)
        y = to_tensor(target)
        expected = {
            "lpips_vgg": call_with_full_unpickling(lpips.LPIPS, net="vgg", verbose=False)(x, y, normalize=True).item(),
            "dists": call_with_full_unpickling(deep_image_structure_and_texture_similarity, x, y).item(),
        }
        assert compute_metrics(output, target, list(expected), tmp_path) == pytest.approx(expected, abs=2e-4)
        for name, value in expected.items():
            assert compute_metrics(output, target, [name])[name] == pytest.approx(value, abs=2e-4)


@pytest.mark.parametrize("kept_bytes", [0, 5000])
def test_truncated_feature_cache_file_is_rebuilt(kept_bytes, tmp_path):
    output, target = create_image_pair(32, 32)
    compute_metrics(output, target, ["dists"], tmp_path)
    (cache_path,) = tmp_path.iterdir()
    expected_content = cache_path.read_bytes()
    cache_path.write_bytes(expected_content[:kept_bytes])
    compute_metrics(output, target, ["dists"], tmp_path)
    assert cache_path.read_bytes() == expected_content


def test_target_features_are_computed_once(monkeypatch, tmp_path):
    extract_features = Mock(wraps=perceptual._extract_features)
    monkeypatch.setattr(perceptual, "_extract_features", extract_features)
    first, second = (compute_metrics(*create_image_pair(48, 48), ["lpips_vgg", "dists"], tmp_path) for _ in range(2))
    assert first == second
    assert extract_features.call_count == 3


def test_missing_backbone_raises_without_fallback(monkeypatch):
    monkeypatch.setattr("torchvision.models.alexnet", Mock(side_effect=OSError("no network")))
    monkeypatch.setattr(perceptual, "_load_lpips_alex", perceptual._load_lpips_alex.__wrapped__)
    with pytest.raises(InputError, match="lpips_alex needs"):
        compute_metrics(*create_image_pair(48, 48), ["lpips_alex"])


def test_metric_added_to_table_is_computed(monkeypatch):
    metric = Metric("Maximum error", False, 3, "pixel", lambda output, target: (output - target).abs().max().item())
    monkeypatch.setitem(METRICS, "max_error", metric)
    scores = compute_metrics(np.full((4, 4, 3), 9, np.uint8), np.full((4, 4, 3), 10, np.uint8), ["max_error"])
    assert scores["max_error"] == pytest.approx(1 / 255, abs=1e-6)


def test_mse_components_sum_to_mse_and_identify_cause():
    target = create_test_image(0)
    noisy = (target + np.random.default_rng(0).normal(0, 8, target.shape)).clip(0, 255).astype(np.uint8)
    for output, cause in (
        (target // 2, "mse_exposure"),
        ((target * [0.7, 1, 1]).astype(np.uint8), "mse_colour"),
        (noisy, "mse_rest"),
    ):
        components = compute_metrics(output, target, MSE_COMPONENTS)
        assert sum(components.values()) == pytest.approx(np.square(output / 255 - target / 255).mean(), rel=1e-4)
        assert max(components, key=components.get) == cause
