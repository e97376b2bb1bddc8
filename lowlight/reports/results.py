"""A study's stored scores and curves, and comparisons between its methods. They need no dataset or checkpoint."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from lowlight.config.recipe import Recipe
from lowlight.config.references import BASELINES
from lowlight.errors import InputError, validate_choice
from lowlight.reports.folds import assign_fold_seeds, format_folds
from lowlight.reports.intervals import Interval, PooledSeedVariance
from lowlight.reports.labels import attach_metric_names, get_metric_label, mark_outdated
from lowlight.reports.score_intervals import compute_score_interval
from lowlight.reports.scores import concat_csv_files
from lowlight.reports.stored import UNSEEDED, StoredResult, load_stored_results
from lowlight.study.provenance import Record
from lowlight.study.records import read_training_record
from lowlight.study.workspace import Study


class Results:
    """Holds the stored results of the baselines, the external methods and the selected runs of `study`."""

    def __init__(self, study: Study, stored: Mapping[tuple[str, int], StoredResult] | None = None) -> None:
        """`stored` is the result of `load_stored_results(study)`, if the caller has it."""
        settings = study.settings
        stored = stored or load_stored_results(study)
        if not stored:
            raise InputError(f"There are no scores in {study.results_directory}. Run `make study` first.")
        self.study = study
        self.methods = [*BASELINES, *settings.external, *settings.selected]
        self.records = {key: result.training for key, result in stored.items() if result.training}
        self.changes = {method: result.changes for (method, _), result in stored.items() if result.changes}
        self.fold_count = max(result.fold_count for result in stored.values())  # as scored, whatever the settings say
        directories = {key: result.directory for key, result in stored.items()}
        fold_counts = {method: result.fold_count for (method, seed), result in stored.items() if seed == UNSEEDED}
        self.scores = assign_fold_seeds(concat_csv_files(directories, "scores.csv"), fold_counts, settings.seeds)
        # Between a training and its scoring, curve.csv and scores.csv belong to different weights.
        curve_keys = [key for key, record in self.records.items() if read_training_record(directories[key]) == record]
        self.curves = concat_csv_files({key: directories[key] for key in curve_keys}, "curve.csv")
        self.metrics = [name for name in settings.metrics if name in self.scores]
        scored_methods = set(self.scores.method)
        self.scored_methods = [method for method in self.methods if method in scored_methods]
        self.runs = [run for run in settings.selected if run in scored_methods]
        self._selected_scores: dict[tuple[str, str, str], pd.DataFrame] = {}

    @property
    def splits(self) -> list[str]:
        """The splits on which any method has scores."""
        return [split for split in ("test", "validation") if (self.scores.split == split).any()]

    @classmethod
    def open(cls, profile: str | None = None, dataset: str | None = None) -> Self:
        """Load the results of a profile and dataset.

        If neither is given, load `laptop`'s in place of selected results that are missing or synthetic.
        """
        study = Study.open(profile, dataset)
        is_missing = not (study.results_directory / "references").exists()
        has_real_alternative = bool(study.data_note) and (study.root / "results" / "laptop").exists()
        if not (profile or dataset) and (is_missing or has_real_alternative):
            study = Study.open("laptop")
        return cls(study)

    @property
    def caption(self) -> str:
        settings = self.study.settings
        trained_count = len(self.records)
        planned_count = len(settings.selected) * len(settings.seeds)
        text = f"Dataset: {settings.dataset}. Profile: {settings.profile}. Seeds: {len(settings.seeds)}."
        if fold_count := self.fold_count:
            text += f" Each seed is validated on one of {fold_count} folds: the seed modulo {fold_count}."
        if trained_count < planned_count:
            text += f" {trained_count} of its {planned_count} trainings have been run."
        if hardware := sorted({record["hardware"] for record in self.records.values()}):
            text += f" Trained on {' and '.join(hardware)}."
        if self.changes:
            text += f" {len(self.changes)} row(s) are marked as outdated: their settings, data or code have changed."
        note = "The runs are very short: their scores are a demonstration." if settings.profile == "quick" else ""
        return f"{text} {self.study.data_note or note}".strip()

    def get_label(self, method: str) -> str:
        """Return the label of `method` in every table and figure."""
        return mark_outdated(self.study.settings.get_label(method), method in self.changes)

    def get_recipe(self, run: str) -> Recipe:
        """Return the recipe that the run's scores come from, with seed 0; without scores, that of the settings."""
        if records := self._list_training_records(run):
            return Recipe.from_dict(records[0]["recipe"] | {"seed": 0})
        return self.study.settings.resolve_recipe(run)

    def get_status(self, method: str) -> str:
        """Return the outcome of the method's trainings, with a count for each outcome if the seeds differ."""
        if method not in self.study.settings.runs:
            if not (self.scores.method == method).any():
                return "not run"
            return "no training" if method in BASELINES else "external"
        seeds = self.study.settings.seeds
        counts = Counter(self.records.get((method, seed), {"outcome": "not run"})["outcome"] for seed in seeds)
        return ", ".join(outcome if len(counts) == 1 else f"{count} {outcome}" for outcome, count in counts.items())

    def summarize_scores(self, split: str = "test", methods: Sequence[str] = ()) -> pd.DataFrame:
        """Tabulate each method's mean over images and seeds. A failed run has the scores of its last valid weights.

        With cross-validation, the validation table lists each row's folds: only rows with equal folds are comparable.
        """
        methods = list(methods or self.methods)
        scores = self.scores[self.scores.split == split]
        means = scores.groupby("method")[self.metrics].mean().dropna(axis=1, how="all")
        means = means.reindex(methods).rename(columns=get_metric_label)
        training = pd.DataFrame([self._summarize_training(method) for method in methods], methods)
        if split == "validation":
            is_external = training.index.isin(list(self.study.settings.external)) & training.index.isin(scores.method)
            training.loc[is_external, "Outcome"] += "; may have trained on these pairs"
            if "fold" in scores:
                means["Folds"] = [format_folds(scores[scores.method == method]) for method in methods]
        table = pd.concat([training[["Method"]], means, training.drop(columns="Method")], axis=1)
        return attach_metric_names(table.reset_index(drop=True), self.metrics)

    def compute_difference(
        self,
        method: str,
        reference_method: str,
        metric: str,
        split: str = "test",
        level: float = 0.95,
        pooled_variance: PooledSeedVariance | None = None,
    ) -> Interval | None:
        """Return the interval of `method` minus `reference_method`, paired by image and seed; None without a pair."""
        paired = self.pair_scores(method, reference_method, metric, split)
        return None if paired.empty else compute_score_interval(paired, "difference", level, pooled_variance)

    def pair_scores(self, method: str, reference_method: str, metric: str, split: str = "test") -> pd.DataFrame:
        """Return a row for each image and seed that both methods have, with its `scene` and its `difference`.

        The two scores are in the columns `<metric>_x` and `<metric>_y`.
        """
        validate_choice("metric", metric, self.metrics)
        method_scores = self._select_scores(method, metric, split)
        reference_scores = self._select_scores(reference_method, metric, split)
        is_seeded = UNSEEDED not in {*method_scores.seed, *reference_scores.seed}
        key_columns = ["image", "scene", "seed"] if is_seeded else ["image", "scene"]
        paired = method_scores.merge(reference_scores, on=key_columns)
        if not {method, reference_method} & self.study.settings.runs.keys():
            paired["seed"] = UNSEEDED  # without a training, a seed only selects images
        elif not is_seeded:
            paired["seed"] = np.maximum(paired.seed_x, paired.seed_y)
        paired["difference"] = paired[f"{metric}_x"] - paired[f"{metric}_y"]
        return paired

    def tabulate_differences(self, method_pairs: Iterable[tuple[str, str]], split: str = "test") -> pd.DataFrame:
        """Tabulate the 95% interval of each (method, reference method) pair in each metric that both have."""
        rows = []
        for method, reference_method in method_pairs:
            labels = self.get_label(method), self.get_label(reference_method)
            for metric in self.metrics:
                if interval := self.compute_difference(method, reference_method, metric, split):
                    rows.append((*labels, get_metric_label(metric), *interval, _describe_variance_sources(interval)))
        columns = ["Method", "Against", "Metric", "Difference", "95% low", "95% high", "Seeds", "Scenes", "Allows for"]
        return attach_metric_names(pd.DataFrame(rows, columns=columns), self.metrics)

    def group_by_reference_run(self) -> list[list[str]]:
        """Return each reference run, followed by the runs that name it as `against`. Other runs form groups of one."""
        reference_runs = {run: self.study.settings.runs[run].get("against") for run in self.runs}
        groups = [
            [reference_run, *(run for run in self.runs if reference_runs[run] == reference_run != run)]
            for reference_run in self.runs
        ]
        compared_runs = {run for group in groups for run in group[1:]}
        return [group for group in groups if len(group) > 1 or group[0] not in compared_runs]

    def _select_scores(self, method: str, metric: str, split: str) -> pd.DataFrame:
        """Return the method's scores in `metric`, with their keys. They are cached for the table of all differences."""
        if (key := (method, metric, split)) not in self._selected_scores:
            rows = (self.scores.method == method) & (self.scores.split == split) & self.scores[metric].notna()
            self._selected_scores[key] = self.scores.loc[rows, ["image", "scene", "seed", metric]]
        return self._selected_scores[key]

    def _list_training_records(self, method: str) -> list[Record]:
        return [record for (run, _), record in self.records.items() if run == method]

    def _summarize_training(self, method: str) -> dict[str, Any]:
        records = self._list_training_records(method)
        row = {
            "Method": self.get_label(method),
            "Outcome": self.get_status(method),
            "Steps": str(min(record["step"] for record in records)) if records else "",
            "Minutes": f"{np.mean([record['seconds'] for record in records]) / 60:.1f}" if records else "",
        }
        if self.changes:
            row["Changed since"] = ", ".join(self.changes.get(method, ()))
        return row


def _describe_variance_sources(interval: Interval) -> str:
    if interval.scenes < 2:
        return "nothing: one scene"
    return "scenes and seeds" if interval.seeds > 1 else "scenes only"
