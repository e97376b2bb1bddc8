"""The retrieval baseline: the target of the training pair whose input is nearest. A high score shows leakage."""

from collections.abc import Sequence

import numpy as np

from lowlight.data.dataset import Dataset, Pair
from lowlight.data.scenes import compute_scene_fingerprint

QUERY_BLOCK_SIZE = 256  # rows of the distance matrix that are in memory at a time


class RetrievalIndex:
    """Holds the scene fingerprint of each input of `dataset`, so that any number of searches reads it only once."""

    def __init__(self, dataset: Dataset) -> None:
        self.fingerprints = {
            pair.input: compute_scene_fingerprint(dataset.map_pixels(pair)[0]) for pair in dataset.pairs
        }

    def find_nearest_pairs(self, queries: Sequence[Pair], candidates: Sequence[Pair]) -> list[Pair]:
        """Return, for each query, the candidate whose input's fingerprint has the least Euclidean distance."""
        candidate_vectors = self._stack_fingerprints(candidates)
        squared_norms = np.square(candidate_vectors).sum(1)
        nearest_pairs = []
        for start in range(0, len(queries), QUERY_BLOCK_SIZE):
            query_vectors = self._stack_fingerprints(queries[start : start + QUERY_BLOCK_SIZE])
            # |q − c|² without the term |q|², which is equal for all candidates.
            distances = squared_norms - 2 * query_vectors @ candidate_vectors.T
            nearest_pairs += [candidates[index] for index in distances.argmin(1)]
        return nearest_pairs

    def _stack_fingerprints(self, pairs: Sequence[Pair]) -> np.ndarray:
        return np.array([self.fingerprints[pair.input] for pair in pairs], np.float64)


def load_retrieved_target(dataset: Dataset, query: Pair, nearest_pair: Pair) -> np.ndarray:
    """Return the target of `nearest_pair` as (H, W, 3) unsigned integers, resized to the size of `query`."""
    import cv2

    height, width, _ = dataset.map_pixels(query)[0].shape
    target = np.array(dataset.map_pixels(nearest_pair)[1])
    is_downscaling = height <= target.shape[0] and width <= target.shape[1]
    return cv2.resize(target, (width, height), interpolation=cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR)
