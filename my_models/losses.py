"""An example of a loss term. Name it in a recipe as `losses: {"my_models.losses:compute_color_loss": 0.5}`."""

from torch import Tensor
from torch.nn import functional as F


def compute_color_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return one minus the mean cosine between the RGB vectors of (N, 3, H, W) `outputs` and `targets`."""
    return 1 - F.cosine_similarity(outputs, targets, dim=1, eps=1e-2).mean()
