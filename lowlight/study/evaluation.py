"""Computing one row of scores for each image that a method predicts."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tqdm import tqdm

from lowlight import metrics
from lowlight.data.dataset import Dataset, Pair
from lowlight.inference.retrieval import RetrievalIndex, load_retrieved_target
from lowlight.ops.conversion import to_array, to_tensor
from lowlight.study.image_scores import score_image

SAMPLE_IMAGE_COUNT = 4  # test outputs to keep for the figures
Row = dict[str, Any]


def evaluate_method(
    predict: Callable[[Pair], np.ndarray],
    dataset: Dataset,
    pairs: Sequence[Pair],
    metric_names: Sequence[str],
    sample_directory: Path | None = None,
) -> list[Row]:
    """Score `predict` on `pairs`. Perceptual metrics, which are slow, are computed on the test split only."""
    rows, sample_pairs = [], dataset.get_split("test", SAMPLE_IMAGE_COUNT)
    for pair in tqdm(pairs, "Scoring", delay=2, unit="image"):
        requested_metrics = [
            name for name in metric_names if pair.split == "test" or name not in metrics.PERCEPTUAL_METRICS
        ]
        output, feature_cache_directory = predict(pair), dataset.cache_directory.with_name("features")
        scores = score_image(
            pair.input,
            output,
            dataset.load_pair(pair)[1],
            [*requested_metrics, *metrics.MSE_COMPONENTS],
            feature_cache_directory,
        )
        fold = {} if pair.fold is None else {"fold": pair.fold}
        rows.append({"image": f"{pair.split}/{pair.name}", "split": pair.split, "scene": pair.scene, **fold, **scores})
        if sample_directory and pair in sample_pairs:
            save_sample_image(output, sample_directory, sample_pairs.index(pair))
    return rows


def evaluate_retrieval(
    dataset: Dataset, metric_names: Sequence[str], sample_directory: Path | None = None
) -> list[Row]:
    """Score the retrieval baseline. With folds, each fold has its own training pairs, and so its own test rows."""
    index = RetrievalIndex(dataset)
    nearest_by_query: dict[Pair, Pair] = {}
    row_by_match: dict[tuple[Pair, Pair], Row] = {}  # most folds retrieve the same pair for a test image
    rows = []

    def predict(query: Pair) -> np.ndarray:
        return load_retrieved_target(dataset, query, nearest_by_query[query])

    for seed in range(dataset.fold_count or 1):
        fold_dataset = dataset.hold_out_fold(seed)
        queries = fold_dataset.list_scored_pairs()
        nearest_pairs = index.find_nearest_pairs(queries, fold_dataset.get_split("train"))
        matches = list(zip(queries, nearest_pairs, strict=True))
        nearest_by_query.update(matches)
        new_matches = [match for match in matches if match not in row_by_match]
        new_queries = [query for query, _ in new_matches]
        new_rows = evaluate_method(predict, dataset, new_queries, metric_names, None if seed else sample_directory)
        row_by_match.update(zip(new_matches, new_rows, strict=True))
        fold = {"fold": fold_dataset.held_out_fold} if dataset.fold_count else {}
        rows += [row_by_match[match] | fold for match in matches]
    return rows


def save_sample_image(image: np.ndarray, directory: Path, index: int) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    Image.fromarray(to_array(to_tensor(image))).save(directory / f"{index}.png", compress_level=1)


def create_method_predictor(
    method: Callable[[np.ndarray], np.ndarray], dataset: Dataset
) -> Callable[[Pair], np.ndarray]:
    return lambda pair: method(dataset.load_pair(pair)[0])
