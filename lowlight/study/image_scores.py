"""Scoring image files, with errors and warnings that name the file."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from lowlight import metrics
from lowlight.data.pairing import index_images_by_name, match_directories
from lowlight.errors import InputError
from lowlight.io.readers import read_rgb


def score_directory(
    output_directory: Path, target_directory: Path | None, metric_names: Sequence[str]
) -> list[dict[str, Any]]:
    """Return the name and scores of each image in `output_directory`, against the target of the same name, if any."""
    metrics.resolve_metrics(metric_names, has_target=target_directory is not None)  # fail before reading any image
    path_pairs: list[tuple[Path, Path | None]]
    if target_directory is None:
        path_pairs = [(path, None) for _, path in sorted(index_images_by_name(output_directory).items())]
    else:
        path_pairs = [(output, target) for _, output, target in match_directories(output_directory, target_directory)]
    rows = []
    for output_path, target_path in tqdm(path_pairs, "Scoring", delay=2, unit="image"):
        output = read_rgb(output_path)
        target = None if target_path is None else read_rgb(target_path)
        scores = score_image(output_path, output, target, metric_names)
        rows.append({"name": output_path.relative_to(output_directory).as_posix(), **scores})
    return rows


def score_image(
    path: Path | str,
    output: np.ndarray,
    target: np.ndarray | None,
    metric_names: Sequence[str],
    cache_directory: Path | None = None,
) -> dict[str, float]:
    """Call `compute_metrics`. Name `path` in its errors, and in a warning for each metric's `failure_score`."""
    try:
        scores = metrics.compute_metrics(output, target, metric_names, cache_directory)
    except InputError as error:
        raise InputError(f"{path}: {str(error).removesuffix('.')}.") from error
    for name, score in scores.items():
        if score == metrics.get_metric(name).failure_score:
            tqdm.write(
                f"Warning: {path}: {name} cannot measure this output. Its worst score, {score:g}, counts in the mean.",
                sys.stderr,
            )
    return scores
