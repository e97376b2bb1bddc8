"""CIDNet (Yan et al., 2025): a color U-Net and an intensity U-Net in HVI space, joined by cross-attention."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lowlight.hvi import DEFAULT_K, hvi_to_rgb, rgb_to_hvi
from lowlight.models.base import EnhancementModel
from lowlight.models.layers import (
    ChannelNorm,
    apply_conv_activation,
    compute_attention_matrix,
    compute_gram_matrix,
    create_conv,
    create_depthwise_conv,
    mix_channels,
    to_channels_last,
    validate_positive_integers,
)
from lowlight.ops import compilation
from lowlight.ops.compilation import compile_region
from lowlight.ops.convolution import convolve, pad_channels
from lowlight.ops.padding import pad_replicate
from lowlight.ops.precision import disable_autocast
from lowlight.ops.tiling import apply_tiled

# The U-Net visits these resolutions in turn: 0 is full size, 3 is an eighth.
LEVELS = (0, 1, 2, 3, 2, 1, 0)


class GatedBranch(nn.Module):
    """Compute one of the two factors of an LCA's feed-forward layer."""

    def __init__(self, width: int, hidden_width: int) -> None:
        super().__init__()
        self.expand = create_conv(width, hidden_width)
        self.spread = create_depthwise_conv(hidden_width)
        self.refine = create_depthwise_conv(hidden_width)

    def forward(self, features: Tensor) -> Tensor:
        if compilation.is_compiling_for_gpu(features):  # the result keeps the padding, which is zero
            expand, spread, refine = (
                pad_channels(layer.weight, 0) for layer in (self.expand, self.spread, self.refine)
            )
            features = convolve(convolve(features, expand), spread, padding=1)
            return convolve(features, refine, padding=1).tanh() + features
        features = self.spread(self.expand(features))
        return apply_conv_activation(self.refine, features, "tanh") + features


class LCA(nn.Module):
    """Apply lighten cross-attention: the channels of `features` query those of `context`, both (N, width, H, W).

    A gated feed-forward layer follows.
    """

    def __init__(self, width: int, head_count: int, has_residual: bool) -> None:
        super().__init__()
        self.has_residual = has_residual
        self.norm = ChannelNorm(width, eps=1e-6)
        self.query, self.key, self.value = (
            nn.Sequential(create_conv(width, width), create_depthwise_conv(width)) for _ in range(3)
        )
        self.temperature = nn.Parameter(torch.ones(head_count, 1, 1))
        self.project = create_conv(width, width)
        hidden_width = int(2.66 * width)
        self.gates = nn.ModuleList([GatedBranch(width, hidden_width), GatedBranch(width, hidden_width)])
        self.contract = create_conv(hidden_width, width)

    @compile_region
    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        context = self.norm(context)
        gram_matrix = compute_gram_matrix(
            torch.cat([self.query(self.norm(features)), self.key(context)], 1), features.dtype
        )
        matrix = compute_attention_matrix(gram_matrix, self.temperature, self.project.weight)
        attended = features + mix_channels(matrix, self.value(context))
        return apply_tiled(self._feed_forward, attended, halo=2, channels=self.contract.in_channels)

    def _feed_forward(self, features: Tensor) -> Tensor:
        normalized = self.norm(features)
        product = self.gates[0](normalized) * self.gates[1](normalized)
        if compilation.is_compiling_for_gpu(features):
            result = convolve(product, pad_channels(self.contract.weight, 1))
        else:
            result = self.contract(product)
        return result + features if self.has_residual else result


class PReLU(nn.PReLU):
    def forward(self, input: Tensor) -> Tensor:
        # The built-in kernel's backward pass is four times slower on a CPU.
        return torch.lerp(input.relu(), input, self.weight.to(input.dtype))


class Downsample(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv = create_conv(in_channels, out_channels, 3)
        self.activation = PReLU()

    @compile_region
    def forward(self, features: Tensor) -> Tensor:
        return self.activation(_resize_bilinear(self.conv(features), [length // 2 for length in features.shape[2:]]))


class Upsample(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, has_skip_weight: bool) -> None:
        super().__init__()
        self.conv = create_conv(in_channels, out_channels, 3)
        self.fuse = create_conv(2 * out_channels, out_channels)
        self.activation = PReLU()
        self.skip_weight = nn.Parameter(torch.ones(())) if has_skip_weight else 1.0

    @compile_region
    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        # A 1×1 convolution commutes with resizing, so the coarse half of it runs on a quarter of the pixels.
        coarse_kernel, skip_kernel = self.fuse.weight.chunk(2, 1)
        skip_kernel = skip_kernel * self.skip_weight
        upsampled = _resize_bilinear(convolve(self.conv(coarse), coarse_kernel), skip.shape[2:])
        return apply_tiled(
            lambda upsampled, skip: self.activation(convolve(skip, skip_kernel).add_(upsampled)),
            upsampled,
            skip,
            halo=0,
            channels=2 * skip.shape[1],
            out=upsampled,
        )


def _resize_bilinear(features: Tensor, size: Sequence[int]) -> Tensor:
    with disable_autocast(features.device):
        return F.interpolate(features, list(size), mode="bilinear", align_corners=True)


class ReplicatePadConv2d(nn.Conv2d):
    """Apply a 3×3 convolution with replicate padding."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels, 3, padding=1, padding_mode="replicate", bias=False)

    def forward(self, input: Tensor) -> Tensor:
        return apply_tiled(self._forward_untiled, input, halo=1, channels=2 * max(self.in_channels, self.out_channels))

    @compile_region
    def _forward_untiled(self, features: Tensor) -> Tensor:
        with disable_autocast(features.device):  # autocast would pad in float32
            padded = pad_replicate(features, (1, 1, 1, 1))
        return convolve(to_channels_last(padded), self.weight)


class Branch(nn.Module):
    def __init__(
        self, in_channels: int, out_channels: int, widths: Sequence[int], has_residual: bool, has_skip_weight: bool
    ) -> None:
        super().__init__()
        self.stem = ReplicatePadConv2d(in_channels, widths[0])
        self.downs = nn.ModuleList(Downsample(widths[level], widths[level + 1]) for level in range(3))
        self.attend = nn.ModuleList(LCA(widths[level], 2**level, has_residual) for level in (1, 2, 3, 3, 2, 1))
        self.ups = nn.ModuleList(Upsample(widths[level + 1], widths[level], has_skip_weight) for level in range(3))
        self.head = ReplicatePadConv2d(widths[0], out_channels)
        # HVI-FourNet replaces these with SpaBlocks or FourBlocks.
        self.blocks = nn.ModuleList(nn.Identity() for _ in LEVELS)


@compile_region
def _encode_hvi(k: Tensor, rgb: Tensor) -> Tensor:
    return rgb_to_hvi(rgb, k)


@compile_region
def _decode_hvi(k: Tensor, hvi: Tensor, residual: Tensor) -> Tensor:
    return hvi_to_rgb(hvi + residual, k)


class DualBranchUNet(EnhancementModel):
    """Predict a residual to the input's HVI. This is the backbone of CIDNet and HVI-FourNet."""

    def __init__(self, width: int, has_skip_weight: bool) -> None:
        super().__init__()
        validate_positive_integers(4, width=width)
        self.widths = (width, width, 2 * width, 4 * width)
        self.colour = Branch(3, 2, self.widths, has_residual=False, has_skip_weight=has_skip_weight)
        self.intensity = Branch(1, 1, self.widths, has_residual=True, has_skip_weight=has_skip_weight)
        self.inverse_k = nn.Parameter(torch.full((1,), 1 / DEFAULT_K))

    @property
    def k(self) -> Tensor:
        return 1 / self.inverse_k.clamp_min(1e-3)

    @property
    def hvi_k(self) -> Tensor:
        # With a gradient, training could lower the HVI loss by shrinking the space that the loss is measured in.
        return self.k.detach()

    def forward_padded(self, images: Tensor) -> Tensor:
        k = self.k
        hvi = apply_tiled(partial(_encode_hvi, k), images, halo=0, channels=64)
        branches = self.colour, self.intensity
        # Lists are changed in place, so that a large feature map is freed as soon as its successor exists.
        features = [self.colour.stem(hvi), self.intensity.stem(hvi[:, 2:])]
        skips: list[list[Tensor]] = []
        for level in range(3):
            self._apply_stage_blocks(level, features)
            skips.append(self._apply_cross_attention(level - 1, features) if level else list(features))
            features = self._select_next_level_features(level, features, skips[-1])
            features = [
                branch.downs[level](feature_map) for branch, feature_map in zip(branches, features, strict=True)
            ]
        self._apply_stage_blocks(3, features)
        features = self._apply_cross_attention(3, self._apply_cross_attention(2, features))
        for stage, level in (4, 2), (5, 1), (6, 0):
            features = [branch.ups[level](features.pop(0), skips[level].pop(0)) for branch in branches]
            self._apply_stage_blocks(stage, features)
            if level:
                features = self._apply_cross_attention(stage, features)
        correction = torch.cat([branch.head(features.pop(0)) for branch in branches], 1)
        return apply_tiled(partial(_decode_hvi, k), hvi, correction, halo=0, channels=64)

    def _apply_stage_blocks(self, stage: int, features: list[Tensor]) -> None:
        features[0] = self.colour.blocks[stage](features[0])
        features[1] = self.intensity.blocks[stage](features[1])

    def _apply_cross_attention(self, index: int, features: list[Tensor]) -> list[Tensor]:
        color, intensity = features
        return [self.colour.attend[index](color, intensity), self.intensity.attend[index](intensity, color)]

    def _select_next_level_features(self, level: int, unattended: list[Tensor], attended: list[Tensor]) -> list[Tensor]:
        """Return the features of encoder `level` that are downsampled to the next level."""
        return attended


class CIDNet(DualBranchUNet):
    """Compute the official model's function, including its two irregular connections, so that official weights load."""

    def __init__(self, width: int = 36) -> None:
        super().__init__(width, has_skip_weight=False)
        self.activations_per_pixel = 6 * width
        self.intensity.attend[4].requires_grad_(False)

    def _apply_cross_attention(self, index: int, features: list[Tensor]) -> list[Tensor]:
        if index == 4:  # the official network discards the result of this intensity LCA
            return [self.colour.attend[index](*features), features[1]]
        return super()._apply_cross_attention(index, features)

    def _select_next_level_features(self, level: int, unattended: list[Tensor], attended: list[Tensor]) -> list[Tensor]:
        return unattended if level == 2 else attended  # its second pair of LCAs feeds only the skips
