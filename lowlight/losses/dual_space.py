"""HVI-FourNet's loss (its Eqs. 12 to 14), with the terms as CIDNet defines them:

    L = ℓ(sRGB) + hvi · ℓ(HVI)      ℓ = l1 · L1 + edge · Edge + perceptual · VGG + ssim · (1 − SSIM)

With only `l1` it is Retinexformer's loss. A term whose weight is 0 is neither loaded nor computed.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lowlight.hvi import rgb_to_hvi
from lowlight.ops import vgg
from lowlight.ops.compilation import compile_region
from lowlight.ops.padding import pad_replicate
from lowlight.ops.ssim import apply_separable_filter, compute_ssim_map


@compile_region
def _append_hvi(outputs: Tensor, targets: Tensor, k: Tensor | float) -> tuple[Tensor, Tensor]:
    return torch.cat([outputs, rgb_to_hvi(outputs, k)]), torch.cat([targets, rgb_to_hvi(targets, k)])


def _compute_image_means(values: Tensor) -> Tensor:
    return values.mean((1, 2, 3), dtype=torch.promote_types(values.dtype, torch.float32))


class DualSpaceLoss(nn.Module):
    gaussian_kernel: Tensor

    def __init__(
        self,
        term_weights: Mapping[str, float],
        hvi_weight: float = 0,
        vgg_name: str = "vgg16",
        dtype: torch.dtype = torch.float32,
    ) -> None:
        """Load VGG in `dtype` if it is needed. A term that `term_weights` omits has the weight 0."""
        super().__init__()
        self.term_weights = term_weights
        self.hvi_weight = hvi_weight
        self.dtype = dtype
        self.vgg_stages = vgg.load_stages(vgg_name, 4).to(dtype) if term_weights.get("perceptual") else nn.ModuleList()
        self.register_buffer("gaussian_kernel", torch.tensor([0.05, 0.25, 0.4, 0.25, 0.05]))

    def forward(self, outputs: Tensor, targets: Tensor, hvi_k: Tensor | float) -> dict[str, Tensor]:
        """Return each weighted scalar term, summed over sRGB and HVI, for float32 (N, 3, H, W) images in [0, 1]."""
        if self.hvi_weight:  # one batch holds both color spaces
            outputs, targets = _append_hvi(outputs, targets, hvi_k)
        term_functions: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
            "l1": self.compute_l1_loss,
            "edge": self.compute_edge_loss,
            "perceptual": self.compute_perceptual_loss,
            "ssim": self.compute_ssim_loss,
        }
        terms = {}
        for name, compute_term in term_functions.items():
            if term_weight := self.term_weights.get(name):
                terms[name] = term_weight * self._sum_color_spaces(compute_term(outputs, targets))
        return terms

    def _sum_color_spaces(self, image_losses: Tensor) -> Tensor:
        if not self.hvi_weight:
            return image_losses.mean()
        rgb_loss, hvi_loss = image_losses.view(2, -1).mean(1)
        return rgb_loss + self.hvi_weight * hvi_loss

    @staticmethod
    @compile_region
    def compute_l1_loss(outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the (N,) loss of each image, as every term does."""
        return _compute_image_means((outputs - targets).abs())

    @compile_region
    def compute_edge_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the mean squared difference of the first level of the Laplacian pyramid."""
        difference = outputs - targets  # the pyramid is linear, so one pass over the difference suffices
        upsampled = torch.zeros_like(difference)
        upsampled[..., ::2, ::2] = 4 * self._apply_gaussian_blur(difference)[..., ::2, ::2]
        return _compute_image_means((difference - self._apply_gaussian_blur(upsampled)).square())

    @compile_region
    def compute_perceptual_loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Return the sum of the mean squared differences of VGG's first four stages, each before its last ReLU."""
        output_features = vgg.normalize_images((outputs + 1) / 2).to(self.dtype)
        target_features = vgg.normalize_images((targets + 1) / 2).to(self.dtype)
        stage_losses = []
        for index, stage in enumerate(self.vgg_stages):
            if index:
                output_features = F.max_pool2d(output_features, 2).relu_()
                target_features = F.max_pool2d(target_features, 2).relu_()
            output_features = stage(output_features)
            target_features = stage(target_features)
            # The gradient of a mean is contiguous, so this view keeps the backward pass channels-last.
            differences = (output_features - target_features).permute(0, 2, 3, 1)
            stage_losses.append(_compute_image_means(differences.square()))
        return torch.stack(stage_losses).sum(0)

    @staticmethod
    @compile_region
    def compute_ssim_loss(outputs: Tensor, targets: Tensor) -> Tensor:
        return 1 - _compute_image_means(compute_ssim_map(outputs, targets))

    def _apply_gaussian_blur(self, images: Tensor) -> Tensor:
        return apply_separable_filter(pad_replicate(images, (2, 2, 2, 2)), self.gaussian_kernel)
