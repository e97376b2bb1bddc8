"""The difference between two runs in the share of seeds whose training failed."""

from collections.abc import Mapping
from typing import NamedTuple

from scipy import special

from lowlight.reports.intervals import Interval
from lowlight.reports.results import Results

COLLAPSE_RATE = "collapse_rate"  # as the `metric` of a claim
FAILED_OUTCOMES = ("collapsed", "diverged")


class CollapseCounts(NamedTuple):
    """Counts the seeds with which exactly one of two runs failed. The other seeds cancel in the difference."""

    first_only: int
    second_only: int
    seed_count: int

    def compute_interval(self, level: float, seed_count: int | None = None) -> Interval:
        """Return the interval of the first rate minus the second or, with `seed_count`, its projection.

        It combines the Clopper-Pearson intervals of the two counts, each with half of the error rate.
        """
        seed_count = seed_count or self.seed_count
        first_rate, second_rate = self.first_only / self.seed_count, self.second_only / self.seed_count
        tail_probability = (1 - level) / 4

        def compute_upper_bound(rate: float) -> float:
            count = rate * seed_count
            return 1 if rate == 1 else float(special.betaincinv(count + 1, seed_count - count, 1 - tail_probability))

        low = 1 - compute_upper_bound(1 - first_rate) - compute_upper_bound(second_rate)
        high = compute_upper_bound(first_rate) - 1 + compute_upper_bound(1 - second_rate)
        return Interval(first_rate - second_rate, low, high, seed_count, 0)


def count_collapses(results: Results, arms: Mapping[str, int]) -> CollapseCounts | None:
    """Count over the seeds that both `arms` have; None if there is none. The first run has the coefficient 1."""
    runs = sorted(arms, key=arms.__getitem__, reverse=True)
    failures = [
        tuple(results.records[run, seed]["outcome"] in FAILED_OUTCOMES for run in runs)
        for seed in results.study.settings.seeds
        if all((run, seed) in results.records for run in runs)
    ]
    if not failures:
        return None
    return CollapseCounts(failures.count((True, False)), failures.count((False, True)), len(failures))
