"""Retinexformer (Cai et al., 2023): multiply by an illumination map, then remove the amplified degradations.

It computes the official network's function, but never forms queries and keys. Both are linear in the block's input,
so their products follow from that input's Gram matrix.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lowlight.errors import InputError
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
from lowlight.ops.compilation import compile_region
from lowlight.ops.convolution import convolve
from lowlight.ops.precision import disable_autocast
from lowlight.ops.tiling import apply_tiled


class IlluminationEstimator(nn.Module):
    """Return (N, width, H, W) illumination features and the (N, 3, H, W) illumination map of the images."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.expand = create_conv(4, width, bias=True)
        self.spread = create_conv(width, width, 5, groups=4, bias=True)
        self.to_map = create_conv(width, 3, bias=True)

    @compile_region
    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        # The two linear layers fold into one. A plane of ones carries the first one's bias, zero padding included.
        prior = images.mean(1, keepdim=True)
        planes = to_channels_last(torch.cat([images, prior, torch.ones_like(prior)], 1))
        expand_weight = torch.cat([self.expand.weight.flatten(1), self.expand.get_parameter("bias")[:, None]], 1)
        with disable_autocast(images.device):
            folded_weight = torch.einsum(
                "gomhw,gmi->goihw", self.spread.weight.unflatten(0, (4, -1)), expand_weight.unflatten(0, (4, -1))
            )
        features = convolve(planes, folded_weight.flatten(0, 1), self.spread.bias, padding=2)
        return features, self.to_map(features)


class IlluminationGuidedBlock(nn.Module):
    """Apply channel attention whose values are scaled by the illumination features, then a feed-forward layer."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.query = create_conv(width, width)
        self.key = create_conv(width, width)
        self.value = create_conv(width, width)
        self.temperature = nn.Parameter(torch.ones(head_count, 1, 1))
        self.project = create_conv(width, width, bias=True)
        self.position_in = create_depthwise_conv(width)
        self.position_out = create_depthwise_conv(width)
        self.norm = ChannelNorm(width)
        self.expand = create_conv(width, 4 * width)
        self.spread = create_depthwise_conv(4 * width)
        self.contract = create_conv(4 * width, width)
        for layer in self.query, self.key, self.value, self.project:
            nn.init.trunc_normal_(layer.weight, std=0.02)
        nn.init.zeros_(self.project.get_parameter("bias"))

    @compile_region
    def forward(self, features: Tensor, illumination: Tensor) -> Tensor:
        with disable_autocast(features.device):
            # In bfloat16 the cancellation in these products could make a squared norm negative.
            key_query = torch.cat([self.key.weight, self.query.weight]).flatten(1)
            gram_matrix = key_query @ compute_gram_matrix(features, torch.float32) @ key_query.T
        matrix = compute_attention_matrix(gram_matrix, self.temperature, self.project.weight)
        bias = self.project.get_parameter("bias").to(features.dtype)[:, None, None]

        def forward_tile(x: Tensor, illumination: Tensor) -> Tensor:
            values = self.value(x)
            position = self.position_out(apply_conv_activation(self.position_in, values, "gelu"))
            x = position.add_(mix_channels(matrix, values * illumination)).add_(bias).add_(x)
            hidden = apply_conv_activation(
                self.spread, apply_conv_activation(self.expand, self.norm(x), "gelu"), "gelu"
            )
            return self.contract(hidden).add_(x)

        return apply_tiled(forward_tile, features, illumination, halo=3, channels=4 * features.shape[1])


class UNetLevel(nn.Module):
    """Process one resolution of the U-Net. `inner` holds all coarser levels."""

    def __init__(self, width: int, head_count: int, blocks: Sequence[int]) -> None:
        super().__init__()
        self.encode = nn.ModuleList(IlluminationGuidedBlock(width, head_count) for _ in range(blocks[0]))
        self.inner = UNetLevel(2 * width, 2 * head_count, blocks[1:]) if len(blocks) > 1 else None
        if self.inner:
            self.down, self.light_down = (nn.Conv2d(width, 2 * width, 4, 2, 1, bias=False) for _ in range(2))
            self.up = nn.ConvTranspose2d(2 * width, width, 2, 2)
            self.fuse = create_conv(2 * width, width)
            self.decode = nn.ModuleList(IlluminationGuidedBlock(width, head_count) for _ in range(blocks[0]))

    def forward(self, features: Tensor, illumination: Tensor) -> Tensor:
        for block in self.encode:
            features = block(features, illumination)
        if self.inner:
            features = apply_tiled(
                lambda coarse, skip: self.fuse(torch.cat([coarse, skip], 1)),
                self.up(self.inner(self.down(features), self.light_down(illumination))),
                features,
                halo=0,
                channels=self.fuse.in_channels,
                out=features,
            )
            for block in self.decode:
                features = block(features, illumination)
        return features


class Retinexformer(EnhancementModel):
    def __init__(self, width: int = 40, blocks: Sequence[int] = (1, 2, 2)) -> None:
        super().__init__()
        validate_positive_integers(4, width=width)
        if not isinstance(blocks, list | tuple) or len(blocks) != 3:
            raise InputError(f"Model option 'blocks' must be a list of three integers, got {blocks!r}.")
        for block_count in blocks:
            validate_positive_integers(blocks=block_count)
        self.activations_per_pixel = 6 * width
        self.illumination = IlluminationEstimator(width)
        self.stem = create_conv(3, width, 3)
        self.levels = UNetLevel(width, 1, blocks)
        self.head = create_conv(width, 3, 3)

    def forward_padded(self, images: Tensor) -> Tensor:
        illumination, illumination_map = self.illumination(images)
        brightened = to_channels_last(images * illumination_map + images)
        return brightened + self.head(self.levels(self.stem(brightened), illumination))
