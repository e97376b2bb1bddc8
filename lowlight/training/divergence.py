"""Detection of failed runs: non-finite values (divergence) and near-zero output (collapse)."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from lowlight.ops.batch import Batch
from lowlight.training.distributed import all_reduce_mean

MAX_CONSECUTIVE_COLLAPSED_CHECKS = 2  # a single collapsed check can be a transient overshoot
# Random initial weights can give a negative intensity, which HVI's clamp maps to zero output for 150 steps.
COLLAPSE_GRACE_STEPS = 250
# The output is collapsed if its mean is below both of these fractions of the target's and the input's mean.
COLLAPSE_TARGET_FRACTION = 0.02
COLLAPSE_INPUT_FRACTION = 0.5


@dataclass(frozen=True)
class StepStatistics:
    """The result of one check. It is equal in all processes."""

    mean_losses: dict[str, float]  # over the steps since the previous check
    is_finite: bool
    is_collapsed: bool
    is_timed_out: bool


def reduce_step_statistics(
    mean_losses: Mapping[str, Tensor], output_mean: Tensor, batch: Batch, is_timed_out: bool
) -> StepStatistics:
    """Average the scalars over the processes, with one collective and one device synchronization."""
    timeout_flag = batch.inputs.new_tensor(is_timed_out)
    values = torch.stack([*mean_losses.values(), output_mean, batch.inputs.mean(), batch.targets.mean(), timeout_flag])
    all_reduce_mean(values)
    *loss_values, output_level, input_level, target_level, timed_out_fraction = values.tolist()
    collapse_threshold = min(COLLAPSE_TARGET_FRACTION * target_level, COLLAPSE_INPUT_FRACTION * input_level)
    return StepStatistics(
        mean_losses=dict(zip(mean_losses, loss_values, strict=True)),
        is_finite=bool(values.isfinite().all()),
        is_collapsed=output_level < collapse_threshold,
        is_timed_out=timed_out_fraction > 0,
    )


class CollapseMonitor:
    """Counts the consecutive collapsed checks after the grace period."""

    def __init__(self, total_steps: int) -> None:
        self.total_steps = total_steps
        self.consecutive_count = 0

    def record_check(self, completed_steps: int, is_collapsed: bool) -> bool:
        """Record one check, and return whether the run has failed. A collapsed final check always fails it."""
        if is_collapsed and completed_steps > COLLAPSE_GRACE_STEPS:
            self.consecutive_count += 1
        else:
            self.consecutive_count = 0
        if is_collapsed and completed_steps == self.total_steps:
            return True
        return self.consecutive_count == MAX_CONSECUTIVE_COLLAPSED_CHECKS
