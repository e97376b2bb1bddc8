"""LPIPS (Zhang et al., 2018) and DISTS (Ding et al., 2020), at the image's own size, in float32.

LPIPS-VGG and DISTS use the same VGG16 but pool differently, so they share its first stage and go through the rest
as one batch of two. Their learned weights come from the `lpips` and `torchmetrics` packages.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F

from lowlight import runtime
from lowlight.errors import InputError
from lowlight.files import write_file_atomically
from lowlight.ops import vgg

MIN_SIDE_LENGTH = 32
MAX_PIXELS = 4_200_000  # about 8 GB of features
MAX_CACHE_BYTES = 4 * 2**30


@torch.inference_mode()
@runtime.disable_tf32()
def compute_perceptual_metrics(
    output: Tensor, target: Tensor, metric_names: Sequence[str], cache_directory: Path | None
) -> dict[str, float]:
    """Return the scores in `metric_names` of (1, 3, H, W) `output` against `target`, both from 0 to 1."""
    height, width = output.shape[-2:]
    if min(height, width) < MIN_SIDE_LENGTH or height * width > MAX_PIXELS:
        raise InputError(
            f"LPIPS and DISTS need sides of at least {MIN_SIDE_LENGTH} pixels and at most 4 megapixels, "
            f"got {width}×{height}"
        )
    scores = {}
    if "lpips_alex" in metric_names:
        scores["lpips_alex"] = _load_lpips_alex()(output, target, normalize=True).item()
    vgg_metric_names = [name for name in ("lpips_vgg", "dists") if name in metric_names]
    if vgg_metric_names:
        output_features = _extract_features(output, vgg_metric_names)
        target_features = _load_target_features(target, vgg_metric_names, cache_directory)
        for index, name in enumerate(vgg_metric_names):
            # The first stage is a batch of one, shared by both.
            pairs = [
                (x[index % len(x)], y[index % len(y)]) for x, y in zip(output_features, target_features, strict=True)
            ]
            images = output[0].permute(1, 2, 0), target[0].permute(1, 2, 0)
            scores[name] = _compute_lpips(pairs) if name == "lpips_vgg" else _compute_dists([images, *pairs])
    return scores


def download_metric_weights(metric_names: Sequence[str]) -> list[str]:
    """Download the backbones of the perceptual metrics among `metric_names`, and return where they are cached."""
    paths = [vgg.download_weights("vgg16")] if {"lpips_vgg", "dists"} & set(metric_names) else []
    if "lpips_alex" in metric_names:
        _load_lpips_alex()
        paths.append(torch.hub.get_dir())
    return paths


def _extract_features(image: Tensor, metric_names: Sequence[str]) -> list[list[Tensor]]:
    """Return each stage's (H, W, C) features, one tensor per pooling, rounded to float16 as the cache stores them."""
    pools: dict[str, Any] = {"lpips_vgg": lambda x: F.max_pool2d(x, 2), "dists": _apply_l2_pooling}
    streams = [vgg.normalize_images(image).to(runtime.get_default_device())]
    stages = []
    for depth, stage in enumerate(_load_vgg_stages()):
        if depth:
            streams = [pools[name](streams[index % len(streams)]) for index, name in enumerate(metric_names)]
        # The two poolings round an odd size differently, and unequal sizes cannot be one batch.
        batches = [torch.cat(streams)] if streams[0].shape == streams[-1].shape else streams
        streams = [features for batch in batches for features in stage(batch).relu_().split(1)]
        stages.append([stream[0].permute(1, 2, 0).half().cpu() for stream in streams])
    return stages


def _load_target_features(
    target: Tensor, metric_names: Sequence[str], cache_directory: Path | None
) -> list[list[Tensor]]:
    if cache_directory is None:
        return _extract_features(target, metric_names)
    revision = vgg.get_hub_file("vgg16").resolve_revision()
    key = hashlib.sha256(f"{revision}{target.shape}{metric_names}".encode() + target.numpy().tobytes()).hexdigest()[:24]
    cache_path = cache_directory / f"{key}.safetensors"
    with suppress(FileNotFoundError, SafetensorError):  # a missing, empty or truncated file is rebuilt
        cached_features = load_file(cache_path)
        return [
            [cached_features[name] for name in sorted(cached_features) if name[0] == str(depth)] for depth in range(5)
        ]
    stages = _extract_features(target, metric_names)
    if sum(cached_path.stat().st_size for cached_path in cache_directory.glob("*.safetensors")) < MAX_CACHE_BYTES:
        with write_file_atomically(cache_path) as temporary_path:
            save_file(
                {
                    f"{depth}.{index}": tensor.contiguous()
                    for depth, stage in enumerate(stages)
                    for index, tensor in enumerate(stage)
                },
                temporary_path,
            )
    return stages


def _apply_l2_pooling(features: Tensor) -> Tensor:
    taps = features.new_tensor([0.25, 0.5, 0.25])
    kernel = taps.outer(taps).expand(features.shape[1], 1, 3, 3)
    return F.conv2d(features.square(), kernel, stride=2, padding=1, groups=features.shape[1]).add_(1e-12).sqrt_()


def _compute_lpips(stages: list[tuple[Tensor, Tensor]]) -> float:
    weights = _load_package_weights("lpips", "lpips/weights/v0.1/vgg.pth")
    total = 0.0
    for depth, stage in enumerate(stages):
        x, y = (F.normalize(features.float(), dim=-1, eps=1e-10) for features in stage)
        total += (x.sub_(y).square_().mean(1).mean(0) @ weights[f"lin{depth}.model.1.weight"].flatten()).item()
    return total


def _compute_dists(stages: list[tuple[Tensor, Tensor]]) -> float:
    weights = _load_package_weights("torchmetrics", "torchmetrics/functional/image/dists_models/weights.pt")
    textures = []
    structures = []
    for stage in stages:
        x, y = (features.to(torch.float32, copy=True) for features in stage)
        mean_x = x.mean(1).mean(0)
        mean_y = y.mean(1).mean(0)
        x = x.sub_(mean_x)
        y = y.sub_(mean_y)
        covariance = (x * y).mean(1).mean(0)
        variances = x.square_().add_(y.square_()).mean(1).mean(0)
        textures.append((2 * mean_x * mean_y + 1e-6) / (mean_x**2 + mean_y**2 + 1e-6))
        structures.append((2 * covariance + 1e-6) / (variances + 1e-6))
    term_weights = torch.cat([weights["alpha"].flatten(), weights["beta"].flatten()])
    return ((1 - torch.cat(textures + structures)) @ term_weights / term_weights.sum()).item()


@cache
def _load_vgg_stages() -> nn.ModuleList:
    return vgg.load_stages("vgg16", 5).to(runtime.get_default_device())


@cache
def _load_package_weights(package: str, filename: str) -> dict[str, Tensor]:
    """Load a weights file that an installed dependency ships, and that is therefore as trusted as its code.

    These files predate PyTorch's zip format, which `weights_only=True` requires in PyTorch 2.16.
    """
    return torch.load(str(distribution(package).locate_file(filename)), "cpu", weights_only=False)


@cache
def _load_lpips_alex() -> nn.Module:
    import lpips

    try:
        # `pretrained` covers only the linear layers, whose file `lpips` cannot load under PyTorch 2.16.
        model = lpips.LPIPS(net="alex", pretrained=False, verbose=False)
    except OSError as error:
        raise InputError(
            f"lpips_alex needs torchvision's AlexNet weights, which could not be downloaded ({error}). "
            "lpips_vgg has a different scale, so it is not used instead"
        ) from error
    model.load_state_dict(_load_package_weights("lpips", "lpips/weights/v0.1/alex.pth"), strict=False)
    return model
