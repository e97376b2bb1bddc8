"""One tone curve for a whole photo, and the network that chooses it from the statistics of a thumbnail.

The curve maps each pixel by its own value alone, so it makes no halo, and it keeps neutral colors neutral. A tone is a
row of five numbers: the log gain in linear light, the share of the output range that is reserved for highlights, the
log contrast, the relative change of saturation, and the log of a further gain on the darkest tones.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lowlight.ops.color import rgb_to_grayscale
from lowlight.ops.compilation import compile_region

MAX_LOG_GAIN = 10 * math.log(2)
GAIN_CANDIDATE_COUNT = 17
TOE_OFFSET = 0.02  # (x + 0.02)² approximates sRGB's decoding, with its linear toe, and needs no power function
MIN_HIGHLIGHT_SHARE, HIGHLIGHT_SHARE_RANGE = 0.04, 0.46
MAX_LOG_SHADOW_GAIN = 1.5  # above 1.9, with the lowest contrast, the curve would not be monotonic
HISTOGRAM_LEVELS = (1.5, 3, 6, 12, 22, 36, 56, 82, 112, 146, 182, 216)  # of 255
CLIPPED_RANGE = 0.9, 0.98  # over which a thumbnail's pixel loses its weight
TRAINING_JITTER = 0.07
MIN_PIXEL_WEIGHT = 0.002  # so that a white image has a histogram


def get_max_channel(images: Tensor) -> Tensor:
    """Return the (N, 1, H, W) maximum of the channels. It is faster than `amax` on planar images."""
    return torch.maximum(torch.maximum(images[:, :1], images[:, 1:2]), images[:, 2:])


def apply_odds_ratio(values: Tensor, odds_ratio: Tensor) -> Tensor:
    """Multiply the odds of `values`, which are from 0 to 1, by `odds_ratio`. Both ends are fixed points."""
    return values * odds_ratio / (1 + values * (odds_ratio - 1))


def apply_tone_curve(images: Tensor, tone: Tensor) -> Tensor:
    """Apply the (N, 5) `tone` to (N, 3, H, W) `images` from 0 to 1. Black and white are fixed points."""
    log_gain, highlight_share, log_contrast, saturation_change, log_shadow_gain = tone[..., None, None].split(1, 1)
    gain = log_gain.exp()
    light = _decode_light(images)
    shoulder = (1 + (gain**4 - 1) * get_max_channel(light).square().square()).sqrt().rsqrt()
    amplified = torch.lerp(_encode_light(light * (gain * shoulder)), images, highlight_share)
    odds_ratio = (log_contrast * (2 * amplified - 1) + log_shadow_gain * (1 - amplified).square().square()).exp()
    curved = apply_odds_ratio(amplified, odds_ratio)
    return curved + saturation_change * (curved - rgb_to_grayscale(curved))


def _decode_light(values: Tensor) -> Tensor:
    return values * (values + 2 * TOE_OFFSET) / (1 + 2 * TOE_OFFSET)


def _encode_light(light: Tensor) -> Tensor:
    return (light * (1 + 2 * TOE_OFFSET) + TOE_OFFSET**2).sqrt() - TOE_OFFSET


@torch.no_grad()
def match_gain(tone: Tensor, thumbnail: Tensor, target_thumbnail: Tensor) -> Tensor:
    """Return `tone` with the gain that gives the (N, 3, 64, 64) `thumbnail` the mean of `target_thumbnail`."""
    log_gains = torch.linspace(0, MAX_LOG_GAIN, GAIN_CANDIDATE_COUNT, device=tone.device)
    candidates = torch.cat(
        [log_gains.repeat(len(tone))[:, None], tone[:, 1:].repeat_interleave(GAIN_CANDIDATE_COUNT, 0)], 1
    )
    samples, target_samples = thumbnail[..., 1::3, 1::3], target_thumbnail[..., 1::3, 1::3]
    means = apply_tone_curve(samples.repeat_interleave(GAIN_CANDIDATE_COUNT, 0), candidates).mean((1, 2, 3))
    means = means.view(len(tone), -1)
    # The mean rises with the gain, so the inverse of its interpolant is the sum of the intervals' covered fractions.
    fractions = (target_samples.mean((1, 2, 3))[:, None] - means[:, :-1]) / means.diff().clamp_min(1e-6)
    return torch.cat([fractions.clamp(0, 1).mean(1, keepdim=True) * MAX_LOG_GAIN, tone[:, 1:]], 1)


class TonePredictor(nn.Module):
    """Predict the (N, 5) tone of a (N, 3, 64, 64) thumbnail."""

    log_levels: Tensor

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.register_buffer("log_levels", _to_log_level(torch.tensor(HISTOGRAM_LEVELS) / 255), False)
        feature_count = 3 * len(HISTOGRAM_LEVELS) + 9
        self.hidden = nn.Sequential(nn.Linear(feature_count, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.head = nn.Linear(width, 6)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    @compile_region
    def forward(self, thumbnail: Tensor, strength: Tensor | float = 1) -> Tensor:
        """`strength`, a number or (N,), scales the tone from the identity at 0."""
        level, features = self._compute_statistics(thumbnail)
        if self.training:  # exact statistics would identify a scene
            features = features + TRAINING_JITTER * torch.randn_like(features)
        log_target, amount_logit, share_logit, *shape_logits = self.head(self.hidden(features)).unbind(1)
        amount = amount_logit.sigmoid() * strength
        full_log_gain = 2 * (log_target - 1) - _decode_light(level).log()
        log_gain = (amount * F.softplus(full_log_gain, 4)).clamp_max(MAX_LOG_GAIN)
        highlight_share = MIN_HIGHLIGHT_SHARE + HIGHLIGHT_SHARE_RANGE * (share_logit - 1).sigmoid()
        contrast, saturation, shadows = (amount * logit.tanh() for logit in shape_logits)
        return torch.stack([log_gain, highlight_share, contrast, saturation / 2, MAX_LOG_SHADOW_GAIN * shadows], 1)

    def _compute_statistics(self, thumbnail: Tensor) -> tuple[Tensor, Tensor]:
        """Return the (N,) typical level and the (N, features) statistics of the pixels that are not clipped."""
        # A lamp or a white border says nothing of the exposure. Nor do its neighbors, which resizing mixes with it.
        # The edge is left out, because resizing turns a thin border gray.
        start, end = CLIPPED_RANGE
        local_maxima = F.max_pool2d(get_max_channel(thumbnail), 5, 2)
        weights = ((end - local_maxima) / (end - start)).clamp(MIN_PIXEL_WEIGHT, 1)
        weights = weights / weights.sum((2, 3), keepdim=True)

        def compute_mean(planes: Tensor) -> Tensor:
            return (planes * weights).sum((2, 3))

        samples = thumbnail[..., 2:-2:2, 2:-2:2].contiguous()
        max_channel, min_channel = get_max_channel(samples), -get_max_channel(-samples)
        # Smooth cumulative histograms, because a quantile jumps when a bright object grows past it.
        bright_shares, neutral_shares = (
            compute_mean((8 * (_to_log_level(plane) - self.log_levels[:, None, None])).sigmoid())
            for plane in (max_channel, min_channel)
        )
        channel_means = compute_mean(samples) + 2e-3
        # Detail in the shadows under a smooth bright region distinguishes backlight from a low-key photo.
        log_plane = (get_max_channel(thumbnail) + 0.01).log()
        log_samples = log_plane[..., 2:-2:2, 2:-2:2]
        slopes = (log_plane[..., 3:-1:2, 2:-2:2] - log_samples).abs() + (
            log_plane[..., 2:-2:2, 3:-1:2] - log_samples
        ).abs()
        is_textured, is_edge = (slopes / 0.1).tanh(), (slopes / 0.4).tanh()
        is_dark, is_bright = (30 * (0.15 - max_channel)).sigmoid(), (30 * (max_channel - 0.6)).sigmoid()
        level = compute_mean(log_samples).exp()
        features = [
            4 * compute_mean(torch.cat([is_textured / 2, is_edge, is_textured * is_dark, is_textured * is_bright], 1))
            - 1,
            2 * bright_shares - 1,
            (bright_shares + 0.02).log() / 2 + 1,
            2 * neutral_shares - 1,
            _to_log_level(level) / 2 + 1,
            4 * compute_mean((max_channel - min_channel) / (max_channel + 0.02)) - 1,
            2 * (channel_means / channel_means.mean(1, keepdim=True)).log(),
        ]
        return level[:, 0], torch.cat(features, 1)


def _to_log_level(values: Tensor) -> Tensor:
    return (values + 2e-3).log()
