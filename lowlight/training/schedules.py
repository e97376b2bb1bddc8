"""Learning-rate schedules."""

import math

from lowlight.config.components import ScheduleConfig

RESTART_FRACTION = 46 / 150  # Retinexformer restarts after 46,000 of its 150,000 steps


def compute_learning_rate(schedule: ScheduleConfig, step: int, total_steps: int) -> float:
    """Return the learning rate of the zero-based `step`: the scheduled value times a linear warm-up factor.

    The `restart` schedule rises to 1.5 × `initial_lr` in its first cosine period, and then decays from `initial_lr`.
    """
    progress = step / total_steps
    end_lr = schedule.final_lr
    if schedule.name == "restart":
        if progress < RESTART_FRACTION:
            progress = progress / RESTART_FRACTION
            end_lr = 1.5 * schedule.initial_lr
        else:
            progress = (progress - RESTART_FRACTION) / (1 - RESTART_FRACTION)
    decay_factor = 1 - progress if schedule.name == "linear" else (1 + math.cos(math.pi * progress)) / 2
    warmup_factor = min(1, (step + 1) / (schedule.warmup_steps + 1))
    return (end_lr + (schedule.initial_lr - end_lr) * decay_factor) * warmup_factor
