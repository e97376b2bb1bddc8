"""The convolutions of VGG with ImageNet weights, for the perceptual loss, LPIPS and DISTS."""

import torch
from safetensors import safe_open
from torch import Tensor, nn

from lowlight.ops.hub import HubFile
from lowlight.ops.winograd import FrozenConv2d

STAGE_CONV_COUNTS = {"vgg16": (2, 2, 3, 3, 3), "vgg19": (2, 2, 4, 4, 4)}
WIDTHS = (3, 64, 128, 256, 512, 512)


def get_hub_file(name: str) -> HubFile:
    return HubFile(f"timm/{name}.tv_in1k", "model.safetensors")


def download_weights(name: str) -> str:
    """Return the path of the weights of `name`, "vgg16" or "vgg19". Download them if they are not cached."""
    return get_hub_file(name).fetch_path()


def load_stages(name: str, stage_count: int) -> nn.ModuleList:
    """Load the first `stage_count` stages, frozen. Each ends with a convolution; the caller applies ReLU and
    pooling.
    """
    stages = nn.ModuleList()
    layer_index = 0
    with safe_open(download_weights(name), "pt") as file:
        for stage, conv_count in enumerate(STAGE_CONV_COUNTS[name][:stage_count]):
            layers: list[nn.Module] = []
            for position in range(conv_count):
                layer = FrozenConv2d(WIDTHS[stage + (position > 0)], WIDTHS[stage + 1], device="meta")
                layer_weights = {part: file.get_tensor(f"features.{layer_index}.{part}") for part in ("weight", "bias")}
                layer.load_state_dict(layer_weights, assign=True)
                layers += [layer, nn.ReLU(inplace=True)]
                layer_index += 2
            stages.append(nn.Sequential(*layers[:-1]))
            layer_index += 1
    return stages.requires_grad_(False).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def normalize_images(
    images: Tensor,
    mean: tuple[float, ...] = (0.485, 0.456, 0.406),
    std: tuple[float, ...] = (0.229, 0.224, 0.225),
) -> Tensor:
    """Normalize (N, 3, H, W) `images` from 0 to 1, by default with ImageNet's statistics.

    The result is channels-last. No constant is copied to the device.
    """
    planes = [
        (plane - channel_mean) / channel_std
        for plane, channel_mean, channel_std in zip(images.unbind(1), mean, std, strict=True)
    ]
    return torch.stack(planes, -1).permute(0, 3, 1, 2)
