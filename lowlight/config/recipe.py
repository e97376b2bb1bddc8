"""The validated parameters that determine a run's weights. docs/settings.md documents each field."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal

from lowlight.config.components import (
    Augmentation,
    BatchConfig,
    ClipMode,
    LossConfig,
    OptimizerConfig,
    OptimizerName,
    Schedule,
    ScheduleConfig,
)
from lowlight.config.schema import ValidatedConfig, create_bounded_field
from lowlight.errors import InputError

# batch × crop², over all processes: 256 crops of 512×512, about 100 times the largest batch of either paper.
MAX_BATCH_PIXELS = 2**26
ADAMW_DEFAULT_WEIGHT_DECAY = 0.01  # PyTorch's


@dataclass(frozen=True)
class Recipe(ValidatedConfig):
    model: str = "retinexformer"
    options: dict[str, Any] = field(default_factory=dict)
    seed: int = create_bounded_field(0, 0, 2**31 - 1)
    init_checkpoint: str | None = None

    steps: int | None = create_bounded_field(None, 1)
    epochs: int | None = create_bounded_field(None, 1)
    batch: int = create_bounded_field(8, 1, 4096)
    crop: int = create_bounded_field(128, 16, 4096)
    augment: Augmentation = "flips-and-turns"
    mixup: float = create_bounded_field(0, 0, 1)
    prs: float = create_bounded_field(0, 0, 1)

    optimiser: OptimizerName = "adam"
    weight_decay: float | None = create_bounded_field(None, 0)
    lr: float = create_bounded_field(2e-4, 1e-12, 1)
    final_lr: float = create_bounded_field(1e-6, 0, 1)
    schedule: Schedule = "cosine"
    warmup: int = create_bounded_field(0, 0)
    ema: float = create_bounded_field(0, 0, 0.99999)
    max_gradient_norm: float | None = create_bounded_field(None, 1e-12)

    l1: float = create_bounded_field(1, 0)
    edge: float = create_bounded_field(0, 0)
    perceptual: float = create_bounded_field(0, 0)
    ssim: float = create_bounded_field(0, 0)
    hvi: float = create_bounded_field(0, 0)
    vgg: Literal["vgg16", "vgg19"] = "vgg16"
    losses: dict[str, float] = field(default_factory=dict)

    clip: ClipMode = "none"
    clip_weight: float = create_bounded_field(1, 0)
    clip_model: str = "ViT-B-32-quickgelu"
    clip_size: int = create_bounded_field(224, 32, 1024)
    clip_clamp: bool = False
    clip_prompts: list[list[str]] = field(default_factory=list)

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    compile: bool = False
    cuda_graph: bool = True
    check_every: int = create_bounded_field(25, 1)
    validations: int = create_bounded_field(5, 0)
    validation_metrics: list[str] = field(default_factory=lambda: ["psnr", "psnr_gt_mean"])

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.steps is None) == (self.epochs is None):
            raise InputError(
                f"Set exactly one of the parameters 'steps' and 'epochs', got {self.steps} and {self.epochs}."
            )
        if self.batch * self.crop**2 > MAX_BATCH_PIXELS:
            raise InputError(
                f"Parameters 'batch' ({self.batch}) and 'crop' ({self.crop}) give {self.batch * self.crop**2:,} pixels "
                f"in a step, above the limit of {MAX_BATCH_PIXELS:,}."
            )
        if self.final_lr > self.lr:
            raise InputError(f"Parameter 'final_lr' ({self.final_lr}) must not exceed 'lr' ({self.lr}).")
        object.__setattr__(self, "losses", dict(map(_parse_custom_loss, self.losses.items())))
        for pair in self.clip_prompts:
            _validate_prompt_pair(pair)
        loss_config = self.loss_config
        if not (any(loss_config.term_weights.values()) or loss_config.has_clip_term or loss_config.custom_weights):
            raise InputError(
                "Every loss weight ('l1', 'edge', 'perceptual', 'ssim', 'clip_weight', 'losses') is 0 or unused."
            )

    @property
    def batch_config(self) -> BatchConfig:
        return BatchConfig(
            batch_size=self.batch,
            crop_size=self.crop,
            seed=self.seed,
            augmentation=self.augment,
            mixup_probability=self.mixup,
            prs_probability=self.prs,
        )

    @property
    def loss_config(self) -> LossConfig:
        return LossConfig(
            term_weights={"l1": self.l1, "edge": self.edge, "perceptual": self.perceptual, "ssim": self.ssim},
            hvi_weight=self.hvi,
            vgg_name=self.vgg,
            clip_mode=self.clip,
            clip_weight=self.clip_weight,
            clip_model=self.clip_model,
            clip_size=self.clip_size,
            clip_clamp=self.clip_clamp,
            clip_prompts=self.clip_prompts,
            custom_weights={import_path: weight for import_path, weight in self.losses.items() if weight},
        )

    @property
    def optimizer_config(self) -> OptimizerConfig:
        default_decay = ADAMW_DEFAULT_WEIGHT_DECAY if self.optimiser == "adamw" else 0
        weight_decay = default_decay if self.weight_decay is None else self.weight_decay
        return OptimizerConfig(self.optimiser, weight_decay, self.max_gradient_norm)

    @property
    def schedule_config(self) -> ScheduleConfig:
        return ScheduleConfig(self.schedule, initial_lr=self.lr, final_lr=self.final_lr, warmup_steps=self.warmup)

    def compute_total_steps(self, training_pair_count: int) -> int:
        return self.steps or math.ceil((self.epochs or 0) * training_pair_count / self.batch)


def _parse_custom_loss(entry: tuple[Any, Any]) -> tuple[str, float]:
    import_path, weight = entry
    if not (isinstance(import_path, str) and ":" in import_path):
        raise InputError(f"Each key of parameter 'losses' must be \"module:function\", got {import_path!r}.")
    if type(weight) not in (int, float) or not 0 <= weight < math.inf:
        raise InputError(f"The weight of {import_path!r} in 'losses' must be a number of at least 0, got {weight!r}.")
    return import_path, float(weight)


def _validate_prompt_pair(pair: Any) -> None:
    is_pair = isinstance(pair, list) and len(pair) == 2 and all(isinstance(prompt, str) for prompt in pair)
    if not is_pair or pair[0].casefold().split() == pair[1].casefold().split():
        raise InputError(
            f"Each entry of 'clip_prompts' must be a list of two different strings, the positive first; got {pair!r}."
        )
