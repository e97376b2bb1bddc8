"""Examples of custom metrics. docs/scoring.md lists their optional attributes."""

from torch import Tensor


def compute_mae(output: Tensor, target: Tensor) -> float:
    """Return the mean absolute error of (1, 3, H, W) `output` against `target`, both from 0 to 1."""
    return (output - target).abs().mean().item()


compute_mae.label = "MAE"
compute_mae.higher_is_better = False
compute_mae.decimals = 4


def compute_clipped_share(output: Tensor) -> float:
    """Return the share of the pixels of (1, 3, H, W) `output` that have a saturated channel."""
    return (output == 1).any(1).float().mean().item()


compute_clipped_share.label = "Clipped share"
compute_clipped_share.higher_is_better = False
compute_clipped_share.requires_target = False
