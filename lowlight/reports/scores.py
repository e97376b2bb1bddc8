"""Readers of the per-image scores and the training curves in result directories."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from lowlight.metrics import METRICS, MSE_COMPONENTS
from lowlight.reports.labels import INPUT_PSNR_COLUMN
from lowlight.study.records import read_cross_dataset_records, read_training_record


def load_mean_test_scores(directory: Path) -> dict[str, float]:
    """Return the mean of each score over the test images, without the MSE components.

    The means come from scores.csv. Those in means.json are rounded, and a second rounding can change a digit.
    """
    test_scores = pd.read_csv(directory / "scores.csv").query("split == 'test'")
    columns = [name for name in (*METRICS, INPUT_PSNR_COLUMN) if name not in MSE_COMPONENTS]
    return {column: test_scores[column].mean() for column in columns if column in test_scores}


def load_cross_dataset_scores(run_directory: Path) -> dict[str, dict[str, float]]:
    """Return a run's mean test scores by other dataset. Skip the scores of weights that were since replaced."""
    records = read_cross_dataset_records(run_directory, read_training_record(run_directory))
    return {record["dataset"]: load_mean_test_scores(directory) for directory, record in records.items()}


def concat_csv_files(directories: Mapping[tuple[str, int], Path], filename: str) -> pd.DataFrame:
    """Concatenate `filename` from each directory that has it. The keys become the columns `method` and `seed`."""
    tables = [
        pd.read_csv(directory / filename, dtype={"image": str, "scene": str}).assign(method=method, seed=seed)
        for (method, seed), directory in directories.items()
        if (directory / filename).exists()
    ]
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["method", "seed", "step", "loss"])
