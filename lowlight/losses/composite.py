"""The training loss: the dual-space terms, CLIP-LLA and the user's terms."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor

from lowlight.config.components import LossConfig
from lowlight.losses.clip_lla import PROMPTS, ClipEncoder, ClipLLALoss, get_clip_hub_file
from lowlight.losses.custom import CustomLoss
from lowlight.losses.dual_space import DualSpaceLoss
from lowlight.ops import vgg
from lowlight.ops.batch import Batch
from lowlight.ops.hub import HubFile


def list_hub_files(config: LossConfig) -> list[HubFile]:
    """Return the weights of each pretrained network that the loss loads."""
    hub_files = [vgg.get_hub_file(config.vgg_name)] if config.term_weights.get("perceptual") else []
    if config.has_clip_term:
        hub_files.append(get_clip_hub_file(config.clip_model))
    return hub_files


def resolve_hub_revisions(config: LossConfig) -> dict[str, str]:
    """Return the commit hash of each of the loss's networks, by Hub repository."""
    return {hub_file.repository: hub_file.resolve_revision() for hub_file in list_hub_files(config)}


class CompositeLoss:
    def __init__(
        self,
        config: LossConfig,
        reference_batches: Iterable[Batch],
        device: torch.device,
        dtype: torch.dtype,
        cache_directory: Path | None = None,
    ) -> None:
        """Load the networks. `reference_batches` are on `device`, and are read only for CLIP-LLA's visual anchors.

        `cache_directory` stores those anchors, and must belong to these batches alone.
        """
        self.dual_space = DualSpaceLoss(config.term_weights, config.hvi_weight, config.vgg_name, dtype).to(device)
        self.clip_weight = config.clip_weight
        self.clip_clamp = config.clip_clamp
        self.custom_losses = {CustomLoss(path): weight for path, weight in config.custom_weights.items()}
        self.clip_lla = None
        if config.has_clip_term:
            encoder = ClipEncoder(
                config.clip_model, config.clip_size, dtype, prompts=config.clip_prompts or PROMPTS
            ).to(device)
            reference_pairs = ((batch.inputs, batch.targets) for batch in reference_batches)
            self.clip_lla = ClipLLALoss(encoder, config.clip_mode, reference_pairs, cache_directory)

    def __call__(self, outputs: Tensor, targets: Tensor, hvi_k: Tensor | float) -> dict[str, Tensor]:
        """Return the weighted scalar terms, whose sum is the loss, for float32 (N, 3, H, W) images in [0, 1]."""
        terms = self.dual_space(outputs, targets, hvi_k)
        if self.clip_lla:
            terms["clip"] = self.clip_weight * self.clip_lla(outputs.clamp(0, 1) if self.clip_clamp else outputs)
        return terms | {
            loss.import_path: weight * loss(outputs, targets) for loss, weight in self.custom_losses.items()
        }
