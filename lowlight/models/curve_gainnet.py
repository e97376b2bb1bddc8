"""GainNet for photos: one tone curve for the whole image, then GainNet's restorer on the shadows."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lowlight.models.gainnet import BaseGainNet, RestorationUNet, compute_content_weight
from lowlight.models.layers import to_channels_last, validate_positive_integers
from lowlight.models.tone_curve import TonePredictor, apply_tone_curve, get_max_channel, match_gain
from lowlight.ops.batch import Batch, create_thumbnail
from lowlight.ops.color import rgb_to_grayscale
from lowlight.ops.compilation import compile_region
from lowlight.ops.precision import disable_autocast

MAX_COLOR_LEVEL = 0.45  # a brighter input pixel gets no color correction
HALF_COLOR_CHROMA = 0.02 / 255  # the local mean of max − min at which half of a color correction applies


class CurveGainNet(BaseGainNet):
    requires_thumbnails = True

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        validate_positive_integers(width=width)
        self.predictor = TonePredictor()
        self.restorer = RestorationUNet(width)

    def forward(self, images: Tensor) -> Tensor:
        return self.forward_with_tone(images, self.predict_tone(images))

    def predict_tone(self, images: Tensor) -> Tensor:
        with disable_autocast(images.device):
            thumbnail = create_thumbnail(images)
            return self.predictor(thumbnail, compute_content_weight(thumbnail))

    def forward_with_tone(self, images: Tensor, tone: Tensor) -> Tensor:
        return self._apply_tiled(lambda tile: self._restore_tile(tile, tone), images)

    def forward_train(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The predictor learns from the thumbnails alone. The restorer is given the target's brightness."""
        assert batch.thumbnails is not None
        with disable_autocast(batch.inputs.device):
            thumbnail, target_thumbnail = batch.thumbnails.chunk(2, 1)
            tone = self.predictor(thumbnail)
            errors = (apply_tone_curve(thumbnail[..., ::2, ::2], tone) - target_thumbnail[..., ::2, ::2]).abs()
            # A concave loss prefers an exact answer, such as leaving a photo unchanged, to a compromise.
            tone_loss = (errors.mean((1, 2, 3)) + 2e-3).sqrt().mean() / 2
            matched_tone = match_gain(tone, thumbnail, target_thumbnail)
        return self._restore_tile(batch.inputs, matched_tone), {"tone": tone_loss}

    @compile_region
    def _restore_tile(self, images: Tensor, tone: Tensor) -> Tensor:
        height, width = images.shape[2:]
        images = self.pad_to_multiple(images).contiguous()
        curved = apply_tone_curve(images, tone)
        # The input and the gain tell the restorer how much noise to expect.
        log_gain = tone[:, :1, None, None].expand_as(images[:, :1])
        planes = torch.cat([4 * curved - 2, 2 * images, log_gain / 3, torch.ones_like(log_gain)], 1)
        residual = self.restorer(to_channels_last(planes)).float()
        max_channel = get_max_channel(images)
        # Only amplified noise needs removing, so a bright pixel or a well-lit photo keeps its detail and its color.
        shadow_weight = (1 - max_channel).square()
        color_weight = (1 - max_channel / MAX_COLOR_LEVEL).clamp_min(0) * _compute_color_weight(
            max_channel + get_max_channel(-images)
        )
        residual = torch.lerp(rgb_to_grayscale(residual), residual, color_weight)
        gain_weight = 1 - (-tone[:, :1, None, None]).exp()
        return torch.addcmul(curved, residual, shadow_weight * gain_weight)[..., :height, :width]


def _compute_color_weight(chroma: Tensor) -> Tensor:
    """Return weights from 0 to 1 that are 0 where the (N, 1, H, W) `chroma` is 0 for about 20 pixels around."""
    with disable_autocast(chroma.device):
        local_means = F.avg_pool2d(F.avg_pool2d(chroma, 8), 5, 1, 2, count_include_pad=False)
        return F.interpolate(local_means / (local_means + HALF_COLOR_CHROMA), scale_factor=8, mode="bilinear")
