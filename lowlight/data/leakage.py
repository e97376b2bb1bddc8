"""Detection of test pairs of one dataset whose images are training images of another."""

import numpy as np

from lowlight.data.dataset import Dataset, Pair

THUMBNAIL_SIZE = 32
# The RMS difference of two thumbnails, as a fraction of the test thumbnail's standard deviation. On LOL, JPEG copies
# at quality 75 reach 0.07, and no two images of LOL-v2-synthetic's test and training sets are closer than 0.33.
MAX_COPY_DISTANCE = 0.15


def find_leaked_pairs(training_dataset: Dataset, other_dataset: Dataset) -> list[Pair]:
    """Return the test pairs of `other_dataset` whose input or target is a training image of `training_dataset`.

    Validation images count as training images, since they are part of the official training set. Pixels are compared,
    so a copy matches after re-encoding or resizing, and so does another shot of the same view at the same exposure.
    """
    from scipy.spatial.distance import cdist

    training_pairs = [pair for pair in training_dataset.pairs if pair.split != "test"]
    if not training_pairs:
        return []
    references = np.concatenate([_compute_thumbnails(training_dataset, pair) for pair in training_pairs])
    leaked_pairs = []
    for pair in other_dataset.get_split("test"):
        thumbnails = _compute_thumbnails(other_dataset, pair)
        distances = cdist(thumbnails, references).min(1) / THUMBNAIL_SIZE
        if (distances <= MAX_COPY_DISTANCE * thumbnails.std(1)).any():
            leaked_pairs.append(pair)
    return leaked_pairs


def _compute_thumbnails(dataset: Dataset, pair: Pair) -> np.ndarray:
    """Return the flattened luma thumbnails of input and target, as (2, THUMBNAIL_SIZE²) float64 from 0 to 1."""
    import cv2

    thumbnails = []
    for image in dataset.map_pixels(pair):
        luma = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY).astype(np.float32)  # JPEG preserves luma better than chroma
        thumbnail = cv2.resize(luma, (THUMBNAIL_SIZE, THUMBNAIL_SIZE), interpolation=cv2.INTER_AREA)
        thumbnails.append(thumbnail.ravel() / np.iinfo(image.dtype).max)
    return np.array(thumbnails, np.float64)
