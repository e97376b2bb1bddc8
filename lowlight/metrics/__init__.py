"""The scoring protocol: 8-bit rounded RGB, one score per image. docs/scoring.md states it in full."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from lowlight import runtime
from lowlight.errors import InputError, validate_choice
from lowlight.metrics import no_reference, pixel
from lowlight.metrics.base import Metric
from lowlight.metrics.custom import load_custom_metric
from lowlight.ops.conversion import to_array, to_tensor

METRICS = {
    "psnr": Metric("PSNR (dB)", True, 2, "pixel", pixel.compute_psnr),
    "psnr_gt_mean": Metric("GT-mean PSNR (dB)", True, 2, "pixel", pixel.compute_psnr_gt_mean),
    "ssim": Metric("SSIM", True, 3, "pixel", pixel.compute_ssim),
    "ssim_gt_mean": Metric("GT-mean SSIM", True, 3, "pixel", pixel.compute_ssim_gt_mean),
    "lpips_vgg": Metric("LPIPS-VGG", False, 3, "perceptual"),
    "lpips_alex": Metric("LPIPS-Alex", False, 3, "perceptual"),
    "dists": Metric("DISTS", False, 3, "perceptual"),
    "niqe": Metric(
        "NIQE",
        False,
        3,
        "no_reference",
        no_reference.compute_niqe,
        requires_target=False,
        failure_score=no_reference.MAX_NIQE,
    ),
    "mse_exposure": Metric("Exposure MSE", False, 3, "mse"),
    "mse_colour": Metric("Colour cast MSE", False, 3, "mse"),
    "mse_rest": Metric("Remaining MSE", False, 3, "mse"),
}
PIXEL_METRICS = ("psnr", "psnr_gt_mean", "ssim")  # the default set, which defines the columns of stored files
PERCEPTUAL_METRICS, MSE_COMPONENTS, NO_REFERENCE_METRICS = (
    tuple(name for name, metric in METRICS.items() if metric.group == group)
    for group in ("perceptual", "mse", "no_reference")
)


def get_metric(name: str) -> Metric:
    """Return a built-in metric, or import the custom metric `module:function`."""
    if ":" in name:
        return load_custom_metric(name, [metric.label for metric in METRICS.values()])
    validate_choice("metric", name, [*METRICS, "module:function"])
    return METRICS[name]


def resolve_metrics(metric_names: Sequence[str], has_target: bool) -> dict[str, Metric]:
    """Return the metrics by name. Unless `has_target` is true, raise `InputError` if one requires a target."""
    metrics = {name: get_metric(name) for name in metric_names}
    for name, metric in metrics.items():
        if metric.requires_target and not has_target:
            raise InputError(
                f"The metric {name!r} requires a target, and none was given. "
                f"Without one, use {', '.join(NO_REFERENCE_METRICS)} or a custom metric with requires_target = False."
            )
    return metrics


@runtime.translate_out_of_memory(
    "out of memory during scoring; lower the image's resolution, or remove LPIPS and DISTS from 'metrics'"
)
def compute_metrics(
    output: np.ndarray,
    target: np.ndarray | None,
    metric_names: Sequence[str] = PIXEL_METRICS,
    cache_directory: Path | None = None,
) -> dict[str, float]:
    """Score (H, W, 3) `output` against `target`. Both are unsigned integers, or floats from 0 to 1.

    `target` may be None if no metric requires it. `cache_directory`, if given, caches the target's VGG features.
    """
    metrics = resolve_metrics(metric_names, has_target=target is not None)
    if target is not None and output.shape != target.shape:
        raise InputError(
            f"the sizes differ: {output.shape[1]}×{output.shape[0]} and {target.shape[1]}×{target.shape[0]}"
        )
    output_tensor = _quantize_to_tensor(output)
    target_tensor = None if target is None else _quantize_to_tensor(target)
    scores = {}
    for name, metric in metrics.items():
        if metric.function is not None:
            images = (output_tensor, target_tensor) if metric.requires_target else (output_tensor,)
            scores[name] = metric.function(*images)
    if target_tensor is not None:
        scores |= _compute_grouped_metrics(output_tensor, target_tensor, metric_names, cache_directory)
    return {name: scores[name] for name in metric_names}


def _compute_grouped_metrics(
    output: Tensor, target: Tensor, metric_names: Sequence[str], cache_directory: Path | None
) -> dict[str, float]:
    """Compute the MSE components and the perceptual metrics, if requested. Each group shares its computation."""
    scores: dict[str, float] = {}
    if any(name in MSE_COMPONENTS for name in metric_names):
        scores |= pixel.decompose_mse(output, target)
    if perceptual_names := [name for name in metric_names if name in PERCEPTUAL_METRICS]:
        from lowlight.metrics import perceptual

        scores |= perceptual.compute_perceptual_metrics(output, target, perceptual_names, cache_directory)
    return scores


def _quantize_to_tensor(image: np.ndarray) -> Tensor:
    """Round (H, W, 3) `image` to 8 bits and return it as a (1, 3, H, W) tensor from 0 to 1."""
    return to_tensor(image if image.dtype == np.uint8 else to_array(to_tensor(image)))
