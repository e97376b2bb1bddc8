"""The subsets of a `Recipe` that the batch generator, the loss, the optimizer and the schedule receive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Augmentation = Literal["none", "flips", "flips-and-turns"]
ClipMode = Literal["none", "textual", "visual", "mixed"]
OptimizerName = Literal["adam", "adamw", "muon"]
Schedule = Literal["cosine", "restart", "linear"]


@dataclass(frozen=True)
class BatchConfig:
    batch_size: int
    crop_size: int
    seed: int = 0
    augmentation: Augmentation = "none"
    mixup_probability: float = 0  # per batch
    prs_probability: float = 0  # per pair


@dataclass(frozen=True)
class LossConfig:
    term_weights: Mapping[str, float]  # of the dual-space terms: l1, edge, perceptual and ssim
    hvi_weight: float
    vgg_name: str
    clip_mode: ClipMode
    clip_weight: float
    clip_model: str
    clip_size: int
    clip_clamp: bool
    clip_prompts: Sequence[Sequence[str]]  # (positive, negative) pairs; empty for the paper's
    custom_weights: Mapping[str, float]  # by import path; all are positive

    @property
    def has_clip_term(self) -> bool:
        return self.clip_mode != "none" and self.clip_weight > 0


@dataclass(frozen=True)
class OptimizerConfig:
    name: OptimizerName
    weight_decay: float = 0
    max_gradient_norm: float | None = None


@dataclass(frozen=True)
class ScheduleConfig:
    name: Schedule
    initial_lr: float
    final_lr: float
    warmup_steps: int = 0
