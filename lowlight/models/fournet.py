"""HVI-FourNet: CIDNet's backbone with a SpaBlock on color and a FourBlock on intensity at every resolution.

docs/choices.md says how the paper's parameter counts settle what its text leaves open.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from lowlight import fourier
from lowlight.errors import InputError
from lowlight.models.cidnet import LEVELS, DualBranchUNet
from lowlight.models.layers import ResidualSequential, create_conv, create_depthwise_conv, to_channels_last
from lowlight.ops.compilation import compile_region
from lowlight.ops.convolution import convolve
from lowlight.ops.precision import disable_autocast
from lowlight.ops.tiling import apply_chunked, apply_tiled


class ResidualBlock(ResidualSequential):
    """Compute x + conv(LeakyReLU(conv(x))): Eqs. 5, 7, 10 and 11."""

    def __init__(self, width: int, kernel_size: int) -> None:
        first_conv, second_conv = (create_conv(width, width, kernel_size, bias=True) for _ in range(2))
        super().__init__(first_conv, nn.LeakyReLU(0.1, inplace=True), second_conv)


class SpaBlock(nn.Module):
    """Fuse depthwise filters of four sizes on (N, width, H, W) features, then apply squeeze-and-excitation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        reduced_width = width // 4
        self.base = ResidualBlock(width, 3)
        self.reduce = create_conv(width, reduced_width, bias=True)
        self.scales = nn.ModuleList(
            create_depthwise_conv(reduced_width, kernel_size, bias=True) for kernel_size in (3, 5, 7, 9)
        )
        self.fuse = create_conv(4 * reduced_width, width, bias=True)
        self.excite = nn.Sequential(
            create_conv(width, reduced_width, bias=True), nn.ReLU(), create_conv(reduced_width, width, bias=True)
        )

    @compile_region
    def forward(self, features: Tensor) -> Tensor:
        fused = apply_tiled(self._apply_multiscale_filters, features, halo=6, channels=2 * features.shape[1])
        weights = self.excite(_compute_spatial_mean(fused).to(fused.dtype)).sigmoid()
        return apply_tiled(
            lambda tile, fused_tile: torch.addcmul(tile, fused_tile, weights),
            features,
            fused,
            halo=0,
            channels=64,
            out=fused,
        )

    def _apply_multiscale_filters(self, features: Tensor) -> Tensor:
        reduced = self.reduce(self.base(features)) if torch.is_grad_enabled() else self._reduce_folded(features)
        return self.fuse(torch.cat([scale(reduced) for scale in self.scales], 1))

    def _reduce_folded(self, features: Tensor) -> Tensor:
        """Compute `reduce(base(features))`. Folded into `reduce`, the second 3×3 has a quarter of its outputs."""
        first_conv, activation, second_conv = self.base
        matrix = self.reduce.weight.flatten(1)
        with disable_autocast(features.device):
            weight = torch.einsum("om,mihw->oihw", matrix, second_conv.weight)
            bias = (matrix * second_conv.get_parameter("bias")).sum(1)
        return convolve(activation(first_conv(features)), weight, bias, padding=1).add_(self.reduce(features))


def _compute_spatial_mean(features: Tensor) -> Tensor:
    """Return the float32 (N, C, 1, 1) mean of (N, C, H, W) `features`."""
    if torch.compiler.is_compiling():
        return features.float().mean((2, 3), keepdim=True)
    # Row by row first: a float32 mean of the whole map would copy it.
    row_sums = features.new_ones(1, features.shape[3]) @ features.permute(0, 2, 3, 1)
    return row_sums.float().mean(1)[:, 0, :, None, None] / features.shape[3]


class FourBlock(nn.Module):
    """Correct the amplitude and the phase spectrum of (N, width, H, W) features, each with a 1×1 residual block."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.base = ResidualBlock(width, 3)
        self.before = create_conv(width, width, bias=True)
        self.amplitude = ResidualBlock(width, 1)
        self.phase = ResidualBlock(width, 1)

    @compile_region
    def forward(self, features: Tensor) -> Tensor:
        if torch.compiler.is_compiling():
            return self._forward_unbuffered(features)
        batch_size, channels, height, width = features.shape
        base_features = apply_tiled(self.base, features, halo=2, channels=2 * channels)
        # The FFT needs whole planes and the 1×1 layers whole pixels. One buffer holds the planes and their spectra
        # in turn, so that each step passes over the map once.
        spectra = base_features.new_empty(batch_size, channels, height, width // 2 + 1, dtype=torch.complex64)
        planes = torch.view_as_real(spectra).flatten(3)[..., :width]
        mixed = apply_chunked(
            partial(_apply_pointwise_conv, self.before), base_features, 2, 4 * channels * width, out=planes
        )
        bins = apply_chunked(fourier.compute_spectrum, mixed, 1, 4 * height * width, out=spectra)
        bins = apply_chunked(self._correct_spectrum, bins, 2, 4 * channels * width, out=spectra)
        correction = apply_chunked(
            partial(fourier.spectrum_to_image, size=(height, width)), bins, 1, 4 * height * width, out=planes
        )
        return apply_tiled(
            lambda base_features, features, correction: (base_features + features).add_(
                to_channels_last(correction.to(base_features.dtype))
            ),
            *(base_features, features, correction),
            halo=0,
            channels=8 * channels,
            out=base_features,
        )

    def _forward_unbuffered(self, features: Tensor) -> Tensor:
        """Compute `forward` on real tensors and without shared buffers, as compilation and export require."""
        from lowlight.ops import fft  # importing it registers operators, which eager mode does not need

        base_features = self.base(features)
        bins = fft.compute_spectrum(self.before(base_features).float().contiguous())
        amplitude, phase = fourier.cartesian_to_polar(*bins.unbind(-1))
        amplitude, phase = self.amplitude(amplitude), self.phase(phase)
        bins = torch.stack([amplitude * phase.cos(), amplitude * phase.sin()], -1)
        correction = fft.spectrum_to_image(bins, features.shape[3])
        return to_channels_last(base_features + features + correction.to(base_features.dtype))

    def _correct_spectrum(self, bins: Tensor) -> Tensor:
        polar = fourier.cartesian_to_polar(bins.real.contiguous(), bins.imag.contiguous())
        amplitude, phase = (
            plane + _apply_pointwise_conv(second_conv, activation(_apply_pointwise_conv(first_conv, plane)))
            for plane, (first_conv, activation, second_conv) in zip(polar, (self.amplitude, self.phase), strict=True)
        )
        return torch.complex(amplitude * phase.cos(), amplitude * phase.sin())


def _apply_pointwise_conv(layer: Any, features: Tensor) -> Tensor:
    """Apply the 1×1 convolution `layer` to (N, C, H, W) `features`. The result is contiguous, for the FFT."""
    weight = layer.weight.flatten(1).expand(len(features), -1, -1)
    return torch.bmm(weight, features.flatten(2)).add_(layer.bias[:, None]).unflatten(2, features.shape[2:])


class HVIFourNet(DualBranchUNet):
    def __init__(self, width: int = 36, spa_blocks: bool = True, four_blocks: bool = True) -> None:
        super().__init__(width, has_skip_weight=True)
        self.activations_per_pixel = 9 * width
        for branch, block_class, name, is_enabled in (
            (self.colour, SpaBlock, "spa_blocks", spa_blocks),
            (self.intensity, FourBlock, "four_blocks", four_blocks),
        ):
            if not isinstance(is_enabled, bool):
                raise InputError(f"Model option {name!r} must be true or false, got {is_enabled!r}.")
            # Built even when disabled, so that an ablation starts its other layers from the same random weights.
            blocks = nn.ModuleList(block_class(self.widths[level]) for level in LEVELS)
            if is_enabled:
                branch.blocks = blocks
