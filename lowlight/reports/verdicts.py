"""The rule that turns a claim's intervals into a verdict. docs/scoring.md states it."""

from enum import StrEnum

from lowlight.reports.collapse_rates import CollapseCounts
from lowlight.reports.design import Claim
from lowlight.reports.intervals import Interval, VarianceComponents

type Effect = VarianceComponents | CollapseCounts

MAX_PROJECTED_SEED_COUNT = 200


class Verdict(StrEnum):
    SUPPORTED = "supported"
    CONTRADICTED = "contradicted"
    SMALLER = "smaller than reported"
    NO_PRACTICAL_EFFECT = "no practical effect"
    UNRESOLVED = "not resolved"
    NOT_RUN = "not run"


def decide_verdict(claim: Claim, interval: Interval, reported_metric_interval: Interval | None) -> Verdict:
    """Return the first verdict that applies. The intervals are in `claim.metric` and `claim.reported_metric`."""
    if interval.seeds < 2:  # one seed gives no estimate of the variance over seeds
        return Verdict.UNRESOLVED
    low, high = orient_bounds(interval, claim.direction)
    if -claim.margin < low and high < claim.margin:
        return Verdict.NO_PRACTICAL_EFFECT
    if high < 0:
        return Verdict.CONTRADICTED
    if claim.reported is not None and reported_metric_interval is not None:
        _, reported_metric_high = orient_bounds(reported_metric_interval, claim.direction)
        if high < abs(claim.reported) and reported_metric_high < abs(claim.reported):
            return Verdict.SMALLER
    return Verdict.SUPPORTED if low > 0 else Verdict.UNRESOLVED


def project_verdict(
    claim: Claim, effect: Effect, reported_metric_effect: Effect | None, level: float, seed_count: int | None = None
) -> Verdict:
    """Return the verdict at `level` with `seed_count` seeds, by default those that were run."""
    interval = effect.compute_interval(level, seed_count)
    if reported_metric_effect is None:
        return decide_verdict(claim, interval, None)
    return decide_verdict(claim, interval, reported_metric_effect.compute_interval(level, seed_count))


def find_required_seed_count(
    claim: Claim, effect: Effect, reported_metric_effect: Effect | None, level: float
) -> int | None:
    """Return the fewest seeds that would decide `claim` if its estimates stayed as they are.

    It is a multiple of the present count, which keeps the folds balanced. None means over `MAX_PROJECTED_SEED_COUNT`.
    """
    for seed_count in range(2 * effect.seed_count, MAX_PROJECTED_SEED_COUNT + 1, effect.seed_count):
        if project_verdict(claim, effect, reported_metric_effect, level, seed_count) != Verdict.UNRESOLVED:
            return seed_count
    return None


def orient_bounds(interval: Interval, direction: int) -> tuple[float, float]:
    """Return the bounds of `interval` on an axis where a gain is positive. `direction` is the sign of a gain."""
    return (interval.low, interval.high) if direction > 0 else (-interval.high, -interval.low)
