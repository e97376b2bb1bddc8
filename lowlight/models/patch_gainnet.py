"""GainNet for benchmarks: a tone from full-resolution patches, then GainNet's restorer.

Noise, quantization and fine contrast at each level show how an image was darkened, and a thumbnail averages them away.
The predictor pools them over 2×2 patches. It learns from random windows of the training pairs, which keeps it from
memorizing scenes. The tone therefore depends on the resolution, and suits only images like the training set's.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lowlight.models.gainnet import MAX_LOG_GAIN, BaseGainNet, RestorationUNet, apply_gain, encode_log_intensity
from lowlight.models.layers import validate_positive_integers
from lowlight.models.tone_curve import apply_odds_ratio
from lowlight.ops.batch import PATCH_SIZE, Batch, create_patch_mosaic
from lowlight.ops.compilation import compile_region
from lowlight.ops.precision import disable_autocast

INFERENCE_PATCH_COUNT = 64  # along each axis
LEVEL_BIN_COUNT = 4
INITIAL_BRIGHTNESS = 0.45
MAPPER_WIDTH = 16


def compute_patch_features(mosaics: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (N, patches, 16) features and the (N, patches, 1) levels of the patches of (N, 3, H, W) `mosaics`."""
    pixels = F.pixel_unshuffle(mosaics, PATCH_SIZE).flatten(2).unflatten(1, (3, PATCH_SIZE**2))
    corner, right, below, opposite = pixels.unbind(2)  # each is (N, 3, patches)
    color = (corner + right + below + opposite) / 4
    level = color.mean(1, keepdim=True)
    log_color = (color + 4e-3).log()
    log_level = log_color.mean(1, keepdim=True)
    log_ratios = log_color - log_level
    slopes = torch.stack([right - corner, below - corner])
    level_slopes = slopes.mean(2, keepdim=True)
    horizontal, vertical = level_slopes.abs()
    magnitudes = [
        log_ratios.abs().mean(1, keepdim=True) / 4,
        horizontal.maximum(vertical),
        horizontal.minimum(vertical),
        (slopes - level_slopes).abs().mean(0).mean(1, keepdim=True),
        (corner + opposite - right - below).mean(1, keepdim=True).abs(),
    ]
    features = [log_level / 1.5 + 1.3, 4 * color - 1, 3 * log_ratios, 6 * (color - level), 4 * (horizontal + vertical)]
    return torch.cat([*features, encode_log_intensity(torch.cat(magnitudes, 1)) + 1], 1).mT, level.mT


class PatchTonePredictor(nn.Module):
    """Predict the tone of (N, 3, H, W) patch mosaics of any size, for `ToneMapper`."""

    bin_centers: Tensor

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.register_buffer("bin_centers", torch.linspace(0.1, 0.95, LEVEL_BIN_COUNT), False)
        self.encoder = nn.Sequential(nn.Linear(16, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.hidden = nn.Sequential(
            nn.Dropout(0.3),
            nn.Linear((width + 2) * LEVEL_BIN_COUNT, 2 * width),
            nn.SiLU(),
            nn.Linear(2 * width, 2 * width),
            nn.SiLU(),
        )
        self.head = nn.Linear(2 * width, 1 + 2 * MAPPER_WIDTH)

    @compile_region
    def forward(self, mosaics: Tensor) -> Tensor:
        features, levels = compute_patch_features(mosaics)
        # Pooled by level, so that a few highlights are not lost among many shadows.
        memberships = (-2 * (LEVEL_BIN_COUNT * (levels.sqrt() - self.bin_centers)).square()).softmax(2)
        shares = memberships.mean(1)
        bin_means = memberships.mT @ self.encoder(features) / (levels.shape[1] * (shares[..., None] + 0.01))
        statistics = torch.cat([bin_means.flatten(1), 4 * shares, (shares + 5e-3).log() / 2 + 1], 1)
        outputs = self.head(self.hidden(statistics))
        log_gain = (INITIAL_BRIGHTNESS / (levels.mean(1) + 1e-3)).log() + 0.3 * outputs[:, :1]
        return torch.cat([log_gain.clamp(-2, MAX_LOG_GAIN), outputs[:, 1:]], 1)


class ToneMapper(nn.Module):
    """Map each pixel of (N, 3, H, W) images by its color alone, with a small network that the tone modulates.

    A tone is a row of a log gain, then a scale and a shift for each unit of the first layer.
    """

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Linear(6, MAPPER_WIDTH)
        self.hidden = nn.Linear(MAPPER_WIDTH, MAPPER_WIDTH)
        self.head = nn.Linear(MAPPER_WIDTH, 3)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, images: Tensor, tone: Tensor) -> Tensor:
        with disable_autocast(images.device):
            log_gain, scale, shift = tone[..., None].split([1, MAPPER_WIDTH, MAPPER_WIDTH], 1)
            amplified = apply_gain(images, log_gain[..., None])
            planes = torch.cat([4 * amplified - 2, encode_log_intensity(images)], 1).flatten(2)
            weight, bias = self.stem.weight * (1 + scale), self.stem.bias[:, None] * (1 + scale) + shift
            features = torch.baddbmm(bias, weight, planes)
            for layer in self.hidden, self.head:
                weight = layer.weight.expand(features.shape[0], -1, -1)
                features = torch.baddbmm(layer.bias[:, None], weight, F.silu(features))
            return amplified + features.view_as(images)


class PatchGainNet(BaseGainNet):
    requires_patches = True

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        validate_positive_integers(width=width)
        self.predictor = PatchTonePredictor()
        self.mapper = ToneMapper()
        self.restorer = RestorationUNet(width)

    def forward(self, images: Tensor) -> Tensor:
        with disable_autocast(images.device):
            mosaics = create_patch_mosaic(images, INFERENCE_PATCH_COUNT)
            tone = self.predictor(mosaics)
            colors = F.avg_pool2d(mosaics, PATCH_SIZE)
            log_gain = _compute_log_gain(colors, self.mapper(colors, tone))

        def enhance_tile(tile: Tensor) -> Tensor:
            tile = tile.contiguous()
            return self._restore_tile(tile, self.mapper(tile, tone), log_gain)

        return self._apply_tiled(enhance_tile, images)

    def forward_train(self, batch: Batch) -> tuple[Tensor, dict[str, Tensor]]:
        """The tone is learned from the patches alone. The restorer is given the target's brightness."""
        assert batch.patch_mosaics is not None
        with disable_autocast(batch.inputs.device):
            mosaics = batch.patch_mosaics.flatten(0, 1).contiguous()
            tones = self.predictor(mosaics[:, :3])
            colors, target_colors = F.avg_pool2d(mosaics, PATCH_SIZE).chunk(2, 1)
            mapped_colors = self.mapper(colors, tones)
            with torch.no_grad():
                uncropped = slice(None, None, batch.patch_mosaics.shape[1])
                log_odds_ratio = solve_log_odds_ratio(mapped_colors[uncropped], target_colors[uncropped])
                tone_mapped = shift_log_odds(self.mapper(batch.inputs.contiguous(), tones[uncropped]), log_odds_ratio)
                log_gain = _compute_log_gain(colors[uncropped], target_colors[uncropped])
        outputs = self._restore_tile(batch.inputs, tone_mapped, log_gain)
        return outputs, {"tone": compute_tone_loss(mapped_colors, target_colors)}

    @compile_region
    def _restore_tile(self, images: Tensor, tone_mapped: Tensor, log_gain: Tensor) -> Tensor:
        return self._add_residual(images, tone_mapped, log_gain)


def _compute_brightness(images: Tensor) -> Tensor:
    """Return the (N, 1, 1, 1) means of `images`, raised slightly so that they are positive."""
    return images.mean((1, 2, 3), keepdim=True).abs() + 1e-3


def _compute_log_gain(images: Tensor, outputs: Tensor) -> Tensor:
    return (_compute_brightness(outputs) / _compute_brightness(images)).log()


def shift_log_odds(images: Tensor, log_odds_ratio: Tensor) -> Tensor:
    """Brighten or darken `images`, keeping 0 and 1 fixed. A value outside that range keeps its distance from it."""
    clipped = images.clamp(0, 1)
    return images - clipped + apply_odds_ratio(clipped, log_odds_ratio.exp())


def solve_log_odds_ratio(images: Tensor, targets: Tensor) -> Tensor:
    """Return the (N, 1, 1, 1) argument of `shift_log_odds` that gives `images` the means of `targets`."""
    log_odds_ratio = torch.zeros_like(images[:, :1, :1, :1])
    for _ in range(3):  # Newton's method
        shifted = shift_log_odds(images, log_odds_ratio)
        slope = _compute_brightness(shifted * (1 - shifted))
        error = (targets - shifted).mean((1, 2, 3), keepdim=True)
        log_odds_ratio = log_odds_ratio + (error / slope).clamp(-1, 1)
    return log_odds_ratio


def compute_tone_loss(outputs: Tensor, targets: Tensor) -> Tensor:
    """Return L1 plus L1 at the targets' brightness, so that an uncertain exposure does not blur the curve's shape."""
    scale = _compute_brightness(targets) / _compute_brightness(outputs)
    return F.l1_loss(outputs, targets) + F.l1_loss(scale * outputs, targets)
