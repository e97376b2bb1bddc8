"""The description of a metric, built in or custom."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Metric:
    label: str
    higher_is_better: bool
    decimals: int
    group: Literal["pixel", "perceptual", "mse", "no_reference", "custom"]
    # Maps the output and, if `requires_target`, the target to the score. Both are (1, 3, H, W), from 0 to 1.
    # None if the group computes its metrics together.
    function: Callable[..., float] | None = None
    requires_target: bool = True
    # The score of an image that the metric cannot measure, if it defines one. It counts in means.
    failure_score: float | None = None
