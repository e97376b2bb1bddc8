"""GainNet: predict the exposure from a thumbnail, then restore the image at that exposure.

The predictor receives only a 64×64 thumbnail, so an image gets the same tone at any resolution. The restorer is
purely local, so it tiles exactly. In training the restorer receives the target's brightness, so that recognizing
scenes cannot lower its loss, and the predictor learns that brightness from an auxiliary loss.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lowlight.errors import InputError
from lowlight.models.base import EnhancementModel
from lowlight.models.layers import ResidualSequential, create_conv, to_channels_last, validate_positive_integers
from lowlight.models.tone_curve import apply_odds_ratio, get_max_channel
from lowlight.ops.batch import Batch, create_thumbnail
from lowlight.ops.compilation import compile_region
from lowlight.ops.precision import disable_autocast
from lowlight.ops.tiling import apply_tiled

MAX_LOG_GAIN = math.log(100)


def apply_gain(images: Tensor, log_gain: Tensor) -> Tensor:
    """Multiply the shadows of (N, 3, H, W) `images` by exp(`log_gain`). Compress highlights to stay below 1."""
    gain = log_gain.exp()
    max_channel = get_max_channel(images)
    return images * (gain * torch.rsqrt(1 + (gain * gain - 1) * max_channel * max_channel))


def apply_tone_maps(images: Tensor, maps: Tensor) -> Tensor:
    """Apply (N, 4, H, W) `maps` to (N, 3, H, W) `images`: log gain, log contrast, log red and blue balance."""
    log_gain, log_contrast, red, blue = maps.split(1, 1)
    amplified = apply_gain(images, log_gain)
    odds_ratio = (log_contrast * (2 * amplified - 1) + torch.cat([red, torch.zeros_like(red), blue], 1)).exp()
    return apply_odds_ratio(amplified, odds_ratio)


class ExposurePredictor(nn.Module):
    """Predict the (N,) target brightness from 0 to 1, and (N, 4, 32, 32) tone maps, from a (N, 3, 64, 64) thumbnail."""

    quantiles: Tensor

    def __init__(self, jitter: float, width: int = 32) -> None:
        super().__init__()
        self.jitter = jitter
        self.register_buffer("quantiles", (torch.tensor([1, 5, 25, 50, 75, 90, 97, 99.5]) * 40.95).long(), False)
        self.overall = nn.Sequential(nn.Linear(22, 2 * width), nn.SiLU(), nn.Linear(2 * width, width), nn.SiLU())
        self.choose = nn.Linear(width, 5)
        self.local = create_conv(4, width, bias=True)
        self.vary = nn.Sequential(nn.SiLU(), create_conv(width, width, bias=True), nn.SiLU(), create_conv(width, 1))
        for layer in self.choose, self.vary[-1]:
            nn.init.zeros_(layer.get_parameter("weight"))
        nn.init.zeros_(self.choose.bias)

    @compile_region
    def forward(self, thumbnail: Tensor) -> tuple[Tensor, Tensor]:
        # Histogram statistics, not a convolutional network: with a few hundred scenes, that would memorize them.
        max_channel = thumbnail.amax(1, keepdim=True)
        mean = thumbnail.mean((1, 2, 3))
        levels = max_channel.flatten(1).sort().values[:, self.quantiles]
        channel_means = thumbnail.mean((2, 3))
        min_channel_levels = thumbnail.amin(1).flatten(1).sort().values[:, self.quantiles[1::3]]
        color_ratios = (channel_means + 2e-3) / (mean[:, None] + 2e-3) - 1
        statistics = torch.cat(
            [
                4 * levels - 1,
                encode_log_intensity(levels),
                encode_log_intensity(min_channel_levels),
                4 * color_ratios,
            ],
            1,
        )
        if self.training and self.jitter:  # exact statistics still identify a scene
            statistics = statistics + self.jitter * torch.randn_like(statistics)
        global_features = self.overall(statistics)
        brightness_logit, blend_logit, *tone_logits = self.choose(global_features).unbind(1)
        brightness = torch.lerp(mean, brightness_logit.sigmoid(), blend_logit.sigmoid())
        local_means = [F.avg_pool2d(max_channel, size, 2, size // 2 - 1, count_include_pad=False) for size in (8, 24)]
        relative_means = [
            encode_log_intensity(local_mean) - encode_log_intensity(mean)[:, None, None, None]
            for local_mean in local_means
        ]
        variation = self.vary(
            self.local(torch.cat([*map(encode_log_intensity, local_means), *relative_means], 1))
            + global_features[..., None, None]
        )
        variation = F.avg_pool2d(variation.tanh(), 5, 1, 2, count_include_pad=False)
        uniform = torch.stack(tone_logits, 1).tanh()[..., None, None].expand(-1, -1, *variation.shape[2:])
        return brightness, torch.cat([variation, uniform], 1)


def encode_log_intensity(levels: Tensor) -> Tensor:
    return (levels + 2e-3).log() / 2 + 1


@compile_region
def solve_gain_for_brightness(maps: Tensor, thumbnail: Tensor, brightness: Tensor) -> Tensor:
    """Return `maps` with the log gain shifted so that the tone-mapped `thumbnail` has the (N,) mean `brightness`.

    The shift is found by three iterations of Newton's method.
    """
    thumbnail = F.avg_pool2d(thumbnail, 2)
    shift = ((brightness + 1e-4) / (thumbnail.mean((1, 2, 3)) + 1e-4)).log()

    def shift_gain(offset: Tensor) -> Tensor:
        log_gain = maps[:, :1] + offset.clamp(-2, MAX_LOG_GAIN)[:, None, None, None]
        return torch.cat([log_gain, maps[:, 1:]], 1)

    for is_last_iteration in False, False, True:
        with torch.set_grad_enabled(is_last_iteration and torch.is_grad_enabled()):
            current_brightness = apply_tone_maps(thumbnail, shift_gain(shift)).mean((1, 2, 3))
            with torch.no_grad():
                slope = (apply_tone_maps(thumbnail, shift_gain(shift + 0.1)).mean((1, 2, 3)) - current_brightness) / 0.1
            shift = shift + ((brightness - current_brightness) / slope.clamp_min(0.03)).clamp(-1, 1)
    return shift_gain(shift)


def compute_content_weight(thumbnail: Tensor) -> Tensor:
    """Return (N,) weights from 0 to 1. A black image with only point lights gets 0: gain would turn it gray."""
    patches = F.pixel_unshuffle(thumbnail.mean(1, keepdim=True), 8).median(1).values.flatten(1)
    darkest, brightest = patches.aminmax(dim=1)
    contrast_weight = 10 * (brightest - darkest) / (brightest + 1e-6) - 1
    brightness_weight = brightest * 255 / 8 - 1
    return contrast_weight.maximum(brightness_weight).clamp(0, 1)


class ResidualBlock(ResidualSequential):
    def __init__(self, width: int) -> None:
        super().__init__(
            create_conv(width, width, 3, bias=True), nn.ReLU(inplace=True), create_conv(width, width, 3, bias=True)
        )


class RestorationUNet(nn.Module):
    """Map (N, 8, H, W) planes to a (N, 3, H, W) residual, by a purely local U-Net at 1/2 to 1/8 of the resolution."""

    HALO = 64  # its receptive field has a radius of 56 pixels

    def __init__(self, width: int) -> None:
        super().__init__()
        widths = width, 2 * width, 3 * width
        self.stem = nn.Conv2d(8, width, 4, 2, 1)
        self.encode = nn.ModuleList(ResidualBlock(level_width) for level_width in widths)
        self.down = nn.ModuleList(nn.Conv2d(widths[level], widths[level + 1], 2, 2) for level in range(2))
        self.up = nn.ModuleList(nn.ConvTranspose2d(widths[level + 1], widths[level], 2, 2) for level in range(2))
        self.decode = nn.ModuleList(ResidualBlock(level_width) for level_width in widths[:2])
        self.head = create_conv(width, 12, 3, bias=True)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, planes: Tensor) -> Tensor:
        features = self.stem(planes)
        skips = []
        for level in range(2):
            skips.append(self.encode[level](features))
            features = self.down[level](skips[-1])
        features = self.encode[2](features)
        for level in 1, 0:
            features = self.decode[level](self.up[level](features).add_(skips.pop()))
        return F.pixel_shuffle(self.head(features), 2)


class BaseGainNet(EnhancementModel):
    """The parts that the forms of GainNet share. Each subclass chooses a tone, and creates `restorer`."""

    supports_mixup = False  # a blend of two photos has no single exposure
    activations_per_pixel = 4
    restorer: RestorationUNet

    def _apply_tiled(self, function: Callable[..., Tensor], *planes: Tensor) -> Tensor:
        """Apply `function`, which calls the restorer, to tiles of (N, C, H, W) `planes`."""
        return apply_tiled(function, *planes, halo=RestorationUNet.HALO, channels=6, multiple=self.size_multiple)

    def _add_residual(self, images: Tensor, tone_mapped: Tensor, log_gain: Tensor) -> Tensor:
        """Return `tone_mapped` plus the restorer's residual. `log_gain` broadcasts to (N, 1, H, W)."""
        # The gain tells the restorer how much noise to expect; the linear product keeps the highlights' contrast.
        linear_product = (images * log_gain.exp()).clamp_max_(2)
        gain_plane = (log_gain / 2).expand_as(images[:, :1])
        planes = torch.cat([2 * tone_mapped - 1, linear_product - 0.5, gain_plane, torch.ones_like(gain_plane)], 1)
        height, width = images.shape[2:]
        return tone_mapped + self.restorer(to_channels_last(self.pad_to_multiple(planes)))[..., :height, :width]


class GainNet(BaseGainNet):
    requires_thumbnails = True

    def __init__(self, width: int = 32, jitter: float = 0) -> None:
        super().__init__()
        validate_positive_integers(width=width)
        if type(jitter) not in (int, float) or not 0 <= jitter < math.inf:
            raise InputError(f"Model option 'jitter' must be a finite number of at least 0, got {jitter!r}.")
        self.predictor = ExposurePredictor(jitter)
        self.restorer = RestorationUNet(width)

    def forward(self, images: Tensor) -> Tensor:
        return self._restore(images, self._predict_maps(images))

    def predict_tone(self, images: Tensor) -> Tensor:
        return self._predict_maps(images).mean((2, 3))

    def forward_with_tone(self, images: Tensor, tone: Tensor) -> Tensor:
        return self._restore(images, tone[..., None, None])

    def _predict_maps(self, images: Tensor) -> Tensor:
        with disable_autocast(images.device):
            thumbnail = create_thumbnail(images)
            brightness, maps = self.predictor(thumbnail)
            brightness = torch.lerp(thumbnail.mean((1, 2, 3)), brightness, compute_content_weight(thumbnail))
            return solve_gain_for_brightness(maps, thumbnail, brightness)

    def _restore(self, images: Tensor, maps: Tensor) -> Tensor:
        batch_size, _, height, width = images.shape
        x, y = ((2 * torch.arange(length, device=images.device) + 1) / length - 1 for length in (width, height))
        return self._apply_tiled(
            lambda tile, x, y: self._restore_tile(tile, maps, torch.cat([x, y], 1)),
            images,
            x.expand(batch_size, 1, height, width),
            y[:, None].expand(batch_size, 1, height, width),
        )

    def forward_train(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        assert batch.thumbnails is not None
        assert batch.sampling_grid is not None
        with disable_autocast(batch.inputs.device):
            thumbnail, target_thumbnail = batch.thumbnails.chunk(2, 1)
            predicted_brightness, maps = self.predictor(thumbnail)
            brightness = target_thumbnail.mean((1, 2, 3))
            maps = solve_gain_for_brightness(maps, thumbnail, brightness)
        return self._restore_tile(batch.inputs, maps, batch.sampling_grid), {
            "exposure": F.l1_loss(predicted_brightness, brightness)
        }

    @compile_region
    def _restore_tile(self, images: Tensor, maps: Tensor, sampling_grid: Tensor) -> Tensor:
        """Tone-map and restore `images`. `sampling_grid` is (N, 2, H, W): each pixel's x and y in `maps`, from −1 to
        1.
        """
        images = images.contiguous()
        maps = F.grid_sample(maps, sampling_grid.permute(0, 2, 3, 1), padding_mode="border", align_corners=False)
        return self._add_residual(images, apply_tone_maps(images, maps), maps[:, :1].detach())
