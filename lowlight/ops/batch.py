"""The training batch, which data produces and models consume."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lowlight import runtime
from lowlight.ops.resizing import resize_antialiased

THUMBNAIL_SIZE = 64
PATCH_SIZE = 2


@dataclass
class Batch:
    """Hold (N, 3, H, W) float inputs and targets from 0 to 1."""

    inputs: Tensor
    targets: Tensor
    # For models with `requires_thumbnails`: thumbnails of input and target as (N, 6, 64, 64), and where in
    # them each pixel of the crop lies, as (N, 2, H, W) of x and y from −1 to 1.
    thumbnails: Tensor | None = None
    sampling_grid: Tensor | None = None
    # For models with `requires_patches`: mosaics of 2×2 patches of input and target, as (N, windows, 6, 32, 32).
    # Window 0 is the uncropped image. Each other one is a random part of a random training pair.
    patch_mosaics: Tensor | None = None

    def get_shard(self, rank: int, world_size: int, device: torch.device) -> "Batch":
        """Return the part of the batch that belongs to process `rank`, on `device`."""
        shards = {name: tensor.chunk(world_size)[rank] for name, tensor in vars(self).items() if tensor is not None}
        return Batch(**{name: runtime.copy_to_device(shard, device) for name, shard in shards.items()})


def create_thumbnail(images: Tensor) -> Tensor:
    """Resize (N, C, H, W) float `images` to (N, C, 64, 64), with antialiasing."""
    return resize_antialiased(images, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), "bilinear")


def create_patch_mosaic(images: Tensor, patch_count: int) -> Tensor:
    """Return `patch_count`² evenly spaced 2×2 patches of (N, C, H, W) `images`, side by side.

    Unlike a thumbnail, the mosaic keeps the distribution of levels, the noise and the finest contrast.
    """
    positions = torch.arange(PATCH_SIZE * patch_count, device=images.device)
    for dim in 2, 3:
        length = images.shape[dim]
        starts = (2 * (positions // PATCH_SIZE) + 1) * (length - 1) // (2 * patch_count)
        images = images.index_select(dim, starts + positions % PATCH_SIZE * torch.sym_min(length - 1, 1))
    return images
