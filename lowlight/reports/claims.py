"""Evaluation of the design's claims on the stored scores of every study that it names."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import pandas as pd

from lowlight.reports.collapse_rates import COLLAPSE_RATE, count_collapses
from lowlight.reports.contrasts import estimate_contrast, tabulate_held_out_scores
from lowlight.reports.design import Claim, load_design
from lowlight.reports.intervals import Interval
from lowlight.reports.results import Results
from lowlight.reports.stored import load_stored_results
from lowlight.reports.verdicts import Effect, Verdict, find_required_seed_count, project_verdict
from lowlight.study.workspace import Study

EXPLORATORY_LEVEL = 0.95
CODE_CHANGE_PREFIXES = ("code", "scoring code")


@dataclass(frozen=True)
class Measurement:
    """Holds a claim's contrast in one study: its interval in each metric that all the arms have."""

    results: Results
    intervals: dict[str, Interval]


@dataclass(frozen=True)
class ClaimResult:
    claim: Claim
    verdict: Verdict = Verdict.NOT_RUN
    measurement: Measurement | None = None  # with NOT_RUN, that of the seeds so far
    required_seed_count: int | None = None  # with UNRESOLVED
    exploratory: Measurement | None = None


class ClaimEvaluator:
    """Evaluates the design in the root of `study`."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.design = load_design(study)
        self._results: dict[tuple[str, str], Results | None] = {}
        self._score_tables: dict[tuple[Results, str], pd.DataFrame] = {}

    def evaluate_claims(self) -> list[ClaimResult]:
        return [
            replace(self._decide_claim(claim), exploratory=self._explore_claim(claim)) for claim in self.design.claims
        ]

    def _decide_claim(self, claim: Claim) -> ClaimResult:
        """Return the verdict of the first complete profile or, without one, the first incomplete measurement."""
        level = self.design.interval_level
        incomplete_results = []
        for profile in claim.profiles:
            if not (results := self._load_results(profile, claim.dataset)):
                continue
            effects = self._estimate_effects(results, claim, self._select_pool(results, claim))
            if not (effect := effects.get(claim.metric)):
                continue
            measurement = _create_measurement(results, effects, level)
            if not _is_complete(results, claim, effect):
                incomplete_results.append(ClaimResult(claim, measurement=measurement))
                continue
            arguments = claim, effect, effects.get(claim.reported_metric), level
            verdict = project_verdict(*arguments)
            is_projectable = verdict == Verdict.UNRESOLVED and effect.seed_count > 1
            required_seed_count = find_required_seed_count(*arguments) if is_projectable else None
            return ClaimResult(claim, verdict, measurement, required_seed_count)
        return next(iter(incomplete_results), ClaimResult(claim))

    def _explore_claim(self, claim: Claim) -> Measurement | None:
        source = self.design.exploratory
        if not source or not (results := self._load_results(source.profile, source.dataset)):
            return None
        effects = self._estimate_effects(results, claim, pool=(), is_strict=False)  # as in the tables of ablations
        return _create_measurement(results, effects, EXPLORATORY_LEVEL) if claim.metric in effects else None

    def _estimate_effects(
        self, results: Results, claim: Claim, pool: Sequence[str], is_strict: bool = True
    ) -> dict[str, Effect]:
        effects: dict[str, Effect | None] = {}
        for metric in results.metrics:
            if (results, metric) not in self._score_tables:
                self._score_tables[results, metric] = tabulate_held_out_scores(results, metric)
            effects[metric] = estimate_contrast(self._score_tables[results, metric], claim.arms, pool, is_strict)
        if claim.metric == COLLAPSE_RATE:
            effects[COLLAPSE_RATE] = count_collapses(results, claim.arms)
        return {metric: effect for metric, effect in effects.items() if effect}

    def _select_pool(self, results: Results, claim: Claim) -> list[str]:
        """Return the completed runs of the first pool in which they include every arm of `claim`."""
        for pool in self.design.pools:
            runs = [run for run in pool if run in results.runs and results.get_status(run) == "completed"]
            if claim.arms.keys() <= set(runs):
                return runs
        return []

    def _load_results(self, profile: str, dataset: str) -> Results | None:
        """Return the stored results of a study, or None if it has no scored run or the settings lack its profile."""
        if (profile, dataset) not in self._results:
            settings = self.study.settings
            results = None
            if profile in settings.profiles and (self.study.root / "results" / profile / dataset).exists():
                # A shared design uses the profile's own seeds, so that a shorter `seeds` cannot end a study early.
                if self.design.is_shared_by(self.study) or (profile, dataset) != (settings.profile, settings.dataset):
                    selection = settings.get_profile_selection(profile)
                    selection["dataset"] = dataset
                    settings = replace(settings, **selection)
                study = replace(self.study, settings=settings)
                stored = load_stored_results(study)
                if any(method in settings.runs for method, _ in stored):
                    results = Results(study, stored)
            self._results[profile, dataset] = results
        return self._results[profile, dataset]


def _create_measurement(results: Results, effects: dict[str, Effect], level: float) -> Measurement:
    return Measurement(results, {metric: effect.compute_interval(level) for metric, effect in effects.items()})


def _is_complete(results: Results, claim: Claim, effect: Effect) -> bool:
    """Return whether each arm has every planned seed, with the present settings and data. Its code may be older."""
    changes = [change for run in claim.arms for change in results.changes.get(run, ())]
    has_planned_settings = all(change.startswith(CODE_CHANGE_PREFIXES) for change in changes)
    return has_planned_settings and effect.seed_count == len(results.study.settings.seeds)
