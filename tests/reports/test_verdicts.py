"""The rule of the verdicts, and the projection of the required seeds."""

from dataclasses import replace

import pytest

from lowlight.reports.design import Claim
from lowlight.reports.intervals import Interval, VarianceComponents
from lowlight.reports.verdicts import Verdict, decide_verdict, find_required_seed_count

CLAIM = Claim("It helps", "", "mine", ["quick"], {"a": 1, "b": -1}, "psnr_gt_mean", reported=0.8, margin=0.3)


def create_interval(bounds, direction=1, seed_count=5):
    low, high = sorted(direction * bound for bound in bounds)
    return Interval((low + high) / 2, low, high, seed_count, 100)


@pytest.mark.parametrize("claim", [CLAIM, replace(CLAIM, metric="dists", reported=-0.8)])
@pytest.mark.parametrize(
    ("bounds", "reported_metric_bounds", "expected"),
    [
        ((0.1, 0.9), (0, 0.5), Verdict.SUPPORTED),
        ((1, 2), (1, 2), Verdict.SUPPORTED),
        ((-0.5, -0.1), (-1, 1), Verdict.CONTRADICTED),
        ((0.1, 0.5), (0, 0.7), Verdict.SMALLER),
        ((-0.4, 0.2), (-1, 0.7), Verdict.SMALLER),
        ((0.1, 0.5), (0, 0.9), Verdict.SUPPORTED),
        ((-0.2, 0.2), (-1, 1), Verdict.NO_PRACTICAL_EFFECT),
        ((0.1, 0.2), (-1, 1), Verdict.NO_PRACTICAL_EFFECT),
        ((-0.2, -0.1), (-1, 1), Verdict.NO_PRACTICAL_EFFECT),
        ((-0.1, 0.5), (-1, 1), Verdict.UNRESOLVED),
        ((-0.1, 0.9), (-1, 0.5), Verdict.UNRESOLVED),
    ],
)
def test_verdict_follows_interval_and_metric_direction(claim, bounds, reported_metric_bounds, expected):
    direction = -1 if claim.metric == "dists" else 1
    intervals = create_interval(bounds, direction), create_interval(reported_metric_bounds, direction)
    assert decide_verdict(claim, *intervals) == expected


def test_one_seed_decides_nothing():
    assert decide_verdict(CLAIM, create_interval((1, 2), seed_count=1), None) == Verdict.UNRESOLVED


def test_required_seed_count_is_the_first_multiple_that_decides():
    # A deviation of 1 over seeds: t(n − 1) / √n falls below the estimate of 0.5 at n = 18.
    effect = VarianceComponents(0.5, 0, 1 / 5, 0, 4, 5, 100)
    assert find_required_seed_count(CLAIM, effect, None, 0.95) == 20
    assert find_required_seed_count(CLAIM, effect._replace(scene_variance=0.1), None, 0.95) is None
