"""Parameter and multiply-add counts of models."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from lowlight.models.cidnet import LCA, Downsample, DualBranchUNet, ReplicatePadConv2d, Upsample
from lowlight.models.fournet import FourBlock, HVIFourNet, SpaBlock


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


@torch.enable_grad()  # without gradients, tiles overlap and some kernels are hidden from the counter
def count_gmacs(model: nn.Module, channels: int = 3, size: int = 256) -> float:
    """Count the multiply-adds of convolutions and matrix products, in billions, for a (1, channels, size, size)
    input.
    """
    with FlopCounterMode(display=False) as counter:
        deepcopy(model).cpu()(torch.zeros(1, channels, size, size))
    return counter.get_total_flops() / 2e9


def compute_block_costs(size: int = 256) -> dict[str, tuple[int, float]]:
    """Return the parameter count and GMAC of HVI-FourNet's two blocks, at the width for which its paper states them."""
    blocks = {f"{block_class.__name__}, 64 channels": block_class(64) for block_class in (SpaBlock, FourBlock)}
    return {name: (count_parameters(block), count_gmacs(block, 64, size)) for name, block in blocks.items()}


def compute_paper_sizes() -> dict[str, dict[str, float]]:
    """Return the parameters and GMAC of HVI-FourNet and its two blocks, by their names in reported-sizes.csv."""
    model = HVIFourNet()
    sizes = {"hvi-fournet": (count_parameters(model), count_convolution_gmacs(model))} | compute_block_costs()
    return {
        name: {"parameters": parameter_count, "gmac": round(gmac, 4)} for name, (parameter_count, gmac) in sizes.items()
    }


@torch.no_grad()
def count_convolution_gmacs(model: DualBranchUNet, size: int = 256) -> float:
    """Count GMAC as papers usually do: each convolution without algebraic savings, and no attention products."""
    mac_count = 0

    def add_block_macs(block: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        nonlocal mac_count
        height, width = inputs[0].shape[2:]
        bin_count = height * (width // 2 + 1)
        pixel_counts = {"excite": 1, "amplitude": bin_count, "phase": bin_count} | (
            {"fuse": 4 * height * width} if isinstance(block, Upsample) else {}
        )
        for name, layer in block.named_modules():
            if isinstance(layer, nn.Conv2d):
                mac_count += layer.weight.numel() * pixel_counts.get(name.partition(".")[0], height * width)

    model = deepcopy(model).cpu()
    for block in model.modules():
        if isinstance(block, ReplicatePadConv2d | Downsample | Upsample | LCA | SpaBlock | FourBlock):
            block.register_forward_pre_hook(add_block_macs)
    model(torch.zeros(1, 3, size, size))
    return mac_count / 1e9
