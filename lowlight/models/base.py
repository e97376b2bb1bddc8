"""The base class of every model: input validation, padding and the training interface."""

from typing import Any

from torch import Tensor, nn

from lowlight.hvi import DEFAULT_K
from lowlight.ops.batch import Batch
from lowlight.ops.padding import pad_to_multiple
from lowlight.ops.validation import validate_image_batch


class EnhancementModel(nn.Module):
    """Map (N, 3, H, W) float RGB images from 0 to 1 to images of the same shape, for any H and W.

    Subclasses implement `forward_padded`.
    """

    size_multiple = 8
    supports_mixup = True
    requires_thumbnails = False  # whether training batches carry thumbnails of the uncropped images
    requires_patches = False  # whether they carry `patch_mosaics`
    # Peak number of activations per input pixel at inference, for the memory estimate.
    activations_per_pixel = 200
    # Set by `build_model`: the name and options that rebuild this model.
    model_config: dict[str, Any]

    @property
    def hvi_k(self) -> Tensor | float:
        """The HVI parameter k that a loss should use, detached from the graph."""
        return DEFAULT_K

    def forward(self, images: Tensor) -> Tensor:
        validate_image_batch(images)
        return self.forward_padded(self.pad_to_multiple(images))[..., : images.shape[2], : images.shape[3]]

    def forward_padded(self, images: Tensor) -> Tensor:
        """Enhance (N, 3, H, W) `images` whose H and W are multiples of `size_multiple`. The output is not clipped."""
        raise NotImplementedError

    def predict_tone(self, images: Tensor) -> Tensor | None:
        """Return the (N, P) tone parameters chosen for (N, 3, H, W) `images`, or None if the model exposes none.

        They hold no position, so they apply to any image, and a weighted mean of several rows is a valid row.
        """
        return None

    def forward_with_tone(self, images: Tensor, tone: Tensor) -> Tensor:
        """Enhance (N, 3, H, W) `images` with the (N, P) parameters `tone`, in place of their own `predict_tone`."""
        raise NotImplementedError

    def forward_train(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """Return the (N, 3, H, W) outputs for `batch`, and the model's auxiliary scalar losses by name."""
        return self(batch.inputs), {}

    def pad_to_multiple(self, images: Tensor) -> Tensor:
        """Pad the bottom and right of (N, C, H, W) `images` to multiples of `size_multiple`."""
        return pad_to_multiple(images, self.size_multiple)
